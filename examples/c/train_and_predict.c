/* Builds a network, trains it to tell points inside a circle from points outside, saves it, and
 * classifies new points with the predict API.
 *
 *   cc train_and_predict.c $(mx config --cflags --libs) -o train_and_predict && ./train_and_predict
 */
#include <mx/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 128, STEPS = 600, ARGUMENTS = 6 };

/* The arguments in the order of MXSymbolListArguments. The first and the last are not learned. */
enum { DATA = 0, FIRST_WEIGHT = 1, WEIGHTS = 4, LABEL = 5 };

static const char* const params_file = "circle-0000.params";

static void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", MXGetLastError());
  exit(1);
}

static OpHandle find_operator(const char* name) {
  OpHandle op;
  check(NNGetOpHandle(name, &op));
  return op;
}

/* Adds a layer with one setting on top of `input`, and frees the handle of `input`. */
static SymbolHandle add_layer(SymbolHandle input, const char* op, const char* name, const char* key,
                              const char* value) {
  SymbolHandle layer;
  check(MXSymbolCreateAtomicSymbol(find_operator(op), 1, &key, &value, &layer));
  check(MXSymbolCompose(layer, name, 1, NULL, &input));
  check(MXSymbolFree(input));
  return layer;
}

static SymbolHandle build_network(void) {
  SymbolHandle net;
  check(MXSymbolCreateVariable("data", &net));
  net = add_layer(net, "FullyConnected", "hidden", "num_hidden", "32");
  net = add_layer(net, "Activation", "relu", "act_type", "relu");
  net = add_layer(net, "FullyConnected", "scores", "num_hidden", "2");
  return add_layer(net, "SoftmaxOutput", "softmax", "normalization", "batch");
}

/* Runs an operator that writes its result into `output`. */
static void invoke(const char* op, int input_count, NDArrayHandle* inputs, NDArrayHandle output, int settings,
                   const char** keys, const char** values) {
  int output_count = 1;
  NDArrayHandle* outputs = &output;
  check(MXImperativeInvoke(find_operator(op), input_count, inputs, &output_count, &outputs, settings, keys,
                           values));
}

/* Infers the shapes of all arguments from that of the data, and fills them with random numbers. */
static void create_arrays(SymbolHandle net, NDArrayHandle* arguments, NDArrayHandle* gradients) {
  const char* keys[] = {"data"};
  const uint32_t offsets[] = {0, 2};
  const uint32_t sizes[] = {BATCH, 2};
  uint32_t counts[3];
  const uint32_t* ranks[3];
  const uint32_t** shapes[3];
  int is_complete;
  check(MXSymbolInferShape(net, 1, keys, offsets, sizes, &counts[0], &ranks[0], &shapes[0], &counts[1],
                           &ranks[1], &shapes[1], &counts[2], &ranks[2], &shapes[2], &is_complete));
  for (int i = 0; i < ARGUMENTS; ++i) {
    const char* scale_key = "scale";
    const char* scale = "0.5";
    check(MXNDArrayCreate(shapes[0][i], ranks[0][i], MX_CPU, 0, 0, &arguments[i]));
    invoke("_random_normal", 0, NULL, arguments[i], 1, &scale_key, &scale);
    gradients[i] = NULL;
    if (i != DATA && i != LABEL)
      check(MXNDArrayCreate(shapes[0][i], ranks[0][i], MX_CPU, 0, 0, &gradients[i]));
  }
}

static float next_coordinate(void) {
  static uint32_t state = 1;
  state = state * 1664525U + 1013904223U;
  return (float)(state >> 8) / (1 << 23) - 1;
}

static void draw_points(float points[BATCH][2], float labels[BATCH]) {
  for (int i = 0; i < BATCH; ++i) {
    const float x = points[i][0] = next_coordinate();
    const float y = points[i][1] = next_coordinate();
    labels[i] = x * x + y * y < 0.6F ? 1 : 0;
  }
}

static void save_weights(NDArrayHandle* arguments) {
  const char* names[WEIGHTS] = {"arg:hidden_weight", "arg:hidden_bias", "arg:scores_weight",
                                "arg:scores_bias"};
  check(MXNDArraySave(params_file, WEIGHTS, arguments + FIRST_WEIGHT, names));
}

static void train(SymbolHandle net) {
  NDArrayHandle arguments[ARGUMENTS];
  NDArrayHandle gradients[ARGUMENTS];
  uint32_t requests[ARGUMENTS];
  ExecutorHandle executor;
  create_arrays(net, arguments, gradients);
  for (int i = 0; i < ARGUMENTS; ++i) requests[i] = gradients[i] == NULL ? MX_GRAD_NULL : MX_GRAD_WRITE;
  check(MXExecutorBind(net, MX_CPU, 0, ARGUMENTS, arguments, gradients, requests, 0, NULL, &executor));

  for (int step = 0; step < STEPS; ++step) {
    float points[BATCH][2];
    float labels[BATCH];
    draw_points(points, labels);
    check(MXNDArraySyncCopyFromCPU(arguments[DATA], points, sizeof points / sizeof(float)));
    check(MXNDArraySyncCopyFromCPU(arguments[LABEL], labels, BATCH));
    check(MXExecutorForward(executor, 1));
    check(MXExecutorBackward(executor, 0, NULL));
    for (int i = FIRST_WEIGHT; i < FIRST_WEIGHT + WEIGHTS; ++i) {
      NDArrayHandle inputs[] = {arguments[i], gradients[i]};
      const char* rate_key = "lr";
      const char* rate = "0.3";
      invoke("sgd_update", 2, inputs, arguments[i], 1, &rate_key, &rate);
    }
  }
  save_weights(arguments);

  check(MXExecutorFree(executor));
  for (int i = 0; i < ARGUMENTS; ++i) {
    check(MXNDArrayFree(arguments[i]));
    check(MXNDArrayFree(gradients[i]));
  }
}

static PredictorHandle load_predictor(SymbolHandle net) {
  static char params[1 << 16];
  FILE* file = fopen(params_file, "rb");
  if (file == NULL) {
    perror(params_file);
    exit(1);
  }
  const int size = (int)fread(params, 1, sizeof params, file);
  fclose(file);

  const char* json;
  const char* keys[] = {"data"};
  const uint32_t offsets[] = {0, 2};
  const uint32_t sizes[] = {BATCH, 2};
  PredictorHandle predictor;
  check(MXSymbolSaveToJSON(net, &json));
  check(MXPredCreate(json, params, size, MX_CPU, 0, 1, keys, offsets, sizes, &predictor));
  return predictor;
}

static int count_correct(PredictorHandle predictor) {
  float points[BATCH][2];
  float labels[BATCH];
  float scores[BATCH][2];
  draw_points(points, labels);
  check(MXPredSetInput(predictor, "data", points[0], 2 * BATCH));
  check(MXPredForward(predictor));
  check(MXPredGetOutput(predictor, 0, scores[0], 2 * BATCH));
  int correct = 0;
  for (int i = 0; i < BATCH; ++i) correct += (scores[i][1] > scores[i][0]) == (labels[i] == 1);
  return correct;
}

int main(void) {
  check(MXRandomSeed(0));
  SymbolHandle net = build_network();
  train(net);
  PredictorHandle predictor = load_predictor(net);
  printf("%d of %d new points are classified correctly\n", count_correct(predictor), BATCH);
  check(MXPredFree(predictor));
  check(MXSymbolFree(net));
  check(MXNotifyShutdown());
  return 0;
}

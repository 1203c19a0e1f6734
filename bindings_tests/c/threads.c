/* Threads share one model's weights through predictors, executors and a CachedOp. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 25, WIDTH = 256, WEIGHT_BYTES = WIDTH * WIDTH * 4 };

static SymbolHandle net;
static NDArrayHandle weight, bias;
static CachedOpHandle cached_op;
static PredictorHandle predictors[THREADS];

static void check_scores(const float* scores, float input) {
  for (int i = 0; i < WIDTH; ++i) CHECK(scores[i] == input * WIDTH * 0.5F + 1);
}

static void check_and_free(NDArrayHandle output, float input) {
  float scores[WIDTH];
  OK(MXNDArraySyncCopyToCPU(output, scores, WIDTH));
  OK(MXNDArrayFree(output));
  check_scores(scores, input);
}

static void use_predictor(PredictorHandle predictor, float input) {
  float values[WIDTH];
  for (int i = 0; i < WIDTH; ++i) values[i] = input;
  OK(MXPredSetInput(predictor, "data", values, WIDTH));
  OK(MXPredForward(predictor));
  OK(MXPredGetOutput(predictor, 0, values, WIDTH));
  check_scores(values, input);
}

static void use_executor_and_cached_op(float input) {
  NDArrayHandle arguments[] = {new_filled(SHAPE(1, WIDTH), input), weight, bias}, *outputs = NULL;
  int count = 0;
  OK(MXInvokeCachedOp(cached_op, 3, arguments, &count, &outputs));
  check_and_free(outputs[0], input);

  ExecutorHandle executor;
  uint32_t output_count;
  OK(MXExecutorBind(net, MX_CPU, 0, 3, arguments, (NDArrayHandle[3]){0}, (uint32_t[3]){0}, 0, NULL,
                    &executor));
  OK(MXExecutorForward(executor, 0));
  OK(MXExecutorOutputs(executor, &output_count, &outputs));
  check_and_free(outputs[0], input);
  OK(MXExecutorFree(executor));
  OK(MXNDArrayFree(arguments[0]));
}

static void* serve(void* slot) {
  const int thread = (int)((PredictorHandle*)slot - predictors);
  char own_name[] = "absent_?";
  own_name[7] = (char)('a' + thread);
  OpHandle op;
  FAILS(NNGetOpHandle(own_name, &op), own_name);

  for (int round = 0; round < ROUNDS; ++round) {
    const float input = (float)(thread * ROUNDS + round);
    use_predictor(predictors[thread], input);
    use_executor_and_cached_op(input);
  }
  CHECK(strstr(MXGetLastError(), own_name) != NULL);
  OK(MXPredFree(predictors[thread]));
  return NULL;
}

static void create_predictors(void) {
  const char* json;
  int size;
  OK(MXSymbolSaveToJSON(net, &json));
  OK(MXNDArraySave("fc.params", HANDLES(weight, bias), (const char*[]){"arg:fc_weight", "arg:fc_bias"}));
  char* params = read_file("fc.params", &size);
  const uint64_t before = bytes_in_use();
  OK(MXPredCreateMultiThread(json, params, size, MX_CPU, 0, TEXTS("data"), (uint32_t[]){0, 2},
                             (uint32_t[]){1, WIDTH}, THREADS, predictors));
  free(params);
  for (int i = 0; i < THREADS; ++i) use_predictor(predictors[i], 1);
  /* All of them together hold the weight, and at most one packed copy. */
  const uint64_t copies = (bytes_in_use() - before) / WEIGHT_BYTES;
  CHECK(copies == 1 || copies == 2);
}

void run(void) {
  net = new_dense_layer("256");
  weight = new_filled(SHAPE(WIDTH, WIDTH), 0.5F);
  bias = new_filled(SHAPE(WIDTH), 1);
  OK(MXCreateCachedOp(net, &cached_op));
  create_predictors();

  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; ++i) CHECK(pthread_create(&threads[i], NULL, serve, &predictors[i]) == 0);
  for (int i = 0; i < THREADS; ++i) CHECK(pthread_join(threads[i], NULL) == 0);

  OK(MXFreeCachedOp(cached_op));
  OK(MXSymbolFree(net));
  free_arrays(HANDLES(weight, bias));
  CHECK(bytes_in_use() == 0);
}

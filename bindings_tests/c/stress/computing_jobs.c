#include "jobs.h"

/* LARGE elements are work for the whole team. A CachedOp keeps fewer programs than BATCH_SIZES. */
enum { WIDTH = 16, LARGE = 40000, BATCH_SIZES = 40 };

static SymbolHandle net;
static NDArrayHandle weight, changing_weight, bias, variable, counters[2], turn;
static CachedOpHandle cached_op;
static PredictorHandle predictor;
static ModelHandle model;
static char* params;
static int params_size;
static long guarded_by_turn;
static NDArrayHandle handed_over;

static float score_of(float input) { return input * WIDTH * 0.5F + 1; }

static void record(int on) {
  int previous;
  OK(MXAutogradSetIsRecording(on, &previous));
}

static void mark_variable(NDArrayHandle array) {
  NDArrayHandle gradient = invoke("zeros_like", 1, &array, NO_SETTINGS);
  OK(MXAutogradMarkVariables(1, &array, (uint32_t[]){MX_GRAD_WRITE}, &gradient));
  OK(MXNDArrayFree(gradient));
}

static NDArrayHandle gradient_of(NDArrayHandle array) {
  NDArrayHandle gradient;
  OK(MXNDArrayGetGrad(array, &gradient));
  return gradient;
}

static void take_turn(void* context, void* counter) {
  (void)context;
  ++*(long*)counter;
}

static void engine(int round) {
  const int cpu[] = {MX_CPU, 0};
  for (int task = 0; task < 8; ++task)
    OK(MXEnginePushSyncND(take_turn, &guarded_by_turn, NULL, cpu, NULL, 0, &turn, 1, NULL, 0, "turn"));
  OK(round % 2 == 0 ? MXNDArrayWaitAll() : MXNDArrayWaitToRead(turn));
}

static void eager(int round) {
  NDArrayHandle counter = counters[round % 2];
  const int count = round % 2 == 0 ? WIDTH : LARGE;
  NDArrayHandle before = invoke("_copy", 1, &counter, NO_SETTINGS);
  invoke_into(counter, "_plus_scalar", 1, &counter, SETTING("scalar", "1"));
  const float after = only_value(invoke("relu", 1, &counter, NO_SETTINGS), count);
  CHECK(only_value(before, count) < after);
}

static void convolution(int round) {
  const uint32_t side = 3 + round % 4;
  NDArrayHandle inputs[] = {new_filled(SHAPE(1, 4, side, side), 1), new_filled(SHAPE(4, 4, 2, 2), 2)};
  NDArrayHandle output =
      invoke("Convolution", 2, inputs, 3, (const char*[]){"kernel", "num_filter", "no_bias"},
             (const char*[]){"(2, 2)", "4", "True"});
  free_arrays(2, inputs);
  CHECK(only_value(output, (int)(4 * (side - 1) * (side - 1))) == 32);
}

static void openblas(int round) {
  (void)round;
  NDArrayHandle wide = invoke("Cast", 1, &weight, SETTING("dtype", "float64"));
  NDArrayHandle product = invoke("dot", HANDLES(wide, wide), NO_SETTINGS);
  CHECK(only_value(invoke("Cast", 1, &product, SETTING("dtype", "float32")), WIDTH * WIDTH) == WIDTH * 0.25F);
  free_arrays(HANDLES(wide, product));
}

static void random_numbers(int round) {
  OK(MXRandomSeed(round));
  NDArrayHandle drawn = invoke("_random_normal", 0, NULL, SETTING("shape", "(16,)"));
  CHECK(only_value(invoke("_lesser_scalar", 1, &drawn, SETTING("scalar", "100")), 16) == 1);
  OK(MXNDArrayFree(drawn));
}

/* One variable is this thread's own. The other, and the constant, are shared. */
static void autograd(int round) {
  NDArrayHandle own = new_filled(SHAPE(WIDTH), (float)round);
  mark_variable(own);
  record(1);
  NDArrayHandle square = invoke("square", 1, &own, NO_SETTINGS);
  NDArrayHandle shared = invoke("broadcast_mul", HANDLES(variable, bias), NO_SETTINGS);
  record(0);
  OK(MXAutogradBackward(HANDLES(square, shared), NULL, 0));
  CHECK(only_value(gradient_of(own), WIDTH) == 2.0F * (float)round);
  CHECK(only_value(gradient_of(variable), WIDTH) == 1);
  free_arrays(HANDLES(own, square, shared));
}

static void call_cached_op(int round) {
  const int rows = 1 + round % BATCH_SIZES, is_recorded = round % 3 == 0;
  NDArrayHandle data = new_filled(SHAPE(rows, WIDTH), 2), *outputs = NULL;
  int count = 0;
  mark_variable(data);
  record(is_recorded);
  OK(MXInvokeCachedOp(cached_op, HANDLES(data, weight, bias), &count, &outputs));
  record(0);
  NDArrayHandle output = outputs[0];
  if (is_recorded) OK(MXAutogradBackward(1, &output, NULL, 0));
  CHECK(only_value(output, rows * WIDTH) == score_of(2));
  CHECK(only_value(gradient_of(data), rows * WIDTH) == (is_recorded ? WIDTH * 0.5F : 0));
  OK(MXNDArrayFree(data));
}

static void predict_and_free(PredictorHandle own, int rows) {
  float values[4 * WIDTH];
  for (int i = 0; i < rows * WIDTH; ++i) values[i] = 3;
  OK(MXPredSetInput(own, "data", values, rows * WIDTH));
  OK(MXPredForward(own));
  OK(MXPredGetOutput(own, 0, values, rows * WIDTH));
  OK(MXPredFree(own));
  for (int i = 0; i < rows * WIDTH; ++i) CHECK(values[i] == score_of(3));
}

static void create_predictors(int count, PredictorHandle* made) {
  const char* json;
  OK(MXSymbolSaveToJSON(net, &json));
  OK(MXPredCreateMultiThread(json, params, params_size, MX_CPU, 0, TEXTS("data"), (uint32_t[]){0, 2},
                             (uint32_t[]){1, WIDTH}, count, made));
}

static void* predict_one_row(void* own) {
  predict_and_free(own, 1);
  return NULL;
}

static void predictors(int round) {
  const int rows = 1 + round % 4;
  PredictorHandle made[2];
  OK(MXPredReshape(TEXTS("data"), (uint32_t[]){0, 2}, (uint32_t[]){rows, WIDTH}, predictor, made));
  predict_and_free(made[0], rows);
  create_predictors(2, made);
  const pthread_t other = start_thread(predict_one_row, made[1]);
  predict_one_row(made[0]);
  join_thread(other);
}

/* Others raise the weight meanwhile, but a pass sees one value of it, and never an older one. */
static void executors(int round) {
  (void)round;
  NDArrayHandle arguments[] = {new_filled(SHAPE(1, WIDTH), 1), changing_weight, bias}, *outputs;
  ExecutorHandle executor;
  OK(MXExecutorBind(net, MX_CPU, 0, 3, arguments, (NDArrayHandle[3]){0}, (uint32_t[3]){0}, 0, NULL,
                    &executor));
  float former = 0;
  for (int pass = 0; pass < 2; ++pass) {
    uint32_t count;
    invoke_into(changing_weight, "_plus_scalar", 1, &changing_weight, SETTING("scalar", "1"));
    OK(MXExecutorForward(executor, 0));
    OK(MXExecutorOutputs(executor, &count, &outputs));
    const float score = only_value(outputs[0], WIDTH);
    CHECK(score > former);
    former = score;
  }
  OK(MXExecutorFree(executor));
  OK(MXNDArrayFree(arguments[0]));
}

/* The same through one model that all threads share. */
static void call_model(int round) {
  const int rows = 1 + round % 4;
  NDArrayHandle data = new_filled(SHAPE(rows, WIDTH), 1), *outputs;
  float former = 0;
  for (int pass = 0; pass < 2; ++pass) {
    uint32_t count;
    invoke_into(changing_weight, "_plus_scalar", 1, &changing_weight, SETTING("scalar", "1"));
    OK(MXModelRun(model, 1, NULL, &data, &count, &outputs));
    const float score = only_value(outputs[0], rows * WIDTH);
    CHECK(score > former);
    former = score;
  }
  OK(MXNDArrayFree(data));
}

static void symbols(int round) {
  (void)round;
  uint32_t count;
  const char** names;
  OpHandle absent;
  OK(MXSymbolListArguments(net, &count, &names));
  CHECK(same_texts(count, names, TEXTS("data", "fc_weight", "fc_bias")));
  OK(MXListAllOpNames(&count, &names));
  FAILS(NNGetOpHandle("absent", &absent), "absent");
}

/* The array of another thread, with its tape, and perhaps with its work still queued. */
static void free_elsewhere(int round) {
  (void)round;
  record(1);
  NDArrayHandle made = invoke("exp", 1, &variable, NO_SETTINGS);
  record(0);
  OK(MXNDArrayFree(__atomic_exchange_n(&handed_over, made, __ATOMIC_SEQ_CST)));
}

const Job computing_jobs[] = {{"engine", engine},
                              {"eager", eager},
                              {"convolution", convolution},
                              {"openblas", openblas},
                              {"random numbers", random_numbers},
                              {"autograd", autograd},
                              {"CachedOp", call_cached_op},
                              {"predictors", predictors},
                              {"executors", executors},
                              {"Model", call_model},
                              {"symbols", symbols},
                              {"freeing", free_elsewhere},
                              {NULL, NULL}};

void set_up_computing(void) {
  net = new_dense_layer("16");
  weight = new_filled(SHAPE(WIDTH, WIDTH), 0.5F);
  changing_weight = new_filled(SHAPE(WIDTH, WIDTH), 0);
  bias = new_filled(SHAPE(WIDTH), 1);
  variable = new_filled(SHAPE(WIDTH), 1);
  mark_variable(variable);
  counters[0] = new_filled(SHAPE(WIDTH), 0);
  counters[1] = new_filled(SHAPE(LARGE), 0);
  turn = new_filled(SHAPE(1), 0);
  OK(MXCreateCachedOp(net, &cached_op));
  OK(MXNDArraySave("fc.params", HANDLES(weight, bias), (const char*[]){"arg:fc_weight", "arg:fc_bias"}));
  params = read_file("fc.params", &params_size);
  create_predictors(1, &predictor);
  OK(MXModelCreate(net, TEXTS("fc_weight", "fc_bias"), (NDArrayHandle[]){changing_weight, bias}, 0, NULL, 0,
                   NULL, &model));
}

void tear_down_computing(void) {
  OK(MXNDArrayWaitAll());
  CHECK(guarded_by_turn % 8 == 0);
  OK(MXPredFree(predictor));
  OK(MXModelFree(model));
  OK(MXFreeCachedOp(cached_op));
  OK(MXSymbolFree(net));
  free_arrays(HANDLES(weight, changing_weight, bias, variable, counters[0], counters[1], turn, handed_over));
  free(params);
}

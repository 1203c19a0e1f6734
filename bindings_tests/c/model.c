#include <pthread.h>

#include "check.h"

enum { THREADS = 4, MOST_ROWS = 40 };

/* The model gives 3 a + 4 b + 5 for each row (a, b). */
static void* run_on_many_shapes(void* model) {
  for (uint32_t rows = 1; rows <= MOST_ROWS; ++rows) {
    NDArrayHandle input = new_filled(SHAPE(rows, 2), (float)rows), *outputs;
    uint32_t count;
    float scores[MOST_ROWS];
    OK(MXModelRun(model, 1, NULL, &input, &count, &outputs));
    OK(MXNDArraySyncCopyToCPU(outputs[0], scores, rows));
    CHECK(count == 1 && scores[0] == 7 * rows + 5 && scores[rows - 1] == scores[0]);
    free_arrays(HANDLES(input, outputs[0]));
  }
  return NULL;
}

static void serves_threads(ModelHandle model) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; ++i) CHECK(pthread_create(&threads[i], NULL, run_on_many_shapes, model) == 0);
  for (int i = 0; i < THREADS; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
}

static void tells_its_parts(ModelHandle model) {
  uint32_t count;
  const char** names;
  NDArrayHandle* arrays;
  SymbolHandle symbol;
  OK(MXModelListInputs(model, false, &count, &names));
  CHECK(same_texts(count, names, TEXTS("data")));
  OK(MXModelListInputs(model, true, &count, &names));
  CHECK(count == 0);
  OK(MXModelListOutputs(model, &count, &names));
  CHECK(same_texts(count, names, TEXTS("fc_output")));
  OK(MXModelGetParams(model, &count, &names, &arrays));
  CHECK(same_texts(count, names, TEXTS("arg:fc_weight", "arg:fc_bias")));
  HOLDS(arrays[0], 3, 4);
  free_arrays(count, arrays);
  OK(MXModelGetSymbol(model, &symbol));
  OK(MXSymbolListArguments(symbol, &count, &names));
  CHECK(same_texts(count, names, TEXTS("data", "fc_weight", "fc_bias")));
  OK(MXSymbolFree(symbol));
}

static void refuses_wrong_inputs(ModelHandle model) {
  NDArrayHandle input = new_filled(SHAPE(1, 3), 1), *outputs;
  uint32_t count;
  FAILS(MXModelRun(model, 0, NULL, NULL, &count, &outputs), "data is missing");
  FAILS(MXModelRun(model, TEXTS("datum"), &input, &count, &outputs), "datum");
  FAILS(MXModelRun(model, TEXTS("data"), &input, &count, &outputs), "data of shape (1, 3)");
  OK(MXNDArrayFree(input));
}

static void finds_and_reads_files(void) {
  const char *symbol, *params, *guessed, **names;
  const int* kinds;
  uint32_t count;
  NDArrayHandle* arrays;
  OK(MXModelLocate(".", -1, NULL, &symbol, &params, &guessed));
  CHECK(strcmp(symbol, "./net-symbol.json") == 0 && strcmp(params, "./net-0000.params") == 0 && !*guessed);
  OK(MXModelLoadParams(params, &count, &names, &arrays, &kinds));
  CHECK(same_texts(count, names, TEXTS("fc_bias", "fc_weight")) && kinds[0] == 1);
  free_arrays(count, arrays);
}

static void reads_onnx(void) {
  ModelHandle model;
  const char* json;
  const char** names;
  uint32_t count;
  NDArrayHandle* arrays;
  OK(MXModelLoad("net.onnx", &model));
  serves_threads(model);
  OK(MXModelFree(model));
  OK(MXModelReadONNX("net.onnx", &json, &count, &names, &arrays));
  CHECK(strstr(json, "_onnx_Gemm") != NULL && same_texts(count, names, TEXTS("fc_weight", "fc_bias")));
  free_arrays(count, arrays);
}

static int count_down(const char* stage, int64_t done, int64_t total, void* calls_left) {
  CHECK(*stage != 0 && done <= total);
  return --*(int*)calls_left > 0;
}

static void quantizes(ModelHandle model) {
  NDArrayHandle examples = new_array(SHAPE(2, 2), FLOATS(0, 255, 100, 50)), *outputs;
  ModelHandle small;
  const char* report;
  uint32_t count;
  float scores[2];
  int calls_left = 2;
  FAILS(MXModelQuantize(model, 1, 1, NULL, &examples, 0, NULL, 0, NULL, NULL, count_down, &calls_left,
                        &report, &small),
        "progress failed");
  OK(MXModelQuantize(model, 1, 1, NULL, &examples, 0, NULL, 0, NULL, NULL, NULL, NULL, &report, &small));
  CHECK(strstr(report, "\"int8_layers\":[\"fc\"]") != NULL);
  OK(MXModelRun(small, 1, NULL, &examples, &count, &outputs));
  OK(MXNDArraySyncCopyToCPU(outputs[0], scores, 2));
  /* The weight 3 has become 95 steps of 4 / 127. */
  CHECK(scores[1] > 504.21F && scores[1] < 504.22F);
  free_arrays(HANDLES(examples, outputs[0]));
  OK(MXModelFree(small));
}

void run(void) {
  SymbolHandle net = new_dense_layer("1");
  NDArrayHandle weights[] = {new_array(SHAPE(1, 2), FLOATS(3, 4)), new_filled(SHAPE(1), 5)};
  ModelHandle model;
  FAILS(MXModelCreate(net, TEXTS("fc_weight"), weights, 0, NULL, 0, NULL, &model), "lack fc_bias");
  OK(MXModelCreate(net, TEXTS("fc_weight", "arg:fc_bias"), weights, 0, NULL, 0, NULL, &model));
  OK(MXSymbolFree(net));
  free_arrays(2, weights);
  OK(MXModelSave(model, "net"));
  OK(MXModelFree(model));
  finds_and_reads_files();

  FAILS(MXModelLoad("nett", &model), "did you mean net?");
  FAILS(MXModelLoadEx("net", 3, NULL, 0, NULL, 0, NULL, &model), "no epoch 3");
  FAILS(MXModelLoadEx("net", -1, NULL, 0, NULL, TEXTS("conv"), &model), "no layer 'conv'");
  OK(MXModelLoad("net", &model));
  serves_threads(model);
  tells_its_parts(model);
  refuses_wrong_inputs(model);
  quantizes(model);
  FAILS(MXModelSave(model, "net.onnx"), "needs the shape of the input data");
  OK(MXModelSaveEx(model, "net.onnx", TEXTS("data"), (const uint32_t[]){0, 2}, (const int64_t[]){-1, 2}));
  OK(MXModelFree(model));
  reads_onnx();
  CHECK(bytes_in_use() == 0);
}

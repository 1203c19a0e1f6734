#include "check.h"

static const char* keys[] = {"data"};
static const uint32_t offsets[] = {0, 2};

static void predicts_and_reshapes(PredictorHandle predictor) {
  float scores[2];
  uint32_t rank, *sizes;
  FAILS(MXPredSetInput(predictor, "datum", (float[]){1, 2}, 2), "datum");
  FAILS(MXPredSetInput(predictor, "data", (float[]){1, 2, 3}, 3), "3");
  OK(MXPredSetInput(predictor, "data", (float[]){1, 2}, 2));
  OK(MXPredForward(predictor));
  FAILS(MXPredGetOutput(predictor, 4, scores, 1), "4");
  FAILS(MXPredGetOutput(predictor, 0, scores, 2), "2");
  OK(MXPredGetOutput(predictor, 0, scores, 1));
  CHECK(scores[0] == 16);

  PredictorHandle larger;
  OK(MXPredReshape(1, keys, offsets, (uint32_t[]){2, 2}, predictor, &larger));
  OK(MXPredFree(predictor));
  OK(MXPredGetOutputShape(larger, 0, &sizes, &rank));
  OK(MXPredSetInput(larger, "data", (float[]){1, 2, 3, 4}, 4));
  for (int step = 0, left = 1; left > 0; ++step) OK(MXPredPartialForward(larger, step, &left));
  OK(MXPredGetOutput(larger, 0, scores, 2));
  CHECK(rank == 2 && sizes[0] == 2 && sizes[1] == 1 && scores[0] == 16 && scores[1] == 30);
  OK(MXPredFree(larger));
}

static void lists_arrays(const char* params, int size) {
  NDListHandle list;
  uint32_t count, rank;
  const char* name;
  const float* values;
  const uint32_t* sizes;
  OK(MXNDListCreate(params, size, &list, &count));
  OK(MXNDListGet(list, 0, &name, &values, &sizes, &rank));
  CHECK(count == 2 && strcmp(name, "arg:fc_weight") == 0 && rank == 2 && sizes[1] == 2 && values[1] == 4);
  FAILS(MXNDListGet(list, 6, &name, &values, &sizes, &rank), "6");
  OK(MXNDListFree(list));
}

void run(void) {
  SymbolHandle net = new_dense_layer("1");
  NDArrayHandle weights[] = {new_array(SHAPE(1, 2), FLOATS(3, 4)), new_filled(SHAPE(1), 5)};
  const char* json;
  int size;
  OK(MXSymbolSaveToJSON(net, &json));
  OK(MXNDArraySave("fc.params", 2, weights, (const char*[]){"arg:fc_weight", "arg:fc_bias"}));
  OK(MXSymbolFree(net));
  free_arrays(2, weights);
  char* params = read_file("fc.params", &size);
  lists_arrays(params, size);

  PredictorHandle predictor;
  const uint32_t shape[] = {1, 2}, too_wide[] = {1, 3};
  FAILS(MXPredCreate("[", params, size, MX_CPU, 0, 1, keys, offsets, shape, &predictor), "JSON");
  FAILS(MXPredCreate(json, params, size, MX_CPU, 0, 1, keys, offsets, too_wide, &predictor), "weight");
  CHECK(MXPredCreate(json, params, size - 1, MX_CPU, 0, 1, keys, offsets, shape, &predictor) == -1);
  OK(MXPredCreate(json, params, size, MX_CPU, 0, 1, keys, offsets, shape, &predictor));
  free(params);
  predicts_and_reshapes(predictor);
  CHECK(bytes_in_use() == 0);
}

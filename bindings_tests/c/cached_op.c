#include "check.h"

static NDArrayHandle call(CachedOpHandle op, int input_count, NDArrayHandle* inputs) {
  int count = 0;
  NDArrayHandle* outputs = NULL;
  OK(MXInvokeCachedOp(op, input_count, inputs, &count, &outputs));
  CHECK(count == 1);
  return outputs[0];
}

void run(void) {
  SymbolHandle net = new_dense_layer("1");
  CachedOpHandle op;
  FAILS(MXCreateCachedOpEx(net, SETTING("no_such_flag", "1"), &op), "no_such_flag");
  OK(MXCreateCachedOpEx(net, SETTING("static_alloc", "true"), &op));
  OK(MXSymbolFree(net));

  /* Shapes may change from call to call, and later calls leave earlier results alone. */
  NDArrayHandle weight = new_array(SHAPE(1, 2), FLOATS(3, 4)), bias = new_filled(SHAPE(1), 5);
  NDArrayHandle one_row = new_filled(SHAPE(1, 2), 1), two_rows = new_array(SHAPE(2, 2), FLOATS(1, 2, 3, 4));
  NDArrayHandle results[] = {call(op, HANDLES(one_row, weight, bias)),
                             call(op, HANDLES(weight, weight, bias)),
                             call(op, HANDLES(two_rows, weight, bias))};
  HOLDS(results[0], 12);
  HOLDS(results[1], 30);
  HOLDS(results[2], 16, 30);
  free_arrays(3, results);

  int count = 0, previous;
  NDArrayHandle* outputs = NULL;
  FAILS(MXInvokeCachedOp(op, HANDLES(one_row, weight), &count, &outputs), "3");
  FAILS(MXInvokeCachedOp(op, HANDLES(one_row, two_rows, bias), &count, &outputs), "fc");

  /* A recording outlives the CachedOp. */
  NDArrayHandle gradient = new_filled(SHAPE(1, 2), 0);
  OK(MXAutogradMarkVariables(1, &weight, (uint32_t[]){MX_GRAD_WRITE}, &gradient));
  OK(MXAutogradSetIsRecording(1, &previous));
  NDArrayHandle recorded = call(op, HANDLES(two_rows, weight, bias));
  OK(MXAutogradSetIsRecording(0, &previous));
  OK(MXFreeCachedOp(op));
  OK(MXAutogradComputeGradient(1, &recorded));
  HOLDS(gradient, 4, 6);

  free_arrays(HANDLES(weight, bias, one_row, two_rows, gradient, recorded));
  CHECK(bytes_in_use() == 0);
}

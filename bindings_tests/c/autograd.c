#include "check.h"

static void set_recording(int on) {
  int previous;
  bool current;
  OK(MXAutogradSetIsRecording(on, &previous));
  OK(MXAutogradIsRecording(&current));
  CHECK(previous == !on && current == on);
}

static NDArrayHandle record_cube(NDArrayHandle x) {
  set_recording(1);
  NDArrayHandle square = invoke("square", 1, &x, NO_SETTINGS);
  NDArrayHandle cube = invoke("elemwise_mul", HANDLES(square, x), NO_SETTINGS);
  set_recording(0);
  OK(MXNDArrayFree(square));
  return cube;
}

static void gradients_are_stored(NDArrayHandle x) {
  NDArrayHandle y = record_cube(x), head = new_array(SHAPE(2), FLOATS(1, -1)), gradient;
  OK(MXNDArrayGetGrad(x, &gradient));
  OK(MXAutogradBackward(1, &y, &head, 1));
  HOLDS(gradient, 3, -12);
  OK(MXAutogradBackward(1, &y, NULL, 0));
  HOLDS(gradient, 3, 12);
  FAILS(MXAutogradBackward(1, &y, NULL, 0), "retain_graph");
  FAILS(MXAutogradBackward(1, &head, NULL, 0), "record");
  free_arrays(HANDLES(y, head, gradient));
}

static void gradients_can_be_differentiated(NDArrayHandle x) {
  NDArrayHandle y = record_cube(x), *results;
  int* storage_types;
  OK(MXAutogradBackwardEx(1, &y, NULL, 1, &x, 1, 1, 1, &results, &storage_types));
  NDArrayHandle first = results[0];
  OK(MXAutogradBackwardEx(1, &first, NULL, 1, &x, 0, 0, 1, &results, &storage_types));
  HOLDS(first, 3, 12);
  HOLDS(results[0], 6, 12);
  free_arrays(HANDLES(y, first, results[0]));
}

/* The gradient of exp needs its result, which must not make the result own itself. */
static void an_unused_recording_dies_with_its_result(NDArrayHandle x) {
  const uint64_t before = bytes_in_use();
  set_recording(1);
  NDArrayHandle y = invoke("exp", 1, &x, NO_SETTINGS), *outputs = &x;
  int count = 1;
  FAILS(MXImperativeInvoke(find_operator("relu"), 1, &y, &count, &outputs, NO_SETTINGS), "record");
  set_recording(0);
  OK(MXNDArrayFree(y));
  CHECK(bytes_in_use() == before);
}

void run(void) {
  NDArrayHandle x = new_array(SHAPE(2), FLOATS(1, 2)), gradient = new_filled(SHAPE(2), 0);
  OK(MXAutogradMarkVariables(1, &x, (uint32_t[]){MX_GRAD_WRITE}, &gradient));
  OK(MXNDArrayFree(gradient));
  gradients_are_stored(x);
  gradients_can_be_differentiated(x);
  an_unused_recording_dies_with_its_result(x);
  OK(MXNDArrayFree(x));
  CHECK(bytes_in_use() == 0);
}

#include "check.h"

enum { DATA, WEIGHT, BIAS, ARGUMENTS };

static NDArrayHandle only_output(ExecutorHandle executor) {
  uint32_t count;
  NDArrayHandle* outputs;
  OK(MXExecutorOutputs(executor, &count, &outputs));
  CHECK(count == 1);
  return outputs[0];
}

static void count_values(const char* name, NDArrayHandle array, void* count) {
  CHECK(strcmp(name, "fc_output") == 0);
  ++*(int*)count;
  OK(MXNDArrayFree(array));
}

static void bound_arrays_are_used_in_place(SymbolHandle net) {
  NDArrayHandle arguments[] = {new_array(SHAPE(1, 2), FLOATS(1, 2)), new_array(SHAPE(1, 2), FLOATS(3, 4)),
                               new_filled(SHAPE(1), 5)};
  NDArrayHandle gradients[] = {NULL, new_filled(SHAPE(1, 2), 10), new_filled(SHAPE(1), 10)};
  uint32_t requests[] = {MX_GRAD_NULL, MX_GRAD_WRITE, MX_GRAD_ADD};
  ExecutorHandle executor;
  FAILS(MXExecutorBind(net, MX_CPU, 0, 2, arguments, gradients, requests, 0, NULL, &executor), "3");
  FAILS(MXExecutorBind(net, MX_GPU, 0, 3, arguments, gradients, requests, 0, NULL, &executor), "gpu(0)");
  OK(MXExecutorBind(net, MX_CPU, 0, ARGUMENTS, arguments, gradients, requests, 0, NULL, &executor));
  NDArrayHandle output = only_output(executor), head = new_filled(SHAPE(1, 1), 2);

  OK(MXExecutorForward(executor, 1));
  FAILS(MXExecutorBackward(executor, 0, NULL), "gradient");
  OK(MXExecutorBackward(executor, 1, &head));
  HOLDS(output, 16);
  HOLDS(gradients[WEIGHT], 2, 4);
  HOLDS(gradients[BIAS], 12);

  int seen = 0;
  OK(MXExecutorSetMonitorCallback(executor, count_values, &seen));
  OK(MXExecutorForward(executor, 0));
  OK(MXExecutorSetMonitorCallback(executor, NULL, NULL));
  CHECK(seen == 1);

  /* Neither the executor nor its queued work depends on any handle. */
  OK(MXNDArraySyncCopyFromCPU(arguments[WEIGHT], (float[]){1, 1}, 2));
  free_arrays(ARGUMENTS, arguments);
  free_arrays(ARGUMENTS, gradients);
  OK(MXExecutorForward(executor, 0));
  OK(MXExecutorFree(executor));
  HOLDS(output, 8);
  free_arrays(HANDLES(output, head));
}

static int reshape_to_rows(ExecutorHandle executor, int64_t rows, uint32_t count, NDArrayHandle* arguments,
                           NDArrayHandle* gradients, ExecutorHandle* out) {
  return MXExecutorReshapeKeeping(executor, false, true, TEXTS("data"), (uint32_t[]){0, 2},
                                  (int64_t[]){rows, 2}, count, arguments, gradients, 0, NULL, out);
}

static void reshape_keeps_the_handles_that_still_hold(ExecutorHandle executor) {
  NDArrayHandle arguments[ARGUMENTS] = {NULL}, gradients[ARGUMENTS] = {NULL};
  ExecutorHandle larger, single;
  FAILS(reshape_to_rows(executor, 3, 1, arguments, gradients, &larger), "must have 3 entries");
  OK(reshape_to_rows(executor, 3, ARGUMENTS, arguments, gradients, &larger));
  CHECK(gradients[WEIGHT] == NULL && has_shape(gradients[BIAS], SHAPE(1)));
  NDArrayHandle old_data = arguments[DATA], old_weight = arguments[WEIGHT];
  OK(reshape_to_rows(larger, 1, ARGUMENTS, arguments, gradients, &single));
  CHECK(arguments[WEIGHT] == old_weight);
  CHECK(has_shape(arguments[DATA], SHAPE(1, 2)) && has_shape(old_data, SHAPE(3, 2)));
  OK(MXNDArrayFree(old_data));
  free_arrays(ARGUMENTS, arguments);
  free_arrays(ARGUMENTS, gradients);
  OK(MXExecutorFree(single));
  OK(MXExecutorFree(larger));
}

static void simple_bind_allocates_and_reshape_shares(SymbolHandle net) {
  const char* data = "data";
  const uint32_t offsets[] = {0, 2};
  uint32_t count, state_count;
  NDArrayHandle *arguments, *gradients, *states;
  int no_buffers = -1;
  ExecutorHandle executor, smaller;
  OK(MXExecutorSimpleBindEx(net, MX_CPU, 0, 0, NULL, NULL, NULL, SETTING("fc_bias", "write"), 1, &data,
                            (int[]){4, 2}, offsets, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, &no_buffers, NULL,
                            NULL, NULL, NULL, &count, &arguments, &gradients, &state_count, &states, NULL,
                            &executor));
  CHECK(count == ARGUMENTS && state_count == 0 && has_shape(arguments[WEIGHT], SHAPE(1, 2)));
  CHECK(gradients[WEIGHT] == NULL && has_shape(gradients[BIAS], SHAPE(1)));
  OK(MXNDArraySyncCopyFromCPU(arguments[BIAS], (float[]){7}, 1));
  free_arrays(ARGUMENTS, arguments);
  free_arrays(ARGUMENTS, gradients);

  OK(MXExecutorReshapeEx(0, 0, MX_CPU, 0, 0, NULL, NULL, NULL, 1, &data, (int[]){2, 2}, offsets, &count,
                         &arguments, &gradients, &state_count, &states, executor, &smaller));
  OK(MXExecutorFree(executor));
  free_arrays(ARGUMENTS, arguments);
  free_arrays(ARGUMENTS, gradients);
  NDArrayHandle output = only_output(smaller);
  OK(MXExecutorForward(smaller, 0));
  HOLDS(output, 7, 7);

  reshape_keeps_the_handles_that_still_hold(smaller);

  const char* text;
  OK(MXExecutorPrint(smaller, &text));
  CHECK(strstr(text, "Op:FullyConnected, Name=fc") != NULL);
  OK(MXExecutorFree(smaller));
  OK(MXNDArrayFree(output));
}

void run(void) {
  SymbolHandle net = new_dense_layer("1");
  bound_arrays_are_used_in_place(net);
  simple_bind_allocates_and_reshape_shares(net);
  FAILS(MXExecutorForward(net, 0), "Executor");
  OK(MXSymbolFree(net));
  CHECK(bytes_in_use() == 0);
}

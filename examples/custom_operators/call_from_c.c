/* Loads the plugin of plain_sqrt.c, and prints some square roots with their gradients.
 *
 *   mx build-op plain_sqrt.c
 *   cc call_from_c.c $(mx config --cflags --libs) -o call_from_c && ./call_from_c plain_sqrt.so
 */

#include <stdio.h>
#include <stdlib.h>

#include "mx/c_api.h"

enum { COUNT = 3 };

static void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", MXGetLastError());
  exit(1);
}

static NDArrayHandle new_vector(const float* values) {
  const uint32_t shape[] = {COUNT};
  NDArrayHandle array = NULL;
  check(MXNDArrayCreateEx(shape, 1, MX_CPU, 0, 0, MX_FLOAT32, &array));
  check(MXNDArraySyncCopyFromCPU(array, values, COUNT));
  return array;
}

static void print_vector(const char* name, NDArrayHandle array) {
  float values[COUNT];
  check(MXNDArraySyncCopyToCPU(array, values, COUNT));
  printf("%s: %g %g %g\n", name, values[0], values[1], values[2]);
}

int main(int argc, char** argv) {
  OpHandle plain_sqrt = NULL;
  check(MXLoadLib(argc > 1 ? argv[1] : "plain_sqrt.so", 0));
  check(NNGetOpHandle("PlainSqrt", &plain_sqrt));

  const float squares[COUNT] = {1, 4, 16};
  const float zeros[COUNT] = {0};
  NDArrayHandle x = new_vector(squares);
  NDArrayHandle gradient = new_vector(zeros);
  uint32_t request = MX_GRAD_WRITE;
  check(MXAutogradMarkVariables(1, &x, &request, &gradient));

  int was_recording = 0;
  int count = 0;
  NDArrayHandle* results = NULL;
  check(MXAutogradSetIsRecording(1, &was_recording));
  check(MXImperativeInvoke(plain_sqrt, 1, &x, &count, &results, 0, NULL, NULL));
  check(MXAutogradSetIsRecording(0, &was_recording));
  NDArrayHandle y = results[0];
  check(MXAutogradBackward(1, &y, NULL, 0));

  print_vector("roots", y);
  print_vector("gradients", gradient);
  check(MXNDArrayFree(y));
  check(MXNDArrayFree(gradient));
  check(MXNDArrayFree(x));
  return 0;
}

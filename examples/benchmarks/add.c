/* Adds through MXNet's own C functions, as a compiled binding would. */
#include <mx/c_api.h>

/* Makes and frees `count` sums, and copies the last one out. Returns 0 on success. */
int add_repeatedly(NDArrayHandle lhs, NDArrayHandle rhs, int count, float* total, int size) {
  OpHandle add = NULL;
  if (NNGetOpHandle("broadcast_add", &add) != 0) return -1;
  NDArrayHandle inputs[] = {lhs, rhs};
  for (int i = 0; i < count; ++i) {
    int output_count = 0;
    NDArrayHandle* outputs = NULL;
    if (MXImperativeInvoke(add, 2, inputs, &output_count, &outputs, 0, NULL, NULL) != 0) return -1;
    NDArrayHandle sum = outputs[0];
    if (i == count - 1 && MXNDArraySyncCopyToCPU(sum, total, (size_t)size) != 0) return -1;
    if (MXNDArrayFree(sum) != 0) return -1;
  }
  return 0;
}

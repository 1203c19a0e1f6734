#include "check.h"

#include <math.h>

void fail(const char* file, int line, const char* code, const char* reason) {
  fprintf(stderr, "%s:%d: %s: %s\n", file, line, code, reason);
  _Exit(1); /* skips the report of leaks, which would bury the message */
}

void check_failure(const char* file, int line, const char* code, int status, const char* words) {
  if (status != -1) fail(file, line, code, "did not fail");
  if (strstr(MXGetLastError(), words) == NULL) fail(file, line, code, MXGetLastError());
}

void check_values(const char* file, int line, const char* code, NDArrayHandle array, int count,
                  const float* expected) {
  float values[64];
  CHECK(count <= 64);
  if (MXNDArraySyncCopyToCPU(array, values, count) != 0) fail(file, line, code, MXGetLastError());
  for (int i = 0; i < count; ++i) {
    if (fabsf(values[i] - expected[i]) <= 1e-5F) continue;
    fprintf(stderr, "element %d is %g, not %g\n", i, values[i], expected[i]);
    fail(file, line, code, "has other values");
  }
}

bool has_shape(NDArrayHandle array, int rank, const uint32_t* sizes) {
  uint32_t actual_rank;
  const uint32_t* actual;
  OK(MXNDArrayGetShape(array, &actual_rank, &actual));
  return (int)actual_rank == rank && memcmp(actual, sizes, rank * sizeof(uint32_t)) == 0;
}

bool same_texts(uint32_t count, const char** texts, int expected_count, const char** expected) {
  if ((int)count != expected_count) return false;
  for (int i = 0; i < expected_count; ++i) {
    if (strcmp(texts[i], expected[i]) != 0) return false;
  }
  return true;
}

NDArrayHandle new_array(int rank, const uint32_t* sizes, int count, const float* values) {
  NDArrayHandle array;
  OK(MXNDArrayCreate(sizes, rank, MX_CPU, 0, 0, &array));
  OK(MXNDArraySyncCopyFromCPU(array, values, count));
  return array;
}

NDArrayHandle new_filled(int rank, const uint32_t* sizes, float value) {
  int count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= (int)sizes[axis];
  float* values = malloc(count * sizeof(float));
  CHECK(values != NULL);
  for (int i = 0; i < count; ++i) values[i] = value;
  NDArrayHandle array = new_array(rank, sizes, count, values);
  free(values);
  return array;
}

void free_arrays(int count, NDArrayHandle* arrays) {
  for (int i = 0; i < count; ++i) OK(MXNDArrayFree(arrays[i]));
}

OpHandle find_operator(const char* name) {
  OpHandle op;
  OK(NNGetOpHandle(name, &op));
  return op;
}

NDArrayHandle invoke(const char* op, int input_count, NDArrayHandle* inputs, int setting_count,
                     const char** keys, const char** values) {
  int count = 0;
  NDArrayHandle* outputs = NULL;
  OK(MXImperativeInvoke(find_operator(op), input_count, inputs, &count, &outputs, setting_count, keys,
                        values));
  CHECK(count == 1);
  return outputs[0];
}

SymbolHandle new_dense_layer(const char* num_hidden) {
  SymbolHandle data, layer;
  OK(MXSymbolCreateVariable("data", &data));
  OK(MXSymbolCreateAtomicSymbol(find_operator("FullyConnected"), SETTING("num_hidden", num_hidden), &layer));
  OK(MXSymbolCompose(layer, "fc", 1, NULL, &data));
  OK(MXSymbolFree(data));
  return layer;
}

char* read_file(const char* path, int* size) {
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL && fseek(file, 0, SEEK_END) == 0);
  *size = (int)ftell(file);
  CHECK(*size >= 0 && fseek(file, 0, SEEK_SET) == 0);
  char* bytes = calloc(*size + 1, 1);
  CHECK(bytes != NULL && (int)fread(bytes, 1, *size, file) == *size);
  fclose(file);
  return bytes;
}

uint64_t bytes_in_use(void) {
  uint64_t used, peak, cached;
  OK(MXNDArrayWaitAll());
  OK(MXStorageGetStatistics(MX_CPU, 0, &used, &peak, &cached));
  return used;
}

int main(void) {
  run();
  OK(MXNotifyShutdown());
  return 0;
}

#include "check.h"

static void views_share_and_outlive_their_source(void) {
  const uint64_t before = bytes_in_use();
  NDArrayHandle matrix = new_array(SHAPE(3, 2), FLOATS(1, 2, 3, 4, 5, 6));
  NDArrayHandle row, rows, flat;
  OK(MXNDArrayAt(matrix, 1, &row));
  OK(MXNDArraySlice(matrix, 1, 3, &rows));
  OK(MXNDArrayReshape(matrix, LIST(int, -1), &flat));
  OK(MXNDArrayFree(matrix));
  CHECK(has_shape(row, SHAPE(2)) && has_shape(rows, SHAPE(2, 2)) && has_shape(flat, SHAPE(6)));

  OK(MXNDArraySyncCopyFromCPU(row, (float[]){7, 8}, 2));
  HOLDS(rows, 7, 8, 5, 6);
  float* values;
  OK(MXNDArrayWaitToWrite(flat));
  OK(MXNDArrayGetData(flat, (void**)&values));
  values[5] = 9;
  HOLDS(flat, 1, 2, 7, 8, 5, 9);

  CHECK(bytes_in_use() > before);
  free_arrays(HANDLES(row, rows, flat));
  CHECK(bytes_in_use() == before);
}

static void copies_read_all_sources_first(void) {
  NDArrayHandle a = new_filled(SHAPE(1), 1), b = new_filled(SHAPE(1), 2), view;
  OK(MXNDArraySlice(b, 0, 1, &view));
  OK(MXNDArrayCopyAll(2, (NDArrayHandle[]){a, view}, (NDArrayHandle[]){b, a}));
  HOLDS(a, 2);
  HOLDS(b, 1);
  free_arrays(HANDLES(a, b, view));
}

static void dtypes_and_devices_are_kept(void) {
  const int64_t large = INT64_MAX - 1;
  int64_t read = 0;
  int dtype, device, number;
  NDArrayHandle array, none;
  OK(MXNDArrayCreateEx((uint32_t[]){1}, 1, MX_CPU, 2, 1, MX_INT64, &array));
  OK(MXNDArraySyncCopyFromCPU(array, &large, 1));
  OK(MXNDArraySyncCopyToCPU(array, &read, 1));
  OK(MXNDArrayGetDType(array, &dtype));
  OK(MXNDArrayGetContext(array, &device, &number));
  CHECK(read == large && dtype == MX_INT64 && device == MX_CPU && number == 2);

  OK(MXNDArrayCreateNone(&none));
  OK(MXNDArrayGetDType(none, &dtype));
  CHECK(dtype == -1);
  free_arrays(HANDLES(array, none, NULL));
}

static void files_keep_names_and_values(void) {
  NDArrayHandle saved[] = {new_array(SHAPE(2), FLOATS(1, 2)), new_filled(SHAPE(1, 1), 3)};
  OK(MXNDArraySave("two.params", 2, saved, (const char*[]){"a", "b"}));
  free_arrays(2, saved);

  uint32_t count, name_count;
  NDArrayHandle* loaded;
  const char** names;
  OK(MXNDArrayLoad("two.params", &count, &loaded, &name_count, &names));
  CHECK(count == 2);
  HOLDS(loaded[0], 1, 2);
  HOLDS(loaded[1], 3);
  free_arrays(2, loaded);
  CHECK(same_texts(name_count, names, TEXTS("a", "b")));

  /* A file that ends early must leave nothing behind, wherever it ends. */
  int size;
  char* bytes = read_file("two.params", &size);
  for (int end = 0; end < size; ++end) {
    CHECK(MXNDArrayLoadFromBuffer(bytes, end, &count, &loaded, &name_count, &names) == -1);
  }
  free(bytes);
  FAILS(MXNDArrayLoad("absent.params", &count, &loaded, &name_count, &names), "absent.params");
}

static void mistakes_are_errors(void) {
  NDArrayHandle array = new_filled(SHAPE(2, 3), 1), out = NULL;
  SymbolHandle symbol = new_dense_layer("1");
  float values[5];
  FAILS(MXNDArraySyncCopyToCPU(array, values, 5), "5");
  FAILS(MXNDArrayAt(array, 7, &out), "7");
  FAILS(MXNDArrayReshape(array, LIST(int, 4, 4), &out), "(2, 3)");
  FAILS(MXNDArrayCreateEx((uint32_t[]){1}, 1, MX_CPU, 0, 0, 99, &out), "99");
  FAILS(MXNDArrayAt(array, 0, NULL), "NULL");
  FAILS(MXNDArrayWaitToRead(NULL), "must be an NDArray");
  FAILS(MXNDArrayFree(symbol), "must be an NDArray");
  CHECK(out == NULL);

  OK(MXSymbolFree(symbol));
  OK(MXNDArrayFree(array));
  CHECK(strstr(MXGetLastError(), "must be an NDArray") != NULL);
}

void run(void) {
  views_share_and_outlive_their_source();
  copies_read_all_sources_first();
  dtypes_and_devices_are_kept();
  files_keep_names_and_values();
  mistakes_are_errors();
}

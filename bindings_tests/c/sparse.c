#include "check.h"

enum { ROW_SPARSE = 1, CSR = 2 };
enum { VALUES = -1, INDPTR = 0, COLUMNS = 1 };

static void set_indices(NDArrayHandle sparse, int part, int count, const int64_t* indices) {
  NDArrayHandle dense;
  OK(MXNDArrayCreateEx((uint32_t[]){count}, 1, MX_CPU, 0, 0, MX_INT64, &dense));
  OK(MXNDArraySyncCopyFromCPU(dense, indices, count));
  OK(MXNDArraySyncCopyFromNDArray(sparse, dense, part));
  OK(MXNDArrayFree(dense));
}

static void a_csr_matrix_is_built_from_parts(void) {
  NDArrayHandle matrix, values = new_array(SHAPE(3), FLOATS(1, 2, 3));
  OK(MXNDArrayCreateSparseEx(CSR, (uint32_t[]){2, 3}, 2, MX_CPU, 0, 1, MX_FLOAT32,
                             LIST(int, MX_INT64, MX_INT64), (uint32_t[]){1, 1}, (uint32_t[]){0, 0}, &matrix));
  OK(MXNDArraySyncCopyFromNDArray(matrix, values, VALUES));
  set_indices(matrix, INDPTR, LIST(int64_t, 0, 2, 3));
  set_indices(matrix, COLUMNS, LIST(int64_t, 0, 9, 1));
  FAILS(MXNDArraySyncCheckFormat(matrix, true), "9");
  set_indices(matrix, COLUMNS, LIST(int64_t, 0, 2, 1));
  OK(MXNDArraySyncCheckFormat(matrix, true));

  NDArrayHandle column = new_array(SHAPE(3, 1), FLOATS(1, 10, 100));
  NDArrayHandle product = invoke("dot", HANDLES(matrix, column), NO_SETTINGS);
  NDArrayHandle dense = invoke("cast_storage", 1, &matrix, SETTING("stype", "default"));
  HOLDS(product, 201, 30);
  HOLDS(dense, 1, 0, 2, 0, 3, 0);
  free_arrays(HANDLES(matrix, values, column, product, dense));
}

static void parts_outlive_their_array(void) {
  NDArrayHandle dense = new_array(SHAPE(3, 2), FLOATS(0, 0, 0, 0, 5, 6)), rows, values;
  NDArrayHandle sparse = invoke("cast_storage", 1, &dense, SETTING("stype", "row_sparse"));
  int storage_type;
  OK(MXNDArrayGetStorageType(sparse, &storage_type));
  FAILS(MXNDArrayGetAuxNDArray(sparse, 4, &rows), "4");
  OK(MXNDArrayGetAuxNDArray(sparse, 0, &rows));
  OK(MXNDArrayGetDataNDArray(sparse, &values));
  free_arrays(HANDLES(dense, sparse));

  int64_t row;
  OK(MXNDArraySyncCopyToCPU(rows, &row, 1));
  CHECK(storage_type == ROW_SPARSE && row == 2);
  HOLDS(values, 5, 6);
  free_arrays(HANDLES(rows, values));
}

void run(void) {
  a_csr_matrix_is_built_from_parts();
  parts_outlive_their_array();
  CHECK(bytes_in_use() == 0);
}

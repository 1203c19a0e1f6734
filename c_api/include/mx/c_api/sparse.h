/** \file
 * Sparse arrays. Storage types are 0 (dense), 1 (row_sparse) and 2 (csr). Beside its values, a row_sparse
 * array has one int64 index array, its rows; a csr array has two: 0 is indptr, and 1 holds the columns. */
#ifndef MX_C_API_SPARSE_H
#define MX_C_API_SPARSE_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A sparse array of zeros, which the caller frees. `aux_type` has `num_aux` entries, all int64. The parts
 * get their sizes when they are written, so `delay_alloc`, `aux_ndims` and `aux_shape` change nothing. */
MX_API int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim, int dev_type,
                                   int dev_id, int delay_alloc, int dtype, uint32_t num_aux, int* aux_type,
                                   uint32_t* aux_ndims, const uint32_t* aux_shape, NDArrayHandle* out);
MX_API int MXNDArrayCreateSparseEx64(int storage_type, const int64_t* shape, int ndim, int dev_type,
                                     int dev_id, int delay_alloc, int dtype, uint32_t num_aux, int* aux_type,
                                     int* aux_ndims, const int64_t* aux_shape, NDArrayHandle* out);

/** The MXDType of index array `i`. */
MX_API int MXNDArrayGetAuxType(NDArrayHandle handle, uint32_t i, int* out_type);

/** Waits, then gives a dense copy of index array `i`, or of the stored values. The caller frees it. */
MX_API int MXNDArrayGetAuxNDArray(NDArrayHandle handle, uint32_t i, NDArrayHandle* out);
MX_API int MXNDArrayGetDataNDArray(NDArrayHandle handle, NDArrayHandle* out);

/** Waits, then copies between a dense array and a part of a sparse one: index array `i`, or with -1 the
 * values. A sparse target takes the size of the source. Its parts are checked when it is next used. */
MX_API int MXNDArraySyncCopyFromNDArray(NDArrayHandle handle_dst, NDArrayHandle handle_src, int i);

/** Waits, and fails unless the sizes of the parts agree and, with `full_check`, the indices are in range and
 * ascend. */
MX_API int MXNDArraySyncCheckFormat(NDArrayHandle handle, bool full_check);

#ifdef __cplusplus
}
#endif
#endif

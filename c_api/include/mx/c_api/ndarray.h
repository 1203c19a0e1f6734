/** \file
 * Arrays: mutable, row-major, and computed in the background. */
#ifndef MX_C_API_NDARRAY_H
#define MX_C_API_NDARRAY_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A placeholder without shape or values. An operator that gets it as an output fills it in. */
MX_API int MXNDArrayCreateNone(NDArrayHandle* out);

/** An uninitialised array, float32 unless `dtype` says otherwise. With `delay_alloc`, memory is taken on
 * first use. */
MX_API int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc,
                           NDArrayHandle* out);
MX_API int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc,
                             int dtype, NDArrayHandle* out);
MX_API int MXNDArrayCreateEx64(const int64_t* shape, int ndim, int dev_type, int dev_id, int delay_alloc,
                               int dtype, NDArrayHandle* out);

/** Another handle for the same array. */
MX_API int MXShallowCopyNDArray(NDArrayHandle src, NDArrayHandle* out);

/** Frees the handle. Queued work, views and executors keep the values alive. */
MX_API int MXNDArrayFree(NDArrayHandle handle);

/** The shape. The 32-bit forms fail if a size does not fit. */
MX_API int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* out_dim, const uint32_t** out_pdata);
MX_API int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata);
MX_API int MXNDArrayGetShapeEx64(NDArrayHandle handle, int* out_dim, const int64_t** out_pdata);

/** An MXDType, and a storage type as in sparse.h. Both are -1 for a placeholder. */
MX_API int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype);
MX_API int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type);

/** An MXDeviceType and its number; 0 for a placeholder. */
MX_API int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id);

/** The address of the values, which never changes. This does not wait. Executors stop caching what they
 * compute from such an array, so use the copy functions for weights. */
MX_API int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata);

/** Waits, then copies. `size` counts elements of the array's dtype, and must be all of them. */
MX_API int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size);
MX_API int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size);

/** Queues a copy of each source to the target of its shape, as if all were read before any is written.
 * libmx only. */
MX_API int MXNDArrayCopyAll(uint32_t count, NDArrayHandle* sources, NDArrayHandle* targets);

/** Waits for queued writes, and reports a failure that affected the array. */
MX_API int MXNDArrayWaitToRead(NDArrayHandle handle);

/** The same, waiting for queued reads too. */
MX_API int MXNDArrayWaitToWrite(NDArrayHandle handle);

/** A view of a range of rows. */
MX_API int MXNDArraySlice(NDArrayHandle handle, uint32_t slice_begin, uint32_t slice_end, NDArrayHandle* out);
MX_API int MXNDArraySlice64(NDArrayHandle handle, int64_t slice_begin, int64_t slice_end, NDArrayHandle* out);

/** A view of one row. That of a vector has shape (1). */
MX_API int MXNDArrayAt(NDArrayHandle handle, uint32_t idx, NDArrayHandle* out);
MX_API int MXNDArrayAt64(NDArrayHandle handle, int64_t idx, NDArrayHandle* out);

/** A view under another shape, which may use Reshape's codes or cover fewer elements. */
MX_API int MXNDArrayReshape(NDArrayHandle handle, int ndim, int* dims, NDArrayHandle* out);
MX_API int MXNDArrayReshape64(NDArrayHandle handle, int ndim, dim_t* dims, bool reverse, NDArrayHandle* out);

/** Writes MXNet's `.params` format, whatever the name. `keys` may be NULL. A failure leaves the old file
 * whole. */
MX_API int MXNDArraySave(const char* fname, uint32_t num_args, NDArrayHandle* args, const char** keys);
/** libmx only. The same, but a name that ends in `.safetensors`, `.npz` or `.npy` selects that format. Fails
 * if it cannot hold the arrays. */
MX_API int MXNDArraySaveByEnding(const char* fname, uint32_t num_args, NDArrayHandle* args,
                                 const char** keys);

/** Reads a `.params` file of any age, safetensors, a `.npy` or a `.npz`. There are no names, or one for each
 * array. */
MX_API int MXNDArrayLoad(const char* fname, uint32_t* out_size, NDArrayHandle** out_arr,
                         uint32_t* out_name_size, const char*** out_names);
MX_API int MXNDArrayLoadFromBuffer(const void* ndarray_buffer, size_t size, uint32_t* out_size,
                                   NDArrayHandle** out_arr, uint32_t* out_name_size, const char*** out_names);

/** One array as bytes, and back. */
MX_API int MXNDArraySaveRawBytes(NDArrayHandle handle, size_t* out_size, const char** out_buf);
MX_API int MXNDArrayLoadFromRawBytes(const void* buf, size_t size, NDArrayHandle* out);

#ifdef __cplusplus
}
#endif
#endif

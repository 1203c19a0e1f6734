/** \file
 * Sharing memory with other libraries through DLPack. Unless a function says so, it neither copies nor waits:
 * call MXNDArrayWaitToRead or MXNDArrayWaitToWrite before the other side touches the values. */
#ifndef MX_C_API_DLPACK_H
#define MX_C_API_DLPACK_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Pointers to DLPack's DLManagedTensor and DLManagedTensorVersioned. */
typedef void* DLManagedTensorHandle;
typedef void* DLManagedTensorVersionedHandle;

/** A tensor that keeps the array's memory alive until its deleter is called. */
MX_API int MXNDArrayToDLPack(NDArrayHandle handle, DLManagedTensorHandle* out_dlpack);

/** libmx only. The same in the form of DLPack 1.0, which can say that the memory is writable. */
MX_API int MXNDArrayToDLPackVersioned(NDArrayHandle handle, DLManagedTensorVersionedHandle* out_dlpack);

/** libmx only. Waits, and gives such a tensor over a copy of the array, with the flag that says so. */
MX_API int MXNDArrayCopyToDLPackVersioned(NDArrayHandle handle, DLManagedTensorVersionedHandle* out_dlpack);

/** An array over a contiguous tensor in the CPU's memory. On success it owns the tensor. Once nothing uses
 * the memory, the next MXNDArrayFree or MXNDArrayWaitAll calls the deleter, on its caller's thread. */
MX_API int MXNDArrayFromDLPack(DLManagedTensorHandle dlpack, NDArrayHandle* out_handle);

/** The same. With `transient_handle` the struct need not outlive the call, and the deleter gets a copy. */
MX_API int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle,
                                 NDArrayHandle* out_handle);

/** libmx only. MXNDArrayFromDLPack for a tensor of DLPack 1.x. Arrays can always be written, so a read-only
 * tensor is copied. */
MX_API int MXNDArrayFromDLPackVersioned(DLManagedTensorVersionedHandle dlpack, NDArrayHandle* out_handle);

/** Calls the deleter of a tensor that nobody took. NULL does nothing. */
MX_API int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle dlpack);

/** libmx only. The destructor for a Python capsule named "dltensor" or "dltensor_versioned": calls the
 * tensor's deleter unless a consumer has renamed the capsule. A destructor written in Python would lose
 * the exception of a consumer that refuses the tensor. Outside Python it does nothing. */
MX_API void MXDLPackDestroyCapsule(void* capsule);

#ifdef __cplusplus
}
#endif
#endif

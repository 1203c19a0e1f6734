/** \file
 * Arrays in memory that several processes map. */
#ifndef MX_C_API_SHARING_H
#define MX_C_API_SHARING_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Waits for the array, and gives this process's id and a file descriptor of its memory, to be sent to
 * another process. The descriptor belongs to the array. If the array is not in the context MX_CPU_SHARED, or
 * is a view that starts within another, it is that of a copy, which lives until this thread's next call. */
MX_API int MXNDArrayGetSharedMemHandle(NDArrayHandle handle, int* shared_pid, int* shared_id);

/** An array over that memory. On success it takes over the descriptor `shared_id`, unless an array of this
 * process owns it. Writes show on both sides, but neither side waits for the other's. */
MX_API int MXNDArrayCreateFromSharedMem(int shared_pid, int shared_id, const uint32_t* shape, uint32_t ndim,
                                        int dtype, NDArrayHandle* out);
MX_API int MXNDArrayCreateFromSharedMemEx(int shared_pid, int shared_id, const int* shape, int ndim,
                                          int dtype, NDArrayHandle* out);

#ifdef __cplusplus
}
#endif
#endif

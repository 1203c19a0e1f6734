/** \file
 * Errors, features, threads, random numbers and memory. */
#ifndef MX_C_API_RUNTIME_H
#define MX_C_API_RUNTIME_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The UTF-8 message of this thread's last failure. Later successes leave it alone. */
MX_API const char* MXGetLastError(void);
MX_API const char* NNGetLastError(void);

/** Replaces that message. */
MX_API void NNAPISetLastError(const char* msg);

/** The version of MXNet whose ABI this is: 10901. */
MX_API int MXGetVersion(int* out);

/** MXNet's list of build features, and which of them hold here. It is never freed. */
MX_API int MXLibInfoFeatures(const struct LibFeature** libFeature, size_t* size);

/** The number of usable GPUs. */
MX_API int MXGetGPUCount(int* out);

/** The C library's environment. `value` is NULL for a variable that is not set. No other thread may use the
 * environment while it is being changed. */
MX_API int MXGetEnv(const char* name, const char** value);
MX_API int MXSetEnv(const char* name, const char* value);

/** How shapes are spelled. 0: a size of 0 is unknown, and so is the rank of (). 1 (this thread) and 2 (all
 * threads): -1 marks both. */
MX_API int MXIsNumpyShape(int* curr);

/** Sets that mode. `prev` gets 0 or 1. */
MX_API int MXSetIsNumpyShape(int is_np_shape, int* prev);

/** Seeds all random operators. A seed gives the same values for any number of threads. */
MX_API int MXRandomSeed(int seed);
MX_API int MXRandomSeedContext(int seed, int dev_type, int dev_id);

/** Sets the number of threads that one kernel may use. */
MX_API int MXSetNumOMPThreads(int thread_num);

/** libmx only. That number. */
MX_API int MXGetNumThreads(int* out);

/** libmx only. The level that kernels use: "baseline", "avx2" or "avx512". It is never freed. */
MX_API int MXGetInstructionSet(const char** name);

/** Waits for all queued work, and reports a failure that no other wait has reported. */
MX_API int MXNDArrayWaitAll(void);
/** The same, for a binding that is about to exit: no Delete callback of custom.h is called afterwards. */
MX_API int MXNotifyShutdown(void);

/** Returns non-zero to go on. To stop, it gives a reason to NNAPISetLastError and returns 0. */
typedef int (*MXInterruptCheck)(void);
/** libmx only. This thread calls `check` every 0.1 s while it waits for arrays, for room in the queue or for
 * a batch, and after each callback of custom.h, so that a binding can act on Ctrl-C. If that stops the wait,
 * the waiting function fails, and queued work goes on. `check` may call the library. NULL removes it. */
MX_API int MXSetInterruptCheck(MXInterruptCheck check);

/** Returns cached memory to the system. */
MX_API int MXStorageEmptyCache(int dev_type, int dev_id);

/** libmx only. Bytes in use now, at most so far, and kept for reuse. */
MX_API int MXStorageGetStatistics(int dev_type, int dev_id, uint64_t* used_bytes, uint64_t* peak_bytes,
                                  uint64_t* cached_bytes);

/** Bounds the steps in one engine task, for the executors and CachedOps that this thread runs. 0 is no bound.
 */
MX_API int MXEngineSetBulkSize(int bulk_size, int* prev_bulk_size);

#ifdef __cplusplus
}
#endif
#endif

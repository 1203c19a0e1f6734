/** \file
 * Work of your own, in order with the operators that use the same arrays. */
#ifndef MX_C_API_ENGINE_H
#define MX_C_API_ENGINE_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Points to two ints: a device type and a device number. */
typedef const void* ContextHandle;
/** A hint, which is not read. */
typedef const void* EngineFnPropertyHandle;
typedef void* EngineVarHandle;

/** `run_ctx` starts with a copy of the context, and is valid during the call. */
typedef void (*EngineSyncFunc)(void* run_ctx, void* param);
/** `on_complete` is a `struct MXEngineCompletion`, which must be copied if it is needed after the call. */
typedef void (*EngineAsyncFunc)(void* run_ctx, void* on_complete, void* param);
typedef void (*EngineFuncParamDeleter)(void* param);

/** libmx only: a name for the layout of MXNet's C++ class `CallbackOnComplete`. To end the task, call
 * `done(engine, task, NULL)` once, from any thread. C++ may pass a `std::exception` as the error. */
struct MXEngineCompletion {
  void (*done)(void* engine, void* task, const void* error);
  void* engine;
  void* task;
};

/** Queues `sync_func`, which may read the first arrays and write the others through MXNDArrayGetData. It runs
 * on any thread, must not wait for those arrays, and is skipped if work that it depends on has failed.
 * Afterwards, or if this call fails, `deleter` gets `func_param`. `deleter`, `prop_handle` and `opr_name` may
 * be NULL. The arrays may be freed at once. */
MX_API int MXEnginePushSyncND(EngineSyncFunc sync_func, void* func_param, EngineFuncParamDeleter deleter,
                              ContextHandle ctx_handle, NDArrayHandle* const_nds_handle, int num_const_nds,
                              NDArrayHandle* mutable_nds_handle, int num_mutable_nds,
                              EngineFnPropertyHandle prop_handle, int priority, const char* opr_name);

/** The same for work that holds the arrays until it reports completion. `wait` changes nothing. */
MX_API int MXEnginePushAsyncND(EngineAsyncFunc async_func, void* func_param, EngineFuncParamDeleter deleter,
                               ContextHandle ctx_handle, NDArrayHandle* const_nds_handle, int num_const_nds,
                               NDArrayHandle* mutable_nds_handle, int num_mutable_nds,
                               EngineFnPropertyHandle prop_handle, int priority, const char* opr_name,
                               bool wait);

/** The same without arrays. Both counts must be 0, since only MXNet's C++ classes hand out variables. */
MX_API int MXEnginePushSync(EngineSyncFunc sync_func, void* func_param, EngineFuncParamDeleter deleter,
                            ContextHandle ctx_handle, EngineVarHandle const_vars_handle, int num_const_vars,
                            EngineVarHandle mutable_vars_handle, int num_mutable_vars,
                            EngineFnPropertyHandle prop_handle, int priority, const char* opr_name);
MX_API int MXEnginePushAsync(EngineAsyncFunc async_func, void* func_param, EngineFuncParamDeleter deleter,
                             ContextHandle ctx_handle, EngineVarHandle const_vars_handle, int num_const_vars,
                             EngineVarHandle mutable_vars_handle, int num_mutable_vars,
                             EngineFnPropertyHandle prop_handle, int priority, const char* opr_name,
                             bool wait);

#ifdef __cplusplus
}
#endif
#endif

/** \file
 * Gradients of eager calls. */
#ifndef MX_C_API_AUTOGRAD_H
#define MX_C_API_AUTOGRAD_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Whether this thread's calls are recorded. */
MX_API int MXAutogradIsRecording(bool* curr);
MX_API int MXAutogradSetIsRecording(int is_recording, int* prev);

/** Whether this thread's calls run in training mode, which Dropout and BatchNorm depend on. */
MX_API int MXAutogradIsTraining(bool* curr);
MX_API int MXAutogradSetIsTraining(int is_training, int* prev);

/** Makes arrays variables, each with an MXGradRequest and an array for its gradient. */
MX_API int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles, uint32_t* reqs_array,
                                   NDArrayHandle* grad_handles);

/** Stores the gradients of the outputs in the variables. Missing head gradients are ones. The recording is
 * freed unless `retain_graph` is set. */
MX_API int MXAutogradComputeGradient(uint32_t num_output, NDArrayHandle* output_handles);
MX_API int MXAutogradBackward(uint32_t num_output, NDArrayHandle* output_handles,
                              NDArrayHandle* ograd_handles, int retain_graph);

/** The same; but with `num_variables` > 0, the gradients of those are returned instead of stored, and
 * `create_graph` makes them differentiable. Each operator is differentiated in the mode that it ran in,
 * whatever `is_train` says. */
MX_API int MXAutogradBackwardEx(uint32_t num_output, NDArrayHandle* output_handles,
                                NDArrayHandle* ograd_handles, uint32_t num_variables,
                                NDArrayHandle* var_handles, int retain_graph, int create_graph, int is_train,
                                NDArrayHandle** grad_handles, int** grad_stypes);

/** The recorded computation of an array. */
MX_API int MXAutogradGetSymbol(NDArrayHandle handle, SymbolHandle* out);

/** A view through which no gradient flows. */
MX_API int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out);

/** The array that holds a variable's gradient, or NULL. */
MX_API int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out);

/** A flag that each backward pass sets on the variables that it reaches. */
MX_API int MXNDArrayGetGradState(NDArrayHandle handle, int* out);
MX_API int MXNDArraySetGradState(NDArrayHandle handle, int state);

/** A symbol as a function, compiled for each kind of input. Any number of threads may call it at once. The
 * flags are MXNet's hints for tuning, and change nothing. */
MX_API int MXCreateCachedOp(SymbolHandle handle, CachedOpHandle* out);
MX_API int MXCreateCachedOpEx(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                              CachedOpHandle* out);
MX_API int MXCreateCachedOpEX(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                              CachedOpHandle* out, bool thread_safe);

/** Calls it, recorded and in training mode as this thread is. Inputs are in the order of
 * NNSymbolListInputNames with option 0; outputs are as for MXImperativeInvoke. */
MX_API int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                            NDArrayHandle** outputs);
MX_API int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                              NDArrayHandle** outputs, const int** out_stypes);

/** Frees it. */
MX_API int MXFreeCachedOp(CachedOpHandle handle);

typedef void (*CachedOpMonitorCallback)(const char* name, const char* op_name, NDArrayHandle array);

/** Makes later calls run operator by operator, and hand each output to `callback` on the calling thread; with
 * `monitor_all`, each input too; in a backward pass, their gradients. NULL ends that. No other thread may be
 * using the CachedOp. */
MX_API int MXCachedOpRegisterOpHook(CachedOpHandle handle, CachedOpMonitorCallback callback,
                                    bool monitor_all);

#ifdef __cplusplus
}
#endif
#endif

/** \file
 * The operator registry, and eager calls. All that the registry returns stays valid for ever. */
#ifndef MX_C_API_OPERATOR_H
#define MX_C_API_OPERATOR_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** All names and aliases, sorted. As bindings expect, these include MXNet's operators that libmx lacks, which
 * can be described but fail, with the reason, when they are called or put in a symbol. */
MX_API int MXListAllOpNames(uint32_t* out_size, const char*** out_array);
MX_API int NNListAllOpNames(nn_uint* out_size, const char*** out_array);

/** libmx only. The same without those. */
MX_API int MXListImplementedOpNames(uint32_t* out_size, const char*** out_array);

/** One handle for each operator. */
MX_API int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array);
MX_API int NNListUniqueOps(nn_uint* out_size, OpHandle** out_array);

/** The operator with this name or alias. */
MX_API int NNGetOpHandle(const char* op_name, OpHandle* op_out);

/** Its main name. */
MX_API int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char** name);

/** Its docs and arguments. Types that start with "NDArray" are inputs; one that ends in "[]" stands for any
 * number, which the attribute `key_var_num_args` counts. `return_type` may be NULL. */
MX_API int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                       const char** description, uint32_t* num_args, const char*** arg_names,
                                       const char*** arg_type_infos, const char*** arg_descriptions,
                                       const char** key_var_num_args, const char** return_type);
MX_API int NNGetOpInfo(OpHandle op, const char** real_name, const char** description, nn_uint* num_doc_args,
                       const char*** arg_names, const char*** arg_type_infos, const char*** arg_descriptions,
                       const char** return_type);

/** Queues an operator. If `*outputs` is NULL, it gets new handles, and `*num_outputs` their number. Otherwise
 * results go into the arrays given, which may be inputs too. Wrong attributes, shapes and dtypes fail here;
 * failures that depend on values are reported by the next wait. */
MX_API int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                              int* num_outputs, NDArrayHandle** outputs, int num_params,
                              const char** param_keys, const char** param_vals);
MX_API int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                                int* num_outputs, NDArrayHandle** outputs, int num_params,
                                const char** param_keys, const char** param_vals, const int** out_stypes);

/** libmx only: an operator whose attributes are parsed once, for bindings whose calls cost by the argument.
 * It is immutable, so threads may share it. */
typedef void* PreparedOpHandle;

/** libmx only. Prepares an operator for calls with `num_inputs` inputs. Wrong attributes fail here. */
MX_API int MXPreparedOpCreate(OpHandle op, int num_inputs, int num_params, const char** param_keys,
                              const char** param_vals, PreparedOpHandle* out);
MX_API int MXPreparedOpFree(PreparedOpHandle handle);

/** libmx only. The number of results that a call gives. */
MX_API int MXPreparedOpNumOutputs(PreparedOpHandle handle, int* out);

/** libmx only. Like MXImperativeInvoke. */
MX_API int MXPreparedOpInvoke(PreparedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                              int* num_outputs, NDArrayHandle** outputs);

/** libmx only. The short form, for one result from one input, with `second` NULL, or from two. `*out` gets
 * a new handle. */
MX_API int MXPreparedOpApply(PreparedOpHandle handle, NDArrayHandle first, NDArrayHandle second,
                             NDArrayHandle* out);

/** libmx only. The same, for bindings in which an output parameter is costly. It returns the new handle
 * instead of a status, or NULL with a message for MXGetLastError. */
MX_API NDArrayHandle MXPreparedOpResult(PreparedOpHandle handle, NDArrayHandle first, NDArrayHandle second);

#ifdef __cplusplus
}
#endif
#endif

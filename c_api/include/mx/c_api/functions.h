/** \file
 * MXNet's two registries of functions. Their names and handles stay valid for ever. */
#ifndef MX_C_API_FUNCTIONS_H
#define MX_C_API_FUNCTIONS_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef const void* FunctionHandle;

/** The four functions from before operators could be called on arrays. */
MX_API int MXListFunctions(uint32_t* out_size, FunctionHandle** out_array);

/** `*out` gets NULL if there is none of this name. */
MX_API int MXGetFunction(const char* name, FunctionHandle* out);

/** Its docs and arguments. `return_type` may be NULL. */
MX_API int MXFuncGetInfo(FunctionHandle fun, const char** name, const char** description, uint32_t* num_args,
                         const char*** arg_names, const char*** arg_type_infos,
                         const char*** arg_descriptions, const char** return_type);

/** How many arrays it reads, numbers it takes and arrays it writes. Bits of `type_mask`: 1, the arrays come
 * before the numbers; 4, the array to write may be from MXNDArrayCreateNone. */
MX_API int MXFuncDescribe(FunctionHandle fun, uint32_t* num_use_vars, uint32_t* num_scalars,
                          uint32_t* num_mutate_vars, int* type_mask);

/** Queues it. The one parameter that is used is the encoded image of `_imdecode`. */
MX_API int MXFuncInvoke(FunctionHandle fun, NDArrayHandle* use_vars, float* scalar_args,
                        NDArrayHandle* mutate_vars);
MX_API int MXFuncInvokeEx(FunctionHandle fun, NDArrayHandle* use_vars, float* scalar_args,
                          NDArrayHandle* mutate_vars, int num_params, char** param_keys, char** param_vals);

typedef void* MXNetFunctionHandle;
typedef void* MXNetObjectHandle;

/** An argument or the result of a packed function. Its type code tells which member counts. */
typedef union MXNetValue {
  int64_t v_int64;   /**< Code 0. */
  double v_float64;  /**< Code 2. */
  void* v_handle;    /**< Code 4 for None, 8 for an MXNetObjectHandle, and 14 for an NDArrayHandle. */
  const char* v_str; /**< Code 11. */
} MXNetValue;

/** The packed functions: `_npi.zeros(shape, dtype, ctx)`, `_npi.tensordot(a, b, axes)`, `_nop()`, and
 * `_Integer(number)` and `_ADT(objects...)`, which make the objects that stand for tuples. */
MX_API int MXNetFuncListGlobalNames(int* out_size, const char*** out_array);

/** `*out` gets NULL if there is none of this name. */
MX_API int MXNetFuncGetGlobal(const char* name, MXNetFunctionHandle* out);

/** The caller frees an array or an object that is returned. */
MX_API int MXNetFuncCall(MXNetFunctionHandle func, MXNetValue* arg_values, int* type_codes, int num_args,
                         MXNetValue* ret_val, int* ret_type_code);
MX_API int MXNetFuncFree(MXNetFunctionHandle func);
MX_API int MXNetObjectFree(MXNetObjectHandle obj);

#ifdef __cplusplus
}
#endif
#endif

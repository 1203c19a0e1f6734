/** \file
 * New symbols from old ones. The old ones stay as they are. */
#ifndef MX_C_API_REWRITING_H
#define MX_C_API_REWRITING_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The operator that gives all of the symbol's outputs, with its attributes, ready for MXSymbolCompose. */
MX_API int MXGenAtomicSymbolFromSymbol(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle);

/** For the backend "MKLDNN", a copy: libmx fuses every graph as it compiles it. "MKLDNN_QUANTIZE" puts
 * layers into the fused operators that MXQuantizeSymbol then quantises as one. There are no others. */
MX_API int MXGenBackendSubgraph(SymbolHandle sym_handle, const char* backend, SymbolHandle* ret_sym_handle);

/** The same. It reads neither the arrays nor the options and types, and adds no arrays. */
MX_API int MXOptimizeForBackend(
    SymbolHandle sym_handle, const char* backend_name, int dev_type, SymbolHandle* ret_sym_handle,
    uint32_t args_len, NDArrayHandle* in_args_handle, uint32_t aux_len, NDArrayHandle* in_aux_handle,
    uint32_t num_options, const char** keys, const char** vals, uint32_t num_input_shapes,
    const char** input_shape_names, const int64_t* input_shape_data, const uint32_t* input_shape_idx,
    uint32_t num_input_dtypes, const char** input_dtype_names, const int* input_dtypes,
    uint32_t num_input_stypes, const char** input_stype_names, const int* input_stypes, bool skip_infer,
    int* new_args_cnt, NDArrayHandle** new_args_handle, char*** new_arg_names_handle, int* new_aux_cnt,
    NDArrayHandle** new_aux_handle, char*** new_aux_names_handle);

/** Inserts casts for mixed precision before the inputs of the listed operators: to `*target_dtype`, to
 * float32, or to the widest of their types. A conditional operator gets float32 if its attribute in
 * `conditional_param_names` has one of its values, those from `ind_ptr[i]` up to `ind_ptr[i + 1]`. Nodes in
 * `excluded_symbols` are passed over. Parameters are tagged with their dtypes, starting from `arg_names` and
 * `arg_type_data`. With `cast_optional_params`, that is the target for parameters that are only cast to it.
 */
MX_API int MXReducePrecisionSymbol(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle, uint32_t num_args,
                                   const int* arg_type_data, uint32_t num_ind_ptr, const int* ind_ptr,
                                   const int* target_dtype, int cast_optional_params,
                                   uint32_t num_target_dtype_op_names, uint32_t num_fp32_op_names,
                                   uint32_t num_widest_dtype_op_names, uint32_t num_conditional_fp32_op_names,
                                   uint32_t num_excluded_symbols, uint32_t num_model_params,
                                   const char** target_dtype_op_names, const char** fp32_op_names,
                                   const char** widest_dtype_op_names, const char** conditional_fp32_op_names,
                                   const char** excluded_symbols, const char** conditional_param_names,
                                   const char** conditional_param_vals, const char** model_param_names,
                                   const char** arg_names);

/** Replaces convolutions and dense layers with quantised operators, except those that are excluded by name or
 * by operator. A parameter NAME in `offline_params` may become the variables NAME_quantize, NAME_quantize_min
 * and NAME_quantize_max. `quantized_dtype` is "int8", or "auto" or "uint8" to use uint8 for values that
 * calibration finds not to be negative. `quantize_granularity` is "tensor-wise" or "channel-wise", and
 * `quantize_mode` is "smart" or "full", which are the same here. `dev_type` and `calib_quantize` are not
 * read. It also gives the names of the values of the old symbol whose ranges the new one can use. */
MX_API int MXQuantizeSymbol(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle, const int* dev_type,
                            uint32_t num_excluded_sym_names, const char** excluded_sym_names,
                            uint32_t num_excluded_op_names, const char** excluded_op_names,
                            uint32_t num_offline, const char** offline_params, const char* quantized_dtype,
                            bool calib_quantize, const char* quantize_mode, const char* quantize_granularity,
                            uint32_t* out_num_calib_names, const char*** out_calib_names);

/** Fixes the ranges of those values in a symbol from MXQuantizeSymbol. Others are measured in each run. */
MX_API int MXSetCalibTableToQuantizedSymbol(SymbolHandle qsym_handle, uint32_t num_layers,
                                            const char** layer_names, const float* low_quantiles,
                                            const float* high_quantiles, SymbolHandle* ret_sym_handle);

#ifdef __cplusplus
}
#endif
#endif

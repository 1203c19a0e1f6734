/** \file
 * Symbols bound to arrays. One executor serves one thread at a time. */
#ifndef MX_C_API_EXECUTOR_H
#define MX_C_API_EXECUTOR_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Sees one value of a forward pass, and must free `array`. */
typedef void (*ExecutorMonitorCallback)(const char* name, NDArrayHandle array, void* user);

/** Binds the caller's arrays, in the order of the symbol's lists. `grad_req_type` holds an MXGradRequest for
 * each argument; a NULL gradient means none. A device map gives the context of the arrays that are allocated
 * for the nodes of each `ctx_group`. `shared_exec` has no effect. */
MX_API int MXExecutorBind(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t len,
                          NDArrayHandle* in_args, NDArrayHandle* arg_grad_store, uint32_t* grad_req_type,
                          uint32_t aux_states_len, NDArrayHandle* aux_states, ExecutorHandle* out);
MX_API int MXExecutorBindX(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_map_keys,
                           const char** map_keys, const int* map_dev_types, const int* map_dev_ids,
                           uint32_t len, NDArrayHandle* in_args, NDArrayHandle* arg_grad_store,
                           uint32_t* grad_req_type, uint32_t aux_states_len, NDArrayHandle* aux_states,
                           ExecutorHandle* out);
MX_API int MXExecutorBindEX(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_map_keys,
                            const char** map_keys, const int* map_dev_types, const int* map_dev_ids,
                            uint32_t len, NDArrayHandle* in_args, NDArrayHandle* arg_grad_store,
                            uint32_t* grad_req_type, uint32_t aux_states_len, NDArrayHandle* aux_states,
                            ExecutorHandle shared_exec, ExecutorHandle* out);

/** Infers all shapes and allocates zeros; dtypes that stay open are float32. Gradient requests are "null",
 * "write" or "add": one for all (length 0, no names), a list (no names) or a map. The arguments in
 * `shared_arg_name_list`, their gradients and the auxiliary states are those of `shared_exec_handle`. Unless
 * `*shared_buffer_len` is -1, other arrays reuse the buffer of their name, and the updated table comes back.
 * Arguments without a gradient get NULL in `arg_grads`. */
MX_API int MXExecutorSimpleBind(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys, const char** g2c_keys,
    const int* g2c_dev_types, const int* g2c_dev_ids, uint32_t provided_grad_req_list_len,
    const char** provided_grad_req_names, const char** provided_grad_req_types,
    uint32_t num_provided_arg_shapes, const char** provided_arg_shape_names,
    const uint32_t* provided_arg_shape_data, const uint32_t* provided_arg_shape_idx,
    uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names, const int* provided_arg_stypes,
    uint32_t num_shared_arg_names, const char** shared_arg_name_list, int* shared_buffer_len,
    const char** shared_buffer_name_list, NDArrayHandle* shared_buffer_handle_list,
    const char*** updated_shared_buffer_name_list, NDArrayHandle** updated_shared_buffer_handle_list,
    uint32_t* num_in_args, NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out);
MX_API int MXExecutorSimpleBindEx(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys, const char** g2c_keys,
    const int* g2c_dev_types, const int* g2c_dev_ids, uint32_t provided_grad_req_list_len,
    const char** provided_grad_req_names, const char** provided_grad_req_types,
    uint32_t num_provided_arg_shapes, const char** provided_arg_shape_names,
    const int* provided_arg_shape_data, const uint32_t* provided_arg_shape_idx,
    uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names, const int* provided_arg_stypes,
    uint32_t num_shared_arg_names, const char** shared_arg_name_list, int* shared_buffer_len,
    const char** shared_buffer_name_list, NDArrayHandle* shared_buffer_handle_list,
    const char*** updated_shared_buffer_name_list, NDArrayHandle** updated_shared_buffer_handle_list,
    uint32_t* num_in_args, NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out);
MX_API int MXExecutorSimpleBindEx64(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys, const char** g2c_keys,
    const int* g2c_dev_types, const int* g2c_dev_ids, uint32_t provided_grad_req_list_len,
    const char** provided_grad_req_names, const char** provided_grad_req_types,
    uint32_t num_provided_arg_shapes, const char** provided_arg_shape_names,
    const int64_t* provided_arg_shape_data, const uint32_t* provided_arg_shape_idx,
    uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names, const int* provided_arg_stypes,
    uint32_t num_shared_arg_names, const char** shared_arg_name_list, int* shared_buffer_len,
    const char** shared_buffer_name_list, NDArrayHandle* shared_buffer_handle_list,
    const char*** updated_shared_buffer_name_list, NDArrayHandle** updated_shared_buffer_handle_list,
    uint32_t* num_in_args, NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out);

/** A new executor for other shapes, whose arrays and outputs share memory with those of `shared_exec` where
 * they fit, and keep its device map. `partial_shaping` lets arrays that are not named change shape;
 * `allow_up_sizing` lets arrays grow. */
MX_API int MXExecutorReshape(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id,
                             uint32_t num_map_keys, const char** map_keys, const int* map_dev_types,
                             const int* map_dev_ids, uint32_t num_provided_arg_shapes,
                             const char** provided_arg_shape_names, const uint32_t* provided_arg_shape_data,
                             const uint32_t* provided_arg_shape_idx, uint32_t* num_in_args,
                             NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
                             NDArrayHandle** aux_states, ExecutorHandle shared_exec, ExecutorHandle* out);
MX_API int MXExecutorReshapeEx(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id,
                               uint32_t num_map_keys, const char** map_keys, const int* map_dev_types,
                               const int* map_dev_ids, uint32_t num_provided_arg_shapes,
                               const char** provided_arg_shape_names, const int* provided_arg_shape_data,
                               const uint32_t* provided_arg_shape_idx, uint32_t* num_in_args,
                               NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
                               NDArrayHandle** aux_states, ExecutorHandle shared_exec, ExecutorHandle* out);

/** The same for a caller that holds the arrays of `handle`, most of which stay as they are. In the three
 * lists, each entry that is not the new executor's array is replaced by a new handle, or by NULL where there
 * is no gradient. The old handle stays the caller's. libmx only. */
MX_API int MXExecutorReshapeKeeping(ExecutorHandle handle, bool partial_shaping, bool allow_up_sizing,
                                    uint32_t num_shapes, const char** names, const uint32_t* shape_starts,
                                    const int64_t* sizes, uint32_t len, NDArrayHandle* in_args,
                                    NDArrayHandle* arg_grads, uint32_t aux_states_len,
                                    NDArrayHandle* aux_states, ExecutorHandle* out);

/** Frees the executor. Its queued work still finishes. */
MX_API int MXExecutorFree(ExecutorHandle handle);

/** The next forward pass of `handle` reuses the memory in which `other` keeps the inner values of its last
 * one. A backward pass of `other` then repeats that pass, or fails if it is random or updates states.
 * libmx only. */
MX_API int MXExecutorTakeScratch(ExecutorHandle handle, ExecutorHandle other);

/** Queues a forward pass. */
MX_API int MXExecutorForward(ExecutorHandle handle, int is_train);

/** Queues the backward pass of the last forward pass, in the mode of that pass. Outputs of loss layers need
 * no head gradient. */
MX_API int MXExecutorBackward(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads);
MX_API int MXExecutorBackwardEx(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads, int is_train);

/** The arrays that every forward pass writes to. */
MX_API int MXExecutorOutputs(ExecutorHandle handle, uint32_t* out_size, NDArrayHandle** out);

/** The graph, the plan and its memory, as text for people. */
MX_API int MXExecutorPrint(ExecutorHandle handle, const char** out_str);

/** The bound symbol. Optimisations change the plan, not the symbol. */
MX_API int MXExecutorGetOptimizedSymbol(ExecutorHandle handle, SymbolHandle* out);

/** Calls `callback` in each forward call with every operator's outputs, and with `monitor_all` its inputs
 * too; in each backward call, with the gradients of those inputs. NULL turns it off. */
MX_API int MXExecutorSetMonitorCallback(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                        void* callback_handle);
MX_API int MXExecutorSetMonitorCallbackEX(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                          void* callback_handle, bool monitor_all);

#ifdef __cplusplus
}
#endif
#endif

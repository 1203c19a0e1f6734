/** \file
 * Graphs of operators. */
#ifndef MX_C_API_SYMBOL_H
#define MX_C_API_SYMBOL_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** An input of a graph. */
MX_API int MXSymbolCreateVariable(const char* name, SymbolHandle* out);
MX_API int NNSymbolCreateVariable(const char* name, SymbolHandle* out);

/** An operator with its attributes, to be given inputs by MXSymbolCompose. */
MX_API int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param, const char** keys,
                                      const char** vals, SymbolHandle* out);
MX_API int NNSymbolCreateAtomicSymbol(OpHandle op, nn_uint num_param, const char** keys, const char** vals,
                                      SymbolHandle* out);

/** Names a new operator and sets its inputs, in order if `keys` is NULL. Missing ones become variables called
 * NAME_INPUT. On a finished graph, it replaces variables. `sym` itself changes. */
MX_API int MXSymbolCompose(SymbolHandle sym, const char* name, uint32_t num_args, const char** keys,
                           SymbolHandle* args);
MX_API int NNSymbolCompose(SymbolHandle sym, const char* name, nn_uint num_args, const char** keys,
                           SymbolHandle* args);

/** The outputs of all the symbols, in order. */
MX_API int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out);
MX_API int NNSymbolCreateGroup(nn_uint num_symbols, SymbolHandle* symbols, SymbolHandle* out);

/** A copy whose attributes can change without touching the original. */
MX_API int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out);
MX_API int NNSymbolCopy(SymbolHandle symbol, SymbolHandle* out);

/** Another handle for the same nodes. */
MX_API int MXShallowCopySymbol(SymbolHandle src, SymbolHandle* out);

/** Frees the handle. */
MX_API int MXSymbolFree(SymbolHandle symbol);
MX_API int NNSymbolFree(SymbolHandle symbol);

/** Reads the JSON of any MXNet version. */
MX_API int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out);
MX_API int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out);

/** Writes the JSON of MXNet 1.9.1. */
MX_API int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname);
MX_API int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json);

/** A copy without amp_cast and amp_multicast. */
MX_API int MXSymbolRemoveAmpCast(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle);

/** The graph as text for people. */
MX_API int MXSymbolPrint(SymbolHandle symbol, const char** out_str);
MX_API int NNSymbolPrint(SymbolHandle symbol, const char** out_str);

/** The name or an attribute of the output node. `success` is 0 if there is none. */
MX_API int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success);
MX_API int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success);
MX_API int NNSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success);

/** Sets attributes of the output node. */
MX_API int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value);
MX_API int NNSymbolSetAttrs(SymbolHandle symbol, nn_uint num_param, const char** keys, const char** values);

/** Keys and values in turn; `out_size` counts pairs. Of all nodes, with keys "NODE$KEY", or, if shallow or
 * `recursive_option` is 1, of the output node. */
MX_API int MXSymbolListAttr(SymbolHandle symbol, uint32_t* out_size, const char*** out);
MX_API int MXSymbolListAttrShallow(SymbolHandle symbol, uint32_t* out_size, const char*** out);
MX_API int NNSymbolListAttrs(SymbolHandle symbol, int recursive_option, nn_uint* out_size, const char*** out);

/** The names of the variables, in depth-first order. Auxiliary states are those that operators mutate. */
MX_API int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array);
MX_API int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array);

/** The variables: all (`option` 0), the arguments (1) or the auxiliary states (2). */
MX_API int NNSymbolListInputNames(SymbolHandle symbol, int option, nn_uint* out_size,
                                  const char*** out_str_array);
MX_API int NNSymbolListInputVariables(SymbolHandle symbol, int option, nn_uint* out_size,
                                      SymbolHandle** out_sym_array);
MX_API int MXSymbolGetInputSymbols(SymbolHandle sym, SymbolHandle** inputs, int* input_size);

/** The names of the outputs. */
MX_API int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array);
MX_API int NNSymbolListOutputNames(SymbolHandle symbol, nn_uint* out_size, const char*** out_str_array);

/** The number of outputs. */
MX_API int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count);
MX_API int NNSymbolGetNumOutputs(SymbolHandle symbol, nn_uint* output_count);

/** One output. */
MX_API int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out);
MX_API int NNSymbolGetOutput(SymbolHandle symbol, nn_uint index, SymbolHandle* out);

/** The outputs of all nodes. */
MX_API int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out);
MX_API int NNSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out);

/** The inputs of the output nodes. */
MX_API int MXSymbolGetChildren(SymbolHandle symbol, SymbolHandle* out);
MX_API int NNSymbolGetChildren(SymbolHandle symbol, SymbolHandle* out);

/** Infers the shapes of arguments, outputs and auxiliary states. Shape `i` of those given is `arg_shape_data`
 * from `arg_ind_ptr[i]` up to `arg_ind_ptr[i + 1]`; it belongs to `keys[i]`, or to argument `i` if `keys` is
 * NULL. Too little information sets `complete` to 0; a contradiction fails. */
MX_API int MXSymbolInferShape(SymbolHandle sym, uint32_t num_args, const char** keys,
                              const uint32_t* arg_ind_ptr, const uint32_t* arg_shape_data,
                              uint32_t* in_shape_size, const uint32_t** in_shape_ndim,
                              const uint32_t*** in_shape_data, uint32_t* out_shape_size,
                              const uint32_t** out_shape_ndim, const uint32_t*** out_shape_data,
                              uint32_t* aux_shape_size, const uint32_t** aux_shape_ndim,
                              const uint32_t*** aux_shape_data, int* complete);
MX_API int MXSymbolInferShapeEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                                const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                                uint32_t* in_shape_size, const int** in_shape_ndim,
                                const int*** in_shape_data, uint32_t* out_shape_size,
                                const int** out_shape_ndim, const int*** out_shape_data,
                                uint32_t* aux_shape_size, const int** aux_shape_ndim,
                                const int*** aux_shape_data, int* complete);
MX_API int MXSymbolInferShapeEx64(SymbolHandle sym, uint32_t num_args, const char** keys,
                                  const int64_t* arg_ind_ptr, const int64_t* arg_shape_data,
                                  size_t* in_shape_size, const int** in_shape_ndim,
                                  const int64_t*** in_shape_data, size_t* out_shape_size,
                                  const int** out_shape_ndim, const int64_t*** out_shape_data,
                                  size_t* aux_shape_size, const int** aux_shape_ndim,
                                  const int64_t*** aux_shape_data, int* complete);

/** The same, but `complete` is always 1. */
MX_API int MXSymbolInferShapePartial(SymbolHandle sym, uint32_t num_args, const char** keys,
                                     const uint32_t* arg_ind_ptr, const uint32_t* arg_shape_data,
                                     uint32_t* in_shape_size, const uint32_t** in_shape_ndim,
                                     const uint32_t*** in_shape_data, uint32_t* out_shape_size,
                                     const uint32_t** out_shape_ndim, const uint32_t*** out_shape_data,
                                     uint32_t* aux_shape_size, const uint32_t** aux_shape_ndim,
                                     const uint32_t*** aux_shape_data, int* complete);
MX_API int MXSymbolInferShapePartialEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                                       const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                                       uint32_t* in_shape_size, const int** in_shape_ndim,
                                       const int*** in_shape_data, uint32_t* out_shape_size,
                                       const int** out_shape_ndim, const int*** out_shape_data,
                                       uint32_t* aux_shape_size, const int** aux_shape_ndim,
                                       const int*** aux_shape_data, int* complete);
MX_API int MXSymbolInferShapePartialEx64(SymbolHandle sym, uint32_t num_args, const char** keys,
                                         const int64_t* arg_ind_ptr, const int64_t* arg_shape_data,
                                         size_t* in_shape_size, const int** in_shape_ndim,
                                         const int64_t*** in_shape_data, size_t* out_shape_size,
                                         const int** out_shape_ndim, const int64_t*** out_shape_data,
                                         size_t* aux_shape_size, const int** aux_shape_ndim,
                                         const int64_t*** aux_shape_data, int* complete);

/** The same for dtypes; -1 is unknown. */
MX_API int MXSymbolInferType(SymbolHandle sym, uint32_t num_args, const char** keys, const int* arg_type_data,
                             uint32_t* in_type_size, const int** in_type_data, uint32_t* out_type_size,
                             const int** out_type_data, uint32_t* aux_type_size, const int** aux_type_data,
                             int* complete);
MX_API int MXSymbolInferTypePartial(SymbolHandle sym, uint32_t num_args, const char** keys,
                                    const int* arg_type_data, uint32_t* in_type_size,
                                    const int** in_type_data, uint32_t* out_type_size,
                                    const int** out_type_data, uint32_t* aux_type_size,
                                    const int** aux_type_data, int* complete);

/** For the body of a loop or branch, whose nodes carry the attribute `__subgraph_name__`: replaces the
 * results of other nodes with variables of their names, and returns those results. */
MX_API int MXSymbolCutSubgraph(SymbolHandle sym, SymbolHandle** inputs, int* input_size);

/** libmx only. Describes the symbol in `json` layer by layer, even if it has operators that libmx lacks. Some
 * variables' shapes are given as to MXSymbolInferShapeEx64, by name. The arrays of a checkpoint, named
 * without "arg:" or "aux:", settle what those leave open. The result is a JSON object, with null for what is
 * unknown:
 *
 * - "nodes": in order of computation, each with "name", "role" and "outputs" ("name", "shape", "dtype").
 * - A variable's role is "input", "label", "state", "parameter" or "auxiliary". It has "takes_any_dtype".
 * - The role "layer" has "operator", "is_missing", "attributes", "inputs", "parameters" and "multiply_adds",
 *   and its outputs have "is_hidden". A shared parameter counts for its first layer. The role "constant", of
 *   the small values in a graph from ONNX, has the same.
 * - "outputs": like a layer's inputs, pairs of a node's number and that of its output.
 * - "missing_operators": each with "operator", "reason" and the number of "layers".
 * - "problem": the first contradiction between the graph, the shapes and the checkpoint.
 * - "mxnet_version": that which wrote the graph. */
MX_API int MXSymbolSummarize(const char* json, uint32_t num_args, const char** keys,
                             const uint32_t* arg_ind_ptr, const int64_t* arg_shape_data, uint32_t num_saved,
                             const char** saved_names, NDArrayHandle* saved_arrays, const char** out_json);

#ifdef __cplusplus
}
#endif
#endif

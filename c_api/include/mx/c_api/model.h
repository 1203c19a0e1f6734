/** \file
 * libmx only. A model is a graph with its weights. It runs inference on inputs of any shapes, and any number
 * of threads may call it at once. */
#ifndef MX_C_API_MODEL_H
#define MX_C_API_MODEL_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* ModelHandle;

/** Loads the last epoch of the model at `path`: a prefix, a symbol file, a parameter file, their folder, or a
 * .onnx file. Names in the parameter file may lack "arg:" and "aux:". A weight that it lacks is an error. */
MX_API int MXModelLoad(const char* path, ModelHandle* out);

/** The same, with the parameters of `epoch` unless that is -1, or those in `params_file` unless that is NULL.
 * The variables in `input_names` become its first inputs, whatever they seem to be. With `layer_names`, it
 * gives the outputs of those layers, and needs only what they depend on. */
MX_API int MXModelLoadEx(const char* path, int64_t epoch, const char* params_file, uint32_t num_inputs,
                         const char** input_names, uint32_t num_layers, const char** layer_names,
                         ModelHandle* out);

/** The same from a symbol and arrays in memory, which it shares. */
MX_API int MXModelCreate(SymbolHandle symbol, uint32_t num_params, const char** param_names,
                         NDArrayHandle* params, uint32_t num_inputs, const char** input_names,
                         uint32_t num_layers, const char** layer_names, ModelHandle* out);

/** Frees the model. */
MX_API int MXModelFree(ModelHandle handle);

/** Queues a pass, and gives a new array for each output. `input_names` may be NULL, and so may any of its
 * entries: array `i` is then input `i` of MXModelListInputs, after which come the states. Arrays are
 * converted to the dtypes that the model takes; an integer that would change is an error. The thread's
 * autograd flags have no effect. */
MX_API int MXModelRun(ModelHandle handle, uint32_t num_inputs, const char** input_names,
                      NDArrayHandle* inputs, uint32_t* num_outputs, NDArrayHandle** outputs);

/** The inputs that it needs. With `optional`, the recurrent states and then the labels instead. One that
 * is left out is as it was saved, or else zeros. */
MX_API int MXModelListInputs(ModelHandle handle, bool optional, uint32_t* out_size, const char*** out_names);

/** The names of the outputs. */
MX_API int MXModelListOutputs(ModelHandle handle, uint32_t* out_size, const char*** out_names);

/** A copy of its symbol. */
MX_API int MXModelGetSymbol(ModelHandle handle, SymbolHandle* out);

/** The saved arrays that it uses, shared with the caller. Their names start with "arg:" or "aux:". */
MX_API int MXModelGetParams(ModelHandle handle, uint32_t* out_size, const char*** out_names,
                            NDArrayHandle** out_arrays);

/** Writes the two files that MXModelLoad will then read from `path`, or neither. A new prefix gives
 * PREFIX-symbol.json and PREFIX-0000.params, and a folder without a model gets the prefix "model". A prefix
 * with one epoch has it replaced, and one with several gets the next. */
MX_API int MXModelSave(ModelHandle handle, const char* path);

/** The same, or for a `path` that ends in ".onnx", an ONNX file. That needs the shapes of the inputs, unless
 * the model came from one. Shape `i` is `sizes[shape_starts[i]]` up to `sizes[shape_starts[i + 1]]`, where -1
 * is a dynamic axis. A recurrent state is an input of the file only if it is given a shape. */
MX_API int MXModelSaveEx(ModelHandle handle, const char* path, uint32_t num_shapes, const char** input_names,
                         const uint32_t* shape_starts, const int64_t* sizes);

/** Is told how many of the steps of a stage are done. It returns 0 to make the call fail. */
typedef int (*MXProgressCallback)(const char* stage, int64_t done, int64_t total, void* user);

/** Gives a new model whose convolutions, dense layers and embeddings work on 8-bit integers.
 *
 * `inputs` has `num_inputs` arrays for each of the `num_batches`; `input_names` is as for MXModelRun. Every
 * fourth batch is kept for measuring the error, and the rest calibrate the activations. A lone batch holds
 * examples along its first axis. Without any, or with the option "dynamic", convolutions stay in float32, and
 * each call finds the ranges for the dense layers. The layers in `excluded` stay in float32, and so do the
 * most harmful, until the error is at most the option "max_error". `progress` may be NULL.
 *
 * The report is a JSON object: "dynamic", "bytes_before", "bytes_after", the list "int8_layers", a reason for
 * each of "float32_layers", "calibration_batches", "test_batches", and "errors" by the names of outputs. */
MX_API int MXModelQuantize(ModelHandle handle, uint32_t num_batches, uint32_t num_inputs,
                           const char** input_names, NDArrayHandle* inputs, uint32_t num_excluded,
                           const char** excluded, uint32_t num_options, const char** keys,
                           const char** values, MXProgressCallback progress, void* user,
                           const char** out_report, ModelHandle* out);

/** An ONNX file as the JSON of a symbol and its parameters, even if libmx lacks some of its operators. That
 * is for MXSymbolSummarize, which lists them. */
MX_API int MXModelReadONNX(const char* fname, const char** out_json, uint32_t* out_size,
                           const char*** out_names, NDArrayHandle** out_arrays);

/** The files that MXModelLoadEx would read, of which one may be "". An ONNX file counts as the symbol. Unless
 * it is "", `out_guessed` is the one that was taken only because nothing else lies in its folder. */
MX_API int MXModelLocate(const char* path, int64_t epoch, const char* params_file, const char** out_symbol,
                         const char** out_params, const char** out_guessed);

/** The files that MXModelSave would write. For an ONNX file, `out_params` is "". */
MX_API int MXModelLocateForSaving(const char* path, const char** out_symbol, const char** out_params);

/** Reads a parameter file as MXModelLoad does. The names come without "arg:" or "aux:", for which a kind is 1
 * or 2; it is 0 if the file had neither. */
MX_API int MXModelLoadParams(const char* fname, uint32_t* out_size, const char*** out_names,
                             NDArrayHandle** out_arrays, const int** out_kinds);

#ifdef __cplusplus
}
#endif
#endif

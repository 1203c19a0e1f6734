/** \file
 * Inference with no other part of the API. One predictor serves one thread at a time, and one set of
 * shapes; a model (model.h) serves any. */
#ifndef MX_C_API_PREDICT_H
#define MX_C_API_PREDICT_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Sees one value of a forward pass, and must free `array`. */
typedef void (*PredMonitorCallback)(const char* name, NDArrayHandle array, void* user);

/** Loads a model from its JSON and the bytes of its `.params` file. Input `i` has the shape in
 * `input_shape_data` from `input_shape_indptr[i]` up to `input_shape_indptr[i + 1]`. Names in the file may
 * lack "arg:" and "aux:". A weight that the file lacks is an error; labels and recurrent states are
 * zeros. Inputs and outputs are passed as float32, whatever the model computes in. */
MX_API int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                        int dev_id, uint32_t num_input_nodes, const char** input_keys,
                        const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                        PredictorHandle* out);

/** The same, with an MXDType for some inputs, in which those are then passed. If any is not float32, outputs
 * are passed in their own dtypes too; see MXPredGetOutputType. */
MX_API int MXPredCreateEx(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                          int dev_id, uint32_t num_input_nodes, const char** input_keys,
                          const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                          uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names,
                          const int* provided_arg_dtypes, PredictorHandle* out);

/** The same, giving the outputs of the layers named. */
MX_API int MXPredCreatePartialOut(const char* symbol_json_str, const void* param_bytes, int param_size,
                                  int dev_type, int dev_id, uint32_t num_input_nodes, const char** input_keys,
                                  const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                                  uint32_t num_output_nodes, const char** output_keys, PredictorHandle* out);

/** `num_threads` predictors that share their weights; `out` has room for them. */
MX_API int MXPredCreateMultiThread(const char* symbol_json_str, const void* param_bytes, int param_size,
                                   int dev_type, int dev_id, uint32_t num_input_nodes,
                                   const char** input_keys, const uint32_t* input_shape_indptr,
                                   const uint32_t* input_shape_data, int num_threads, PredictorHandle* out);

/** A new predictor with the same weights, for other shapes. The old one stays usable. */
MX_API int MXPredReshape(uint32_t num_input_nodes, const char** input_keys,
                         const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                         PredictorHandle handle, PredictorHandle* out);

/** Frees the predictor. */
MX_API int MXPredFree(PredictorHandle handle);

/** Copies an input in. `size` counts elements. A value that an input of integers cannot hold is an error. */
MX_API int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size);

/** Queues a forward pass. */
MX_API int MXPredForward(PredictorHandle handle);

/** Queues one step of it. Count `step` up from 0 until `step_left` is 0. */
MX_API int MXPredPartialForward(PredictorHandle handle, int step, int* step_left);

/** The shape of an output. */
MX_API int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                                uint32_t* shape_ndim);

/** Writes the MXDType in which MXPredGetOutput gives an output to `out_dtype[out_index]`, as MXNet does. */
MX_API int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int* out_dtype);

/** Waits, then copies an output out. `size` counts elements. An integer that float32 would round is an error.
 */
MX_API int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size);

/** As MXExecutorSetMonitorCallbackEX. */
MX_API int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                                    void* callback_handle, bool monitor_all);

/** Reads the bytes of an array file, such as a mean image, as float32. */
MX_API int MXNDListCreate(const char* nd_file_bytes, int nd_file_size, NDListHandle* out,
                          uint32_t* out_length);

/** One array of the list. The pointers last as long as the list. */
MX_API int MXNDListGet(NDListHandle handle, uint32_t index, const char** out_key, const float** out_data,
                       const uint32_t** out_shape, uint32_t* out_ndim);

/** Frees the list. */
MX_API int MXNDListFree(NDListHandle handle);

#ifdef __cplusplus
}
#endif
#endif

#include "monitor.h"
#include "mx/formats/symbol_json.h"
#include "mx/model/predictor.h"
#include "mx/ndarray/invoke.h"
#include "mx/ndarray/sparse.h"
#include "shapes.h"

namespace mx {

struct PredictorState {
  Predictor predictor;
  /// By output. Callers ask for the shapes of several outputs and predictors before they use them.
  std::map<uint32_t, std::vector<uint32_t>> reported_shapes;
};

/// The content of an array file as float32, in memory that lasts as long as the handle.
struct FloatArrayList {
  struct Item {
    std::string name;
    std::vector<uint32_t> shape;
    std::vector<float> values;
  };
  std::vector<Item> items;
};

}  // namespace mx

using namespace mx;

namespace {

Predictor& predictor_of(PredictorHandle handle) { return unwrap<PredictorState>(handle, "handle").predictor; }

Executor& ready_executor(PredictorHandle handle) {
  predictor_of(handle).check_inputs_are_set();
  return predictor_of(handle).executor();
}

void give_predictor(Predictor predictor, PredictorHandle* out) {
  give(PredictorState{std::move(predictor), {}}, out);
}

ArrayList parse_arrays(const void* bytes, int size, const char* name) {
  const std::span<const char> data = read_list(static_cast<const char*>(bytes), size, name);
  if (data.empty()) return {};
  ArrayList list =
      at_place([&] { return name; }, [&] { return parse_array_list({data.data(), data.size()}); });
  // This interface knows only dense arrays.
  for (NDArray& array : list.arrays) array = to_storage(array, StorageType::dense);
  return list;
}

/// The arguments that all the ways to make a predictor share.
struct ModelSpec {
  const char* symbol_json;
  const void* param_bytes;
  int param_size;
  int dev_type;
  int dev_id;
  uint32_t input_count;
  const char** input_keys;
  const uint32_t* shape_starts;
  const uint32_t* shape_sizes;

  Predictor make(std::map<std::string, DType> dtypes = {}, std::span<const std::string> layers = {}) const {
    const Symbol symbol = symbol_from_json(read_text(symbol_json, "symbol_json_str"));
    return {select_layers(symbol, layers),
            Checkpoint(parse_arrays(param_bytes, param_size, "param_bytes")).arrays,
            Context::from_codes(dev_type, dev_id),
            read_named_shapes(input_count, input_keys, shape_starts, shape_sizes), std::move(dtypes)};
  }
};

}  // namespace

int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                 int dev_id, uint32_t num_input_nodes, const char** input_keys,
                 const uint32_t* input_shape_indptr, const uint32_t* input_shape_data, PredictorHandle* out) {
  return MXPredCreatePartialOut(symbol_json_str, param_bytes, param_size, dev_type, dev_id, num_input_nodes,
                                input_keys, input_shape_indptr, input_shape_data, 0, nullptr, out);
}

int MXPredCreateEx(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                   int dev_id, uint32_t num_input_nodes, const char** input_keys,
                   const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                   uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names,
                   const int* provided_arg_dtypes, PredictorHandle* out) {
  return guard([&] {
    const ModelSpec model{symbol_json_str, param_bytes, param_size,         dev_type,        dev_id,
                          num_input_nodes, input_keys,  input_shape_indptr, input_shape_data};
    give_predictor(
        model.make(read_named_dtypes(num_provided_arg_dtypes, provided_arg_dtype_names, provided_arg_dtypes)),
        out);
  });
}

int MXPredCreatePartialOut(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                           int dev_id, uint32_t num_input_nodes, const char** input_keys,
                           const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                           uint32_t num_output_nodes, const char** output_keys, PredictorHandle* out) {
  return guard([&] {
    const ModelSpec model{symbol_json_str, param_bytes, param_size,         dev_type,        dev_id,
                          num_input_nodes, input_keys,  input_shape_indptr, input_shape_data};
    give_predictor(model.make({}, read_texts(output_keys, num_output_nodes, "output_keys")), out);
  });
}

int MXPredCreateMultiThread(const char* symbol_json_str, const void* param_bytes, int param_size,
                            int dev_type, int dev_id, uint32_t num_input_nodes, const char** input_keys,
                            const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                            int num_threads, PredictorHandle* out) {
  return guard([&] {
    const ModelSpec model{symbol_json_str, param_bytes, param_size,         dev_type,        dev_id,
                          num_input_nodes, input_keys,  input_shape_indptr, input_shape_data};
    const std::span<PredictorHandle> handles = read_list(out, num_threads, "out");
    require(num_threads > 0, "num_threads must be at least 1");
    std::vector<Predictor> predictors;
    predictors.push_back(model.make());
    while (predictors.size() < handles.size()) predictors.push_back(predictors[0].reshaped({}));
    NewHandles made;
    for (size_t index = 0; index < handles.size(); ++index)
      handles[index] = made.make<PredictorState>(PredictorState{std::move(predictors[index]), {}});
    made.release();
  });
}

int MXPredReshape(uint32_t num_input_nodes, const char** input_keys, const uint32_t* input_shape_indptr,
                  const uint32_t* input_shape_data, PredictorHandle handle, PredictorHandle* out) {
  return guard([&] {
    give_predictor(predictor_of(handle).reshaped(
                       read_named_shapes(num_input_nodes, input_keys, input_shape_indptr, input_shape_data)),
                   out);
  });
}

int MXPredFree(PredictorHandle handle) { return free_handle<PredictorState>(handle); }

int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size) {
  return guard([&] {
    predictor_of(handle).set_input(read_text(key, "key"), read_list(data, size, "data").data(), size);
  });
}

int MXPredForward(PredictorHandle handle) {
  return guard([&] { ready_executor(handle).forward(false); });
}

int MXPredPartialForward(PredictorHandle handle, int step, int* step_left) {
  return guard([&] {
    require(step >= 0, "step must not be negative");
    int& left = deref(step_left, "step_left");
    left = static_cast<int>(ready_executor(handle).forward_step(step));
  });
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                         uint32_t* shape_ndim) {
  return guard([&] {
    auto& [predictor, storage] = unwrap<PredictorState>(handle, "handle");
    const Shape& shape = predictor.output(index).shape();
    deref(shape_data, "shape_data") = give_dims(shape, storage[index]);
    deref(shape_ndim, "shape_ndim") = shape.rank();
  });
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int* out_dtype) {
  return guard([&] {
    const DType dtype = predictor_of(handle).output_dtype(out_index);
    (&deref(out_dtype, "out_dtype"))[out_index] = static_cast<int>(dtype);
  });
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  return guard([&] { predictor_of(handle).copy_output(index, read_list(data, size, "data").data(), size); });
}

int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback, void* callback_handle,
                             bool monitor_all) {
  return guard([&] {
    predictor_of(handle).executor().set_monitor(monitor_for(callback, callback_handle), monitor_all);
  });
}

int MXNDListCreate(const char* nd_file_bytes, int nd_file_size, NDListHandle* out, uint32_t* out_length) {
  return guard([&] {
    const ArrayList saved =
        parse_arrays(&deref(nd_file_bytes, "nd_file_bytes"), nd_file_size, "nd_file_bytes");
    FloatArrayList list;
    for (size_t index = 0; index < saved.arrays.size(); ++index) {
      FloatArrayList::Item& item = list.items.emplace_back();
      if (!saved.names.empty()) item.name = saved.names[index];
      const NDArray& array = saved.arrays[index];
      if (array.is_none()) continue;
      give_dims(array.shape(), item.shape);
      item.values.resize(array.shape().elements());
      invoke("Cast", {&array, 1}, {{"dtype", DType::float32}})
          .copy_to_host(item.values.data(), item.values.size());
    }
    deref(out_length, "out_length") = list.items.size();
    give(std::move(list), out);
  });
}

int MXNDListGet(NDListHandle handle, uint32_t index, const char** out_key, const float** out_data,
                const uint32_t** out_shape, uint32_t* out_ndim) {
  return guard([&] {
    const std::vector<FloatArrayList::Item>& items = unwrap<FloatArrayList>(handle, "handle").items;
    require(index < items.size(), "index ", index, " is out of range: the list has ", items.size(),
            " arrays");
    deref(out_key, "out_key") = items[index].name.c_str();
    deref(out_data, "out_data") = items[index].values.data();
    deref(out_shape, "out_shape") = items[index].shape.data();
    deref(out_ndim, "out_ndim") = items[index].shape.size();
  });
}

int MXNDListFree(NDListHandle handle) { return free_handle<FloatArrayList>(handle); }

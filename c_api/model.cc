#include "mx/model/model.h"

#include "custom/callback_list.h"
#include "handles.h"
#include "mx/formats/onnx.h"
#include "mx/formats/symbol_json.h"
#include "mx/model/quantize.h"
#include "shapes.h"

using namespace mx;

namespace {

const Model& model_of(ModelHandle handle) { return unwrap<Model>(handle, "handle"); }

ModelFiles read_model_files(const char* path, int64_t epoch, const char* params_file) {
  require(epoch >= -1, "epoch is ", epoch, ", but must be -1 for the last, or at least 0");
  return locate_model(read_text(path, "path"), epoch == -1 ? std::nullopt : std::optional(epoch),
                      params_file == nullptr ? "" : params_file);
}

NamedArrays by_name(const Model& model, const char** names, std::span<const NDArray> arrays) {
  NamedArrays named;
  for (size_t index = 0; index < arrays.size(); ++index) {
    const bool has_name = names != nullptr && names[index] != nullptr;
    const std::string name = has_name ? names[index] : model.input_at(index);
    require(named.emplace(name, arrays[index]).second, "the input ", name, " is given twice");
  }
  return named;
}

struct ReturnedArrays {
  void give(const ArrayList& list, uint32_t* out_size, const char*** out_names, NDArrayHandle** out_arrays) {
    NDArrayHandle*& arrays = deref(out_arrays, "out_arrays");
    names.give(list.names, out_size, out_names);
    arrays = give_arrays(list.arrays, handles);
  }

  ReturnedTexts names;
  std::vector<NDArrayHandle> handles;
};

}  // namespace

int MXModelLoad(const char* path, ModelHandle* out) {
  return MXModelLoadEx(path, -1, nullptr, 0, nullptr, 0, nullptr, out);
}

int MXModelLoadEx(const char* path, int64_t epoch, const char* params_file, uint32_t num_inputs,
                  const char** input_names, uint32_t num_layers, const char** layer_names, ModelHandle* out) {
  return guard([&] {
    give(Model::load(read_model_files(path, epoch, params_file),
                     read_texts(input_names, num_inputs, "input_names"),
                     read_texts(layer_names, num_layers, "layer_names")),
         out);
  });
}

int MXModelCreate(SymbolHandle symbol, uint32_t num_params, const char** param_names, NDArrayHandle* params,
                  uint32_t num_inputs, const char** input_names, uint32_t num_layers,
                  const char** layer_names, ModelHandle* out) {
  return guard([&] {
    const Checkpoint saved(ArrayList{unwrap_arrays(params, num_params, "params"),
                                     read_texts(param_names, num_params, "param_names")});
    give(Model(select_layers(unwrap<Symbol>(symbol, "symbol"),
                             read_texts(layer_names, num_layers, "layer_names")),
               saved.arrays, read_texts(input_names, num_inputs, "input_names")),
         out);
  });
}

int MXModelFree(ModelHandle handle) { return free_handle<Model>(handle); }

int MXModelRun(ModelHandle handle, uint32_t num_inputs, const char** input_names, NDArrayHandle* inputs,
               uint32_t* num_outputs, NDArrayHandle** outputs) {
  return guard([&] {
    const Model& model = model_of(handle);
    uint32_t& count = deref(num_outputs, "num_outputs");
    NDArrayHandle*& handles = deref(outputs, "outputs");
    const Arrays results =
        model.run(by_name(model, input_names, unwrap_arrays(inputs, num_inputs, "inputs")));
    handles = give_arrays(results, per_thread([] { return std::vector<NDArrayHandle>(); }));
    count = results.size();
  });
}

int MXModelListInputs(ModelHandle handle, bool optional, uint32_t* out_size, const char*** out_names) {
  return guard([&] {
    auto& names = per_thread([] { return ReturnedTexts(); });
    names.give(optional ? model_of(handle).optional_inputs() : model_of(handle).inputs(), out_size,
               out_names);
  });
}

int MXModelListOutputs(ModelHandle handle, uint32_t* out_size, const char*** out_names) {
  return guard([&] {
    auto& names = per_thread([] { return ReturnedTexts(); });
    names.give(model_of(handle).symbol().output_names(), out_size, out_names);
  });
}

int MXModelGetSymbol(ModelHandle handle, SymbolHandle* out) {
  return guard([&] { give(model_of(handle).symbol().deep_copy(), out); });
}

int MXModelGetParams(ModelHandle handle, uint32_t* out_size, const char*** out_names,
                     NDArrayHandle** out_arrays) {
  return guard([&] {
    auto& returned = per_thread([] { return ReturnedArrays(); });
    returned.give(model_of(handle).parameters(), out_size, out_names, out_arrays);
  });
}

int MXModelSave(ModelHandle handle, const char* path) {
  return guard([&] { model_of(handle).save(read_text(path, "path")); });
}

int MXModelSaveEx(ModelHandle handle, const char* path, uint32_t num_shapes, const char** input_names,
                  const uint32_t* shape_starts, const int64_t* sizes) {
  return guard([&] {
    model_of(handle).save(read_text(path, "path"),
                          read_named_shapes(num_shapes, input_names, shape_starts, sizes));
  });
}

int MXModelQuantize(ModelHandle handle, uint32_t num_batches, uint32_t num_inputs, const char** input_names,
                    NDArrayHandle* inputs, uint32_t num_excluded, const char** excluded, uint32_t num_options,
                    const char** keys, const char** values, MXProgressCallback progress, void* user,
                    const char** out_report, ModelHandle* out) {
  return guard([&] {
    const Model& model = model_of(handle);
    const std::vector<NDArray> arrays = unwrap_arrays(inputs, int64_t{num_batches} * num_inputs, "inputs");
    std::vector<NamedArrays> batches;
    for (size_t batch = 0; batch < num_batches; ++batch)
      batches.push_back(
          by_name(model, input_names, std::span(arrays).subspan(batch * num_inputs, num_inputs)));
    QuantizeOptions options{.excluded = read_texts(excluded, num_excluded, "excluded")};
    Fields fields;
    options.fields(fields);
    fields.parse(read_attributes(keys, values, num_options));
    options.progress = [&](const char* stage, int64_t done, int64_t total) {
      if (progress != nullptr) call_host("progress", [&] { return progress(stage, done, total, user); });
    };
    QuantizedModel result = quantize_model(model, std::move(batches), options);
    give_text(out_report, "out_report", [&] { return result.report; });
    give(std::move(result.model), out);
  });
}

int MXModelReadONNX(const char* fname, const char** out_json, uint32_t* out_size, const char*** out_names,
                    NDArrayHandle** out_arrays) {
  return guard([&] {
    StandIns stand_ins;
    const OnnxModel model = salvage_onnx(read_text(fname, "fname"), stand_ins);
    give_text(out_json, "out_json", [&] { return symbol_to_json(model.symbol); });
    per_thread([] { return ReturnedArrays(); }).give(model.parameters, out_size, out_names, out_arrays);
  });
}

int MXModelLocate(const char* path, int64_t epoch, const char* params_file, const char** out_symbol,
                  const char** out_params, const char** out_guessed) {
  return guard([&] {
    auto& files = per_thread([] { return ModelFiles(); });
    files = read_model_files(path, epoch, params_file);
    deref(out_symbol, "out_symbol") = files.symbol.c_str();
    deref(out_params, "out_params") = files.params.c_str();
    deref(out_guessed, "out_guessed") = files.guessed.c_str();
  });
}

int MXModelLocateForSaving(const char* path, const char** out_symbol, const char** out_params) {
  return guard([&] {
    auto& files = per_thread([] { return ModelFiles(); });
    files = is_onnx_file(read_text(path, "path")) ? ModelFiles{path} : files_to_save(path);
    deref(out_symbol, "out_symbol") = files.symbol.c_str();
    deref(out_params, "out_params") = files.params.c_str();
  });
}

int MXModelLoadParams(const char* fname, uint32_t* out_size, const char*** out_names,
                      NDArrayHandle** out_arrays, const int** out_kinds) {
  return guard([&] {
    const Checkpoint saved = Checkpoint::load(read_text(fname, "fname"));
    auto& kinds = per_thread([] { return std::vector<int>(); });
    kinds.clear();
    ArrayList list;
    for (const auto& [name, array] : saved.arrays) {
      list.names.push_back(name);
      list.arrays.push_back(array);
      kinds.push_back(static_cast<int>(saved.kinds.at(name)));
    }
    deref(out_kinds, "out_kinds") = kinds.data();
    per_thread([] { return ReturnedArrays(); }).give(list, out_size, out_names, out_arrays);
  });
}

#include "handles.h"
#include "mx/symbol/mixed_precision.h"
#include "mx/symbol/quantization.h"
#include "shapes.h"

using namespace mx;

namespace {

std::set<std::string> read_set(const char** names, uint32_t count, const char* name) {
  const std::vector<std::string> texts = read_texts(names, count, name);
  return {texts.begin(), texts.end()};
}

std::vector<PrecisionPolicy::Condition> read_conditions(const std::vector<std::string>& operators,
                                                        const char** keys, std::span<const int> starts,
                                                        const char** values) {
  const std::vector<std::string> key_list =
      read_texts(keys, std::ssize(operators), "conditional_param_names");
  require(operators.empty() || starts.size() > operators.size(), "ind_ptr has ", starts.size(),
          " entries, but needs ", operators.size() + 1);
  std::vector<PrecisionPolicy::Condition> conditions;
  for (size_t index = 0; index < operators.size(); ++index) {
    require(0 <= starts[index] && starts[index] <= starts[index + 1], "ind_ptr must not fall");
    const std::vector<std::string> so_far = read_texts(values, starts[index + 1], "conditional_param_vals");
    conditions.push_back({operators[index], key_list[index], {so_far.begin() + starts[index], so_far.end()}});
  }
  return conditions;
}

std::string read_choice(const char* given, const char* name, const std::vector<std::string>& choices) {
  std::string word = read_text(given, name);
  require(std::ranges::count(choices, word) > 0, name, " is '", word, "', but must be one of ",
          name_list(choices));
  return word;
}

}  // namespace

int MXGenAtomicSymbolFromSymbol(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle) {
  return guard([&] {
    const Node* node = unwrap<Symbol>(sym_handle, "sym_handle").head();
    require(node != nullptr && !node->is_variable(), "the symbol's outputs must all come from one operator");
    Attributes attributes;
    for (const auto& [key, value] : node->attributes) attributes.emplace_back(key, value);
    give(Symbol::atomic(node->op->definition(), attributes), ret_sym_handle, "ret_sym_handle");
  });
}

int MXGenBackendSubgraph(SymbolHandle sym_handle, const char* backend, SymbolHandle* ret_sym_handle) {
  return guard([&] {
    const std::string name = read_text(backend, "backend");
    require(name == "MKLDNN" || name == "MKLDNN_QUANTIZE", "there is no backend '", name,
            "'; libmx fuses every graph by itself");
    const Symbol& symbol = unwrap<Symbol>(sym_handle, "sym_handle");
    give(name == "MKLDNN" ? symbol.deep_copy() : fuse_layers(symbol), ret_sym_handle, "ret_sym_handle");
  });
}

int MXOptimizeForBackend(
    SymbolHandle sym_handle, const char* backend_name, int /*dev_type*/, SymbolHandle* ret_sym_handle,
    uint32_t /*args_len*/, NDArrayHandle* /*in_args_handle*/, uint32_t /*aux_len*/,
    NDArrayHandle* /*in_aux_handle*/, uint32_t /*num_options*/, const char** /*keys*/, const char** /*vals*/,
    uint32_t /*num_input_shapes*/, const char** /*input_shape_names*/, const int64_t* /*input_shape_data*/,
    const uint32_t* /*input_shape_idx*/, uint32_t /*num_input_dtypes*/, const char** /*input_dtype_names*/,
    const int* /*input_dtypes*/, uint32_t /*num_input_stypes*/, const char** /*input_stype_names*/,
    const int* /*input_stypes*/, bool /*skip_infer*/, int* new_args_cnt, NDArrayHandle** /*new_args_handle*/,
    char*** /*new_arg_names_handle*/, int* new_aux_cnt, NDArrayHandle** /*new_aux_handle*/,
    char*** /*new_aux_names_handle*/) {
  const int status =
      guard([&] { deref(new_args_cnt, "new_args_cnt") = deref(new_aux_cnt, "new_aux_cnt") = 0; });
  return status != 0 ? status : MXGenBackendSubgraph(sym_handle, backend_name, ret_sym_handle);
}

int MXReducePrecisionSymbol(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle, uint32_t num_args,
                            const int* arg_type_data, uint32_t num_ind_ptr, const int* ind_ptr,
                            const int* target_dtype, int cast_optional_params,
                            uint32_t num_target_dtype_op_names, uint32_t num_fp32_op_names,
                            uint32_t num_widest_dtype_op_names, uint32_t num_conditional_fp32_op_names,
                            uint32_t num_excluded_symbols, uint32_t num_model_params,
                            const char** target_dtype_op_names, const char** fp32_op_names,
                            const char** widest_dtype_op_names, const char** conditional_fp32_op_names,
                            const char** excluded_symbols, const char** conditional_param_names,
                            const char** conditional_param_vals, const char** model_param_names,
                            const char** arg_names) {
  return guard([&] {
    const PrecisionPolicy policy{
        .target = dtype_from_code(deref(target_dtype, "target_dtype")),
        .in_target = read_set(target_dtype_op_names, num_target_dtype_op_names, "target_dtype_op_names"),
        .in_float32 = read_set(fp32_op_names, num_fp32_op_names, "fp32_op_names"),
        .in_widest = read_set(widest_dtype_op_names, num_widest_dtype_op_names, "widest_dtype_op_names"),
        .in_float32_if = read_conditions(
            read_texts(conditional_fp32_op_names, num_conditional_fp32_op_names, "conditional_fp32_op_names"),
            conditional_param_names, read_list(ind_ptr, num_ind_ptr, "ind_ptr"), conditional_param_vals),
        .excluded_nodes = read_set(excluded_symbols, num_excluded_symbols, "excluded_symbols"),
        .dtypes = read_named_dtypes(num_args, arg_names, arg_type_data),
        .parameters = read_set(model_param_names, num_model_params, "model_param_names"),
        .converts_parameters = cast_optional_params != 0};
    give(reduce_precision(unwrap<Symbol>(sym_handle, "sym_handle"), policy), ret_sym_handle,
         "ret_sym_handle");
  });
}

int MXQuantizeSymbol(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle, const int* /*dev_type*/,
                     uint32_t num_excluded_sym_names, const char** excluded_sym_names,
                     uint32_t num_excluded_op_names, const char** excluded_op_names, uint32_t num_offline,
                     const char** offline_params, const char* quantized_dtype, bool /*calib_quantize*/,
                     const char* quantize_mode, const char* quantize_granularity,
                     uint32_t* out_num_calib_names, const char*** out_calib_names) {
  return guard([&] {
    read_choice(quantize_mode, "quantize_mode", {"smart", "full"});
    const QuantizationPolicy policy{
        .excluded_nodes = read_set(excluded_sym_names, num_excluded_sym_names, "excluded_sym_names"),
        .excluded_operators = read_set(excluded_op_names, num_excluded_op_names, "excluded_op_names"),
        .parameters = read_set(offline_params, num_offline, "offline_params"),
        .allows_unsigned =
            read_choice(quantized_dtype, "quantized_dtype", {"auto", "int8", "uint8"}) != "int8",
        .is_channel_wise = read_choice(quantize_granularity, "quantize_granularity",
                                       {"tensor-wise", "channel-wise"}) == "channel-wise"};
    QuantizedSymbol quantized = quantize_symbol(unwrap<Symbol>(sym_handle, "sym_handle"), policy);
    auto& storage = per_thread([] { return ReturnedTexts(); });
    storage.give(std::move(quantized.calibrated_values), out_num_calib_names, out_calib_names);
    give(std::move(quantized.symbol), ret_sym_handle, "ret_sym_handle");
  });
}

int MXSetCalibTableToQuantizedSymbol(SymbolHandle qsym_handle, uint32_t num_layers, const char** layer_names,
                                     const float* low_quantiles, const float* high_quantiles,
                                     SymbolHandle* ret_sym_handle) {
  return guard([&] {
    const std::vector<std::string> names = read_texts(layer_names, num_layers, "layer_names");
    const auto lows = read_list(low_quantiles, num_layers, "low_quantiles");
    const auto highs = read_list(high_quantiles, num_layers, "high_quantiles");
    std::map<std::string, std::pair<float, float>> ranges;
    for (size_t layer = 0; layer < names.size(); ++layer) ranges[names[layer]] = {lows[layer], highs[layer]};
    give(calibrate_symbol(unwrap<Symbol>(qsym_handle, "qsym_handle"), ranges), ret_sym_handle,
         "ret_sym_handle");
  });
}

#pragma once

#include "mx/model/model.h"

namespace mx {

struct QuantizeOptions {
  bool is_dynamic = false;  ///< It always is without data.
  double max_error = 0.05;
  std::vector<std::string> excluded;
  /// Is told how many of the steps of a stage are done.
  std::function<void(const char* stage, int64_t done, int64_t total)> progress;

  void fields(Fields& f);
};

struct QuantizedModel {
  Model model;
  std::string report;  ///< JSON, as MXModelQuantize describes it.
};

/// Gives the layers of `model` 8-bit weights and inputs, as ONNX's QuantizeLinear and DequantizeLinear. Every
/// fourth batch is kept for measuring the error. A lone batch holds examples along its first axis.
QuantizedModel quantize_model(const Model& model, std::vector<NamedArrays> batches,
                              const QuantizeOptions& options);

}  // namespace mx

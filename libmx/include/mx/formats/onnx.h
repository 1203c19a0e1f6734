#pragma once

#include "mx/formats/array_file.h"
#include "mx/formats/stand_ins.h"
#include "mx/symbol/type_inference.h"

namespace mx {

struct OnnxModel {
  Symbol symbol;
  ArrayList parameters;  ///< By the names of their variables.
};

/// If libmx lacks operators or dtypes, it fails with a list of them all.
OnnxModel load_onnx(const std::string& path);
/// The same, with stand-ins for those.
OnnxModel salvage_onnx(const std::string& path, StandIns& stand_ins);

/// A symbol as an ONNX file sees it.
struct OnnxExport {
  Symbol symbol;
  /// In the file's order. A size is `unknown_size` on a dynamic axis.
  std::vector<std::pair<std::string, TensorType>> inputs;
  /// For the other variables, in the shapes and dtypes that the graph needs.
  std::map<std::string, NDArray> weights;
  /// The types of all values for two sizes of the dynamic axes. What differs between them is dynamic.
  std::array<const TypeInference*, 2> examples;
};

/// Fails, with a list of them all, if operators have no form in ONNX. The old file then stays whole.
void save_onnx(const std::string& path, const OnnxExport& model);

}  // namespace mx

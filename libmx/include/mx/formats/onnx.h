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

/// A symbol as it is written to an ONNX file.
struct OnnxExport {
  Symbol symbol;
  /// In the file's order. A size is `unknown_size` on a dynamic axis.
  std::vector<std::pair<std::string, TensorType>> inputs;
  /// For the other variables, as the first example needs them.
  std::map<std::string, NDArray> weights;
  /// The types of all values for some sizes of the dynamic axes. A size that is the same in all is taken as
  /// fixed.
  std::vector<TypeInference> examples;
};

/// Fails, with a list of them all, if operators have no form in ONNX. The old file then stays whole.
void save_onnx(const std::string& path, const OnnxExport& model);

}  // namespace mx

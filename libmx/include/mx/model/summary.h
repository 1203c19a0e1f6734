#pragma once

#include <map>
#include <string>
#include <string_view>

#include "mx/common/tensor.h"

namespace mx {

/// What is known of a model beside its graph, by the names of variables.
struct ModelFacts {
  std::map<std::string, Shape> shapes;
  std::map<std::string, TensorType> saved;  ///< The arrays of its checkpoint.
};

/// Describes the symbol in `json` layer by layer, as the JSON that MXSymbolSummarize documents. Missing
/// operators and contradictions are part of the description; only a malformed graph fails.
std::string summarize_symbol(std::string_view json, const ModelFacts& facts);

}  // namespace mx

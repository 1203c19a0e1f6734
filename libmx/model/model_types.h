#pragma once

#include <set>

#include "mx/model/variable_roles.h"
#include "mx/symbol/type_inference.h"

namespace mx {

/// As much of a model's types as can be found from the facts.
struct ModelTypes {
  TypeInference types;
  std::vector<Role> roles;                ///< By the index of the node.
  std::set<const Node*> takes_any_dtype;  ///< Variables for which float32 is only assumed.
  std::optional<std::string> problem;     ///< The first contradiction, at which inference stopped.
};

/// What an ONNX file demands of an input; unknown for other variables.
Shape declared_shape(const Node& variable);
/// An exporter may have built the sizes that it declares into the graph, which would give wrong results for
/// others.
void check_declared_shape(const std::string& input, Shape declared, const Shape& given);

/// Fails only if `facts.shapes` names a variable that is not there.
ModelTypes infer_model_types(const Symbol& symbol, const ModelFacts& facts);

}  // namespace mx

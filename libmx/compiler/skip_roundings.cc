#include <unordered_map>

#include "mx/operator/onnx.h"
#include "passes.h"

namespace mx {

void skip_roundings(Graph& graph) {
  std::unordered_map<ValueId, ValueId> unrounded;
  std::unordered_map<ValueId, ValueId> replaced;
  const auto replace = [&](ValueId& id) { id = replaced.contains(id) ? replaced[id] : id; };
  for (Step& step : graph.steps) {
    std::ranges::for_each(step.inputs, replace);
    if (step.op->name() != "Cast") continue;
    if (find_attribute(step.op->attributes(), optional_rounding_tag) != nullptr) {
      unrounded[step.outputs[0]] = step.inputs[0];
    } else if (unrounded.contains(step.inputs[0]) && graph.types[step.outputs[0]].dtype == DType::float32) {
      replaced[step.outputs[0]] = unrounded[step.inputs[0]];
    }
  }
  std::ranges::for_each(graph.outputs, replace);
}

}  // namespace mx

#include "mx/graph/registry.h"
#include "passes.h"

namespace mx {

void evaluate_literals(Graph& graph) {
  const Definition& fill = Registry::get().at("_internal_full");
  const std::vector<bool> is_mutated = find_mutated(graph);
  std::vector<float> numbers(graph.types.size());
  std::vector<bool> is_known(graph.types.size());
  const auto view = [&](ValueId id) { return view_of(&numbers[id], graph.types[id].shape); };
  for (Step& step : graph.steps) {
    const Operator& op = *step.op;
    const ValueId output = step.outputs[0];
    const TensorType& type = graph.types[output];
    const bool is_plain = (op.traits().is_elementwise || op.traits().is_view || &op.definition() == &fill) &&
                          !op.traits().is_random && !op.is_expansion() && step.outputs.size() == 1;
    if (!is_plain || type.dtype != DType::float32 || type.shape.elements() != 1 || is_mutated[output] ||
        !std::ranges::all_of(step.inputs, [&](ValueId input) -> bool { return is_known[input]; }))
      continue;
    SmallVector<View> operands;
    for (const ValueId input : step.inputs) operands.push_back(view(input));
    op.run({operands, std::array{view(output)}});
    is_known[output] = true;
    step.inputs.clear();
    step.op = fill.create({{"shape", type.shape}, {"dtype", type.dtype}, {"value", double{numbers[output]}}});
  }
}

}  // namespace mx

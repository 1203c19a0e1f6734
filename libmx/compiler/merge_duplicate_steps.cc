#include <numeric>
#include <unordered_map>

#include "passes.h"

namespace mx {

void merge_duplicate_steps(Graph& graph) {
  std::vector<ValueId> replacement(graph.types.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  // Two reads of a value may differ if a step mutates it in between.
  const std::vector<bool> is_mutated = find_mutated(graph);

  std::unordered_map<std::string, const Step*> first_with_key;
  for (Step& step : graph.steps) {
    bool is_repeatable = !step.op->traits().is_random && !is_mutated[step.outputs[0]];
    std::string key = text(operator_text(*step.op), graph.types[step.outputs[0]]);
    for (ValueId& input : step.inputs) {
      is_repeatable = is_repeatable && !is_mutated[input];
      input = replacement[input];
      key += text(" ", input);
    }
    if (!is_repeatable) continue;
    const Step& first = *first_with_key.emplace(std::move(key), &step).first->second;
    for (size_t index = 0; index < step.outputs.size(); ++index)
      replacement[step.outputs[index]] = first.outputs[index];
  }
  for (ValueId& output : graph.outputs) output = replacement[output];
}

}  // namespace mx

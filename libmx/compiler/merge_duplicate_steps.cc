#include <numeric>
#include <set>

#include "passes.h"

namespace mx {

void merge_duplicate_steps(Graph& graph) {
  std::vector<ValueId> replacement(graph.types.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  // Two reads of a value may differ if a step mutates it in between.
  const std::vector<bool> is_mutated = find_mutated(graph);
  const auto changes = [&](ValueId id) -> bool { return is_mutated[id]; };

  // Attributes come last, since a primitive prints them only when asked. Steps without inputs may have
  // got their types from their readers.
  const auto is_before = [&](const Step* a, const Step* b) {
    if (!std::ranges::equal(a->inputs, b->inputs))
      return std::ranges::lexicographical_compare(a->inputs, b->inputs);
    if (a->op->name() != b->op->name()) return a->op->name() < b->op->name();
    const TensorType& of_a = graph.types[a->outputs[0]];
    const TensorType& of_b = graph.types[b->outputs[0]];
    if (of_a.dtype != of_b.dtype) return of_a.dtype < of_b.dtype;
    if (of_a.shape != of_b.shape) return std::ranges::lexicographical_compare(of_a.shape, of_b.shape);
    return a->op->attributes() < b->op->attributes();
  };
  std::set<const Step*, decltype(is_before)> distinct(is_before);
  for (Step& step : graph.steps) {
    // An expansion that waits for its sizes may turn out to be random.
    const bool is_repeatable = !step.op->traits().is_random && !step.op->is_expansion() &&
                               std::ranges::none_of(step.inputs, changes) &&
                               std::ranges::none_of(step.outputs, changes);
    for (ValueId& input : step.inputs) input = replacement[input];
    if (!is_repeatable) continue;
    const Step& first = **distinct.insert(&step).first;
    for (size_t index = 0; index < step.outputs.size(); ++index)
      replacement[step.outputs[index]] = first.outputs[index];
  }
  for (ValueId& output : graph.outputs) output = replacement[output];
}

}  // namespace mx

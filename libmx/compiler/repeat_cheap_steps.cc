#include "passes.h"

namespace mx {
namespace {

// For each value that the backward pass should make again, the step that makes it.
std::vector<const Step*> find_repeats(const Graph& graph) {
  std::vector<bool> is_kept(graph.types.size());
  std::vector<bool> must_stay(graph.types.size());
  for (const ValueId output : graph.outputs) must_stay[output] = true;
  for (size_t index = graph.steps.size(); index-- > 0;) {
    const Step& step = graph.steps[index];
    if (step.is_backward) {
      for (const ValueId input : step.inputs) is_kept[input] = true;
    } else if (step.op->traits().is_view && (is_kept[step.outputs[0]] || must_stay[step.outputs[0]])) {
      must_stay[step.inputs[0]] = true;
    }
  }

  std::vector<const Step*> repeats(graph.types.size());
  for (const Step& step : graph.steps) {
    const ValueId result = step.outputs[0];
    if (step.is_backward || !step.op->traits().is_cheap_to_repeat || !is_kept[result] || must_stay[result])
      continue;
    // Values for each channel cost nothing to keep. Others may be a caller's, to refill after the forward
    // pass.
    const auto is_at_hand = [&](ValueId input) {
      const bool is_small = graph.types[input].shape.rank() < graph.types[result].shape.rank();
      return repeats[input] == nullptr && (is_kept[input] || is_small);
    };
    if (std::ranges::all_of(step.inputs, is_at_hand)) repeats[result] = &step;
  }
  return repeats;
}

}  // namespace

void repeat_cheap_steps(Graph& graph) {
  const std::vector<const Step*> repeats = find_repeats(graph);
  std::vector<ValueId> repeated(repeats.size(), -1);
  std::vector<Step> steps;
  for (Step step : graph.steps) {
    for (ValueId& input : step.inputs) {
      if (!step.is_backward || repeats[input] == nullptr) continue;
      if (repeated[input] < 0) {
        repeated[input] = graph.add_value(graph.types[input]);
        steps.push_back(
            {repeats[input]->op, repeats[input]->inputs, {repeated[input]}, repeats[input]->place, true});
      }
      input = repeated[input];
    }
    steps.push_back(std::move(step));
  }
  graph.steps = std::move(steps);
}

}  // namespace mx

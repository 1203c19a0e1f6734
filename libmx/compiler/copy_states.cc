#include "mx/graph/call.h"
#include "passes.h"

namespace mx {

void copy_states(Graph& graph) {
  const std::vector<bool> is_written = find_written(graph);
  for (Step& step : std::exchange(graph.steps, {})) {
    const bool leads_to_write = step.op->traits().is_view && is_written[step.outputs[0]];
    for (size_t input = 0; input < step.inputs.size() && !leads_to_write; ++input) {
      if (!is_written[step.inputs[input]] || step.op->mutates(input, graph.is_training)) continue;
      graph.current_place = step.place;
      step.inputs[input] = call("_copyto", {Value(graph, step.inputs[input])}).id();
    }
    graph.steps.push_back(std::move(step));
  }
}

}  // namespace mx

#include <unordered_set>

#include "mx/ndarray/invoke.h"
#include "mx/operator/registry.h"

namespace mx {

void evaluate(const Graph& graph, Arrays inputs, Arrays& outputs, KernelRunner runner, bool may_alias) {
  std::vector<NDArray> arrays(graph.types.size());
  std::unordered_set<uint64_t>
      taken_storage;  // a result must not share storage with an input or another result
  Context context;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].is_none()) continue;
    if (taken_storage.empty()) context = inputs[index].context();
    taken_storage.insert(inputs[index].location().first);
    arrays[graph.inputs[index]] = std::move(inputs[index]);
  }

  // An earlier step that wrote to a given array might overwrite an input that is still needed.
  const bool last_step_writes_result = outputs.size() == 1 && !outputs[0].is_none() && !graph.steps.empty() &&
                                       graph.steps.back().outputs[0] == graph.outputs[0];
  std::vector<int> readers = graph.count_readers();
  for (const Step& step : graph.steps) {
    Arrays operands;
    for (const ValueId input : step.inputs) {
      operands.push_back(--readers[input] == 0 ? std::move(arrays[input]) : arrays[input]);
    }
    Arrays results(step.outputs.size());
    if (last_step_writes_result && &step == &graph.steps.back()) {
      results[0] = outputs[0];
    } else if (operands.empty()) {
      // Such a step may have got its shape from the graph around it.
      results[0] = NDArray(graph.types[step.outputs[0]], context);
    }
    runner({step.op, operands, graph.is_training, true}, results);
    for (size_t index = 0; index < results.size(); ++index) {
      if (readers[step.outputs[index]] > 0) arrays[step.outputs[index]] = std::move(results[index]);
    }
  }
  if (last_step_writes_result) return;

  static const auto* const copy = new OperatorRef(Registry::get().at("_copyto").create({}));
  // A result that is an input passed on must not be overwritten by the copy of an earlier result.
  for (size_t index = 1; index < outputs.size(); ++index) {
    NDArray& result = arrays[graph.outputs[index]];
    const auto overwrites = [&](const NDArray& target) {
      return !target.is_none() && target.overlaps(result);
    };
    if (std::none_of(outputs.begin(), outputs.begin() + index, overwrites)) continue;
    Arrays spare(1);
    runner({*copy, {&result, 1}, graph.is_training}, spare);
    result = spare[0];
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const NDArray& result = arrays[graph.outputs[index]];
    if (outputs[index].is_none() && (may_alias || taken_storage.insert(result.location().first).second)) {
      outputs[index] = result;
      continue;
    }
    Arrays target = {outputs[index]};
    runner({*copy, {&result, 1}, graph.is_training}, target);
    outputs[index] = target[0];
  }
}

}  // namespace mx

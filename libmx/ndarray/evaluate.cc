#include <unordered_set>

#include "mx/graph/registry.h"
#include "mx/ndarray/array_set.h"
#include "mx/ndarray/invoke.h"
#include "mx/storage/shared_memory.h"

namespace mx {
namespace {

// `arrays` are numbered by ValueId. The first result goes into `target`, unless that is none.
void run_step(const Graph& graph, const Step& step, std::span<NDArray> arrays, Context context,
              KernelRunner runner, NDArray target) {
  Arrays operands;
  for (const ValueId input : step.inputs) operands.push_back(arrays[input]);
  Arrays results(step.outputs.size());
  // A step without inputs may have got its shape from the graph around it.
  const bool needs_array = target.is_none() && operands.empty();
  results[0] = needs_array ? NDArray(graph.types[step.outputs[0]], context) : std::move(target);
  runner({step.op, operands, graph.is_training, true}, results);
  for (size_t index = 0; index < results.size(); ++index)
    arrays[step.outputs[index]] = std::move(results[index]);
}

}  // namespace

void evaluate(const Graph& graph, Arrays inputs, Arrays& outputs, KernelRunner runner, bool may_alias) {
  std::vector<NDArray> arrays(graph.types.size());
  // Without `may_alias`, a result must not share storage with an input or another result.
  std::unordered_set<uint64_t> taken_storage;
  const NDArray* const first = std::ranges::find(inputs, false, &NDArray::is_none);
  const Context context = first == inputs.end() ? Context() : context_for_results(first->context());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].is_none()) continue;
    if (!may_alias) taken_storage.insert(inputs[index].location().first);
    arrays[graph.inputs[index]] = std::move(inputs[index]);
  }

  // An earlier step that wrote to a given array might overwrite an input that is still needed.
  const bool last_step_writes_result = outputs.size() == 1 && !outputs[0].is_none() && !graph.steps.empty() &&
                                       graph.steps.back().outputs[0] == graph.outputs[0];
  std::vector<int> readers = graph.count_readers();
  for (const Step& step : graph.steps) {
    const bool writes_result = last_step_writes_result && &step == &graph.steps.back();
    run_step(graph, step, arrays, context, runner, writes_result ? outputs[0] : NDArray());
    for (const ValueId input : step.inputs) {
      if (--readers[input] == 0) arrays[input] = {};
    }
    for (const ValueId output : step.outputs) {
      if (readers[output] == 0) arrays[output] = {};
    }
  }
  if (last_step_writes_result) return;

  static const auto* const copy = new OperatorRef(Registry::get().at("_copyto").create({}));
  // A result that is an input passed on must not be overwritten by the copy of an earlier result.
  ArraySet written;
  for (size_t index = 1; index < outputs.size(); ++index) {
    NDArray& result = arrays[graph.outputs[index]];
    written.add(outputs[index - 1]);
    if (!written.overlaps(result)) continue;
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

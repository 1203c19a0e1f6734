#include "mx/autograd/autograd.h"
#include "mx/compiler/lower.h"
#include "mx/runtime/cached_op.h"

namespace mx {

void CachedOp::set_monitor(Monitor monitor, bool sees_inputs) {
  monitor_ = std::move(monitor);
  monitor_sees_inputs_ = sees_inputs;
}

// Node by node, since a program keeps no intermediate values.
Arrays CachedOp::call_monitored(std::span<const NDArray> inputs) const {
  const Monitor monitor = monitor_;  // it may replace itself
  std::vector<TensorType> input_types;
  for (const NDArray& input : inputs) input_types.push_back(input.type());
  const TypeInference types = infer_for(*symbol_, input_types);
  const Topology& topology = types.topology();
  std::vector<NDArray> values(topology.entry_count());
  auto next_input = inputs.begin();
  for (const NodeRef& node : topology.nodes()) {
    if (node->is_variable()) {
      values[topology.entry(*node)] = *next_input++;
      continue;
    }
    Arrays operands;
    for (const Entry& input : node->inputs) operands.push_back(values[topology.entry(input)]);
    for (size_t index = 0; monitor_sees_inputs_ && index < operands.size(); ++index)
      monitor(text(node->name, "_", node->op->inputs()[index].name), node->op->name(),
              operands[index].alias());
    Arrays results(node->output_count());
    // The shape of something like zeros may follow from its use alone.
    if (operands.empty() && types.type(*node).is_known()) results[0] = NDArray(types.type(*node));
    autograd::apply({node->op, operands, autograd::is_training()}, results);
    std::ranges::copy(results, values.begin() + topology.entry(*node));
    for (const Entry& output : outputs_of(node).outputs)
      monitor(output.name(), node->op->name(), results[output.output].alias());
  }
  Arrays outputs;
  for (const Entry& output : symbol_->outputs) {
    const NDArray& value = values[topology.entry(output)];
    outputs.push_back(output.node->is_variable() ? autograd::apply("_copyto", {&value, 1}) : value);
  }
  return outputs;
}

}  // namespace mx

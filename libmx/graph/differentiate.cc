#include <unordered_map>
#include <unordered_set>

#include "mx/common/error.h"
#include "mx/graph/call.h"
#include "mx/graph/graph.h"

namespace mx {
namespace {

Values gradient_of(Graph& graph, const Step& step, const Values& out_grads) {
  const Operator& op = *step.op;
  const Values inputs = graph.values(step.inputs);
  if (op.abilities().gradient) {
    const Values outputs = graph.values(step.outputs);
    const Value dy = out_grads[0] ? out_grads[0] : zeros_like(outputs[0]);
    return op.gradient(
        {op.attributes(), inputs, outputs, out_grads, inputs[0], outputs[0], dy, graph.is_training});
  }
  require(op.abilities().expansion, op.name(), " has no gradient");
  const size_t first_step = graph.steps.size();
  const Values outputs = expand_in(graph, op, inputs, graph.types_of(step.outputs));
  return differentiate(graph, outputs, out_grads, inputs, first_step);
}

// The gradients found so far. Each is added as it arrives, so that its memory can be reused.
class Gradients {
 public:
  void add(ValueId id, const Value& gradient) {
    if (!gradient) return;
    const TensorType& type = gradient.graph().types[id];
    require(gradient.shape() == type.shape, "a gradient has shape ", gradient.shape(), ", but its value has ",
            type.shape);
    const Value part = cast(gradient, type.dtype);
    Value& total = totals_[id];
    total = total ? call("elemwise_add", {total, part}) : part;  // unlike `+`, it keeps sparse parts sparse
  }

  // Taking twice gives nothing, so a value that is listed twice is counted once.
  Values take(std::span<const ValueId> ids) {
    Values gradients;
    for (const ValueId id : ids) gradients.push_back(std::exchange(totals_[id], Value()));
    return gradients;
  }

 private:
  std::unordered_map<ValueId, Value> totals_;
};

}  // namespace

Value Grad::out_grad_or_zeros(int output) const {
  return out_grad[output] ? out_grad[output] : zeros_like(out[output]);
}

Values differentiate(Graph& graph, const Values& outputs, const Values& out_grads, const Values& variables,
                     size_t first_step) {
  ValueIds variable_ids;
  for (const Value& variable : variables) variable_ids.push_back(variable.id());
  std::unordered_set<ValueId> varying(variable_ids.begin(), variable_ids.end());
  const auto is_varying = [&](ValueId id) { return varying.contains(id); };

  std::vector<Step> path;  // copies, since the graph's own list grows below
  for (const Step& step : std::span(graph.steps).subspan(first_step)) {
    if (step.op->traits().has_zero_gradient || std::ranges::none_of(step.inputs, is_varying)) continue;
    varying.insert(step.outputs.begin(), step.outputs.end());
    path.push_back(step);
  }

  Gradients gradients;
  for (size_t index = 0; index < outputs.size(); ++index)
    gradients.add(outputs[index].id(), out_grads[index]);
  for (; !path.empty(); path.pop_back()) {
    const Step& step = path.back();
    const Values flowing = gradients.take(step.outputs);
    const bool has_flow =
        std::ranges::any_of(flowing, [](const Value& value) { return static_cast<bool>(value); });
    if (!has_flow && !step.op->traits().is_loss_head) continue;
    graph.current_place = step.place;
    at_place([&] { return text("gradient of ", step.place.empty() ? step.op->name() : step.place); },
             [&] {
               const Values in_grads = gradient_of(graph, step, flowing);
               for (size_t input = 0; input < std::min(in_grads.size(), step.inputs.size()); ++input) {
                 if (is_varying(step.inputs[input])) gradients.add(step.inputs[input], in_grads[input]);
               }
             });
  }
  return gradients.take(variable_ids);
}

}  // namespace mx

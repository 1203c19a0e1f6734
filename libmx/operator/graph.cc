#include "mx/operator/graph.h"

#include <ranges>

#include "mx/common/error.h"

namespace mx {

const TensorType& Value::type() const { return graph_->types[id_]; }

ValueId Graph::add_value(const TensorType& type) {
  types.push_back(type);
  return static_cast<ValueId>(types.size() - 1);
}

Value Graph::add_input(const TensorType& type) { return {*this, inputs.emplace_back(add_value(type))}; }

Values Graph::apply(const OperatorRef& op, const Values& operands, std::span<const TensorType> known) {
  SmallVector<TensorType> in_types;
  for (const Value& operand : operands) {
    require(static_cast<bool>(operand), op->name(), " was given an empty value");
    in_types.push_back(operand.type());
  }
  std::vector<TensorType> out_types(known.begin(), known.end());
  out_types.resize(op->outputs().size());
  infer_outputs(*op, in_types, out_types);
  if (op->is_expansion()) return expand_in(*this, *op, operands, std::move(out_types));

  Step step{op, {}, {}, current_place, is_in_backward};
  for (const Value& operand : operands) step.inputs.push_back(operand.id());
  for (const TensorType& type : out_types) step.outputs.push_back(add_value(type));
  return values(steps.emplace_back(std::move(step)).outputs);
}

std::vector<double> Graph::read(const Value& value) const {
  require(static_cast<bool>(reader), "it depends on the values of its inputs, which are not known here");
  return reader(value.id());
}

Values Graph::values(std::span<const ValueId> ids) {
  Values result;
  result.reserve(ids.size());
  for (const ValueId id : ids) result.emplace_back(*this, id);
  return result;
}

std::vector<TensorType> Graph::types_of(std::span<const ValueId> ids) const {
  std::vector<TensorType> result;
  result.reserve(ids.size());
  for (const ValueId id : ids) result.push_back(types[id]);
  return result;
}

std::vector<int> Graph::count_readers() const {
  std::vector<int> readers(types.size());
  for (const Step& step : steps) {
    for (const ValueId input : step.inputs) ++readers[input];
  }
  for (const ValueId output : outputs) ++readers[output];
  return readers;
}

void Graph::remove_dead_steps() {
  std::vector<bool> is_needed(types.size());
  for (const ValueId output : outputs) is_needed[output] = true;
  for (Step& step : std::views::reverse(steps)) {
    const bool is_live =
        step.op->mutates_any(is_training) ||
        std::ranges::any_of(step.outputs, [&](ValueId output) -> bool { return is_needed[output]; });
    if (is_live) {
      for (const ValueId input : step.inputs) is_needed[input] = true;
    } else {
      step.op = nullptr;
    }
  }
  std::erase_if(steps, [](const Step& step) { return step.op == nullptr; });
}

Values expand_in(Graph& graph, const Operator& op, const Values& inputs, std::vector<TensorType> out_types) {
  const Call call{graph, op.attributes(), inputs, std::move(out_types), graph.is_training};
  Values outputs = op.expand(call);
  require(outputs.size() == call.out_types.size(), op.name(), " expands to ", outputs.size(),
          " outputs, not ", call.out_types.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    Shape promised = call.out_types[index].shape;
    require(promised.merge(outputs[index].shape()) && outputs[index].dtype() == call.out_types[index].dtype,
            op.name(), " expands to ", outputs[index].type(), ", but its inference gives ",
            call.out_types[index]);
  }
  return outputs;
}

}  // namespace mx

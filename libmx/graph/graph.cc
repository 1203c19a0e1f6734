#include "mx/graph/graph.h"

#include <ranges>
#include <utility>

#include "mx/common/error.h"
#include "mx/kernels/convert.h"

namespace mx {

DType Value::dtype() const { return graph_->types[id_].dtype; }

const TensorType& Value::type() const {
  if (is_resizable()) graph_->depends_on_sizes = true;
  return graph_->types[id_];
}

std::optional<double> Value::known_number() const {
  if (is_resizable() || !type().content || shape().elements() != 1) return std::nullopt;
  return graph_->read(*this)[0];
}

bool Value::is_resizable() const { return graph_->is_resizable[id_]; }

const Shape& Value::example_shape() const { return graph_->types[id_].shape; }

const TensorType& ResultTypes::operator[](size_t output) const {
  graph_.depends_on_sizes = true;
  return types_[output];
}

ValueId Graph::add_value(const TensorType& type, bool may_resize) {
  types.push_back(type);
  is_resizable.push_back(may_resize);
  return static_cast<ValueId>(types.size() - 1);
}

Value Graph::add_input(const TensorType& type, bool may_resize) {
  return {*this, inputs.emplace_back(add_value(type, may_resize))};
}

Values Graph::apply(const OperatorRef& op, const Values& operands, Types known) {
  SmallVector<TensorType> in_types;
  for (const Value& operand : operands) {
    require(static_cast<bool>(operand), op->name(), " was given an empty value");
    in_types.push_back(types[operand.id()]);
  }
  SmallVector<TensorType> out_types(known.begin(), known.end());
  out_types.resize(op->outputs().size());
  infer_outputs(*op, in_types, out_types);
  if (!op->is_expansion()) return append(op, operands, out_types);

  const size_t first_step = steps.size();
  const bool depended_before = std::exchange(depends_on_sizes, false);
  Values results = expand_in(*this, *op, operands, out_types);
  const bool has_read_sizes = std::exchange(depends_on_sizes, depended_before);
  if (!has_read_sizes || std::ranges::none_of(operands, &Value::is_resizable)) return results;
  steps.resize(first_step);
  return append(op, operands, out_types);
}

Values Graph::append(const OperatorRef& op, const Values& operands, Types out_types) {
  const bool may_resize = std::ranges::any_of(operands, &Value::is_resizable);
  Step step{op, {}, {}, current_place, is_in_backward};
  for (const Value& operand : operands) step.inputs.push_back(operand.id());
  for (const TensorType& type : out_types) step.outputs.push_back(add_value(type, may_resize));
  return values(steps.emplace_back(std::move(step)).outputs);
}

std::vector<double> Graph::read(const Value& value) const {
  if (const TensorType& type = value.type(); type.content) {
    std::vector<double> numbers(type.shape.elements());
    copy(view_of_content(type), view_of(numbers.data(), type.shape));
    return numbers;
  }
  require(static_cast<bool>(reader), "it depends on the values of its inputs, which are not known here");
  return reader(value.id());
}

Values Graph::values(std::span<const ValueId> ids) {
  Values result;
  result.reserve(ids.size());
  for (const ValueId id : ids) result.emplace_back(*this, id);
  return result;
}

SmallVector<TensorType> Graph::types_of(std::span<const ValueId> ids) const {
  SmallVector<TensorType> result;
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

void append_type_key(std::string& key, const TensorType& type, bool flag) {
  key += {'\0', static_cast<char>(flag), static_cast<char>(type.dtype), static_cast<char>(type.storage),
          static_cast<char>(type.shape.rank())};
  key.append(reinterpret_cast<const char*>(type.shape.data()), type.shape.size() * sizeof(int64_t));
  if (type.content) key.append(1, '=').append(type.content->data(), type.content->size());
}

Values expand_in(Graph& graph, const Operator& op, const Values& inputs, Types out_types) {
  Values outputs = op.expand({graph, op.attributes(), inputs, {graph, out_types}, graph.is_training});
  require(outputs.size() == out_types.size(), op.name(), " expands to ", outputs.size(), " outputs, not ",
          out_types.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const TensorType& made = graph.types[outputs[index].id()];
    Shape promised = out_types[index].shape;
    require(promised.merge(made.shape) && made.dtype == out_types[index].dtype, op.name(), " expands to ",
            made, ", but its inference gives ", out_types[index]);
  }
  return outputs;
}

}  // namespace mx

#include "mx/operator/backward_layout.h"

#include "mx/common/parse.h"
#include "mx/graph/graph.h"

// The attribute is a list of integers. Each of the four groups is its length, then for each slot whether it
// is present, its dtype, its rank and its sizes.

namespace mx {
namespace {

void write_group(Dims& code, const Values& values, const std::vector<bool>& is_present) {
  code.push_back(std::ssize(values));
  for (size_t index = 0; index < values.size(); ++index) {
    const Value& value = values[index];
    code.push_back(is_present[index] ? 1 : 0);
    code.push_back(static_cast<int64_t>(value.dtype()));
    code.push_back(value.rank());
    code.append(value.shape().begin(), value.shape().end());
  }
}

std::vector<BackwardLayout::Slot> read_group(const int64_t*& next, int& present) {
  std::vector<BackwardLayout::Slot> slots(*next++);
  for (BackwardLayout::Slot& slot : slots) {
    if (*next++ != 0) slot.position = present++;
    slot.type.dtype = static_cast<DType>(*next++);
    const int64_t rank = *next++;
    slot.type.shape = Shape(next, next + rank);
    next += rank;
  }
  return slots;
}

}  // namespace

BackwardLayout::BackwardLayout(const Attributes& attributes) {
  const Dims code = parse_dims(*find_attribute(attributes, key));
  const int64_t* next = code.data();
  out_grads = read_group(next, operand_count_);
  inputs = read_group(next, operand_count_);
  outputs = read_group(next, operand_count_);
  in_grads = read_group(next, result_count_);
}

Values BackwardLayout::apply(const Definition& backward, const Grad& g, const BackwardNeeds& needs) {
  if (std::ranges::count(needs.in_grads, true) == 0) return {};
  Dims code;
  write_group(code, g.out, needs.out_grads);
  write_group(code, g.in, needs.inputs);
  write_group(code, g.out, needs.outputs);
  write_group(code, g.in, needs.in_grads);

  Values operands;
  for (int output = 0; output < std::ssize(g.out); ++output) {
    if (needs.out_grads[output]) operands.push_back(g.out_grad_or_zeros(output));
  }
  for (size_t input = 0; input < g.in.size(); ++input) {
    if (needs.inputs[input]) operands.push_back(g.in[input]);
  }
  for (size_t output = 0; output < g.out.size(); ++output) {
    if (needs.outputs[output]) operands.push_back(g.out[output]);
  }
  const Values results = g.y.graph().apply(backward.create(with(g.attributes, {{key, code}})), operands);

  Values gradients(g.in.size());
  auto next = results.begin();
  for (size_t input = 0; input < gradients.size(); ++input) {
    if (needs.in_grads[input]) gradients[input] = *next++;
  }
  return gradients;
}

void BackwardLayout::ports(Ports& ports) const {
  ports.variadic("data", operand_count_);
  ports.numbered_outputs(result_count_);
}

void BackwardLayout::infer(Inference& io) const {
  for (const Slot& slot : in_grads) {
    if (slot.position < 0) continue;
    io.set_output(slot.position, slot.type.shape);
    io.set_output_dtype(slot.position, slot.type.dtype);
  }
}

}  // namespace mx

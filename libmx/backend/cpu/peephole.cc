#include "peephole.h"

namespace mx {

Graph Peephole::run(FunctionRef<Value(const Step&, const Values&)> replacement) {
  return rewrite_.copy_all([&](const Step& step) {
    if (const Value better = replacement(step, rewrite_.values(step.inputs)))
      rewrite_[step.outputs[0]] = better;
  });
}

Peephole::Maker Peephole::maker(const Value& value) {
  Graph& graph = rewrite_.graph();
  step_making_.resize(graph.types.size(), -1);
  for (; known_steps_ < graph.steps.size(); ++known_steps_)
    step_making_[graph.steps[known_steps_].outputs[0]] = static_cast<int>(known_steps_);
  if (step_making_[value.id()] < 0) return {};
  const Step& step = graph.steps[step_making_[value.id()]];
  return {step.op, graph.values(step.inputs), step.place};
}

Value Peephole::origin(Value value) {
  for (Maker made = maker(value); made.only_moves(); made = maker(value)) value = made.operands[0];
  return value;
}

bool Peephole::are_same(const Coding& a, const Coding& b) {
  const auto are_equal = [&](const Value& first, const Value& second) {
    const auto [left, right] = std::pair(origin(first), origin(second));
    return left.id() == right.id() || (left.dtype() == right.dtype() && left.known_number() &&
                                       left.known_number() == right.known_number());
  };
  return are_equal(a.scale, b.scale) && are_equal(a.zero_point, b.zero_point);
}

}  // namespace mx

#include "passes.h"

namespace mx {

Rewrite::Rewrite(const Graph& source)
    : source_(source), result_(source.is_training), mapped_(source.types.size()) {
  for (const ValueId input : source.inputs) mapped_[input] = result_.add_input(source.types[input]);
}

Values Rewrite::operands(const Step& step) {
  Values values;
  for (const ValueId input : step.inputs) values.push_back(mapped_[input]);
  return values;
}

void Rewrite::enter(const Step& step) {
  result_.current_place = step.place;
  result_.is_in_backward = step.is_backward;
}

void Rewrite::copy(const Step& step) {
  enter(step);
  const Values outputs = result_.apply(step.op, operands(step), source_.types_of(step.outputs));
  for (size_t index = 0; index < outputs.size(); ++index) mapped_[step.outputs[index]] = outputs[index];
}

Graph Rewrite::finish() {
  for (const ValueId output : source_.outputs) result_.outputs.push_back(mapped_[output].id());
  result_.remove_dead_steps();
  return std::move(result_);
}

}  // namespace mx

#include "mx/graph/rewrite.h"

#include "mx/common/interrupt.h"

namespace mx {

std::vector<bool> find_written(const Graph& graph) {
  std::vector<bool> is_written(graph.types.size());
  for (size_t index = graph.steps.size(); index-- > 0;) {
    const Step& step = graph.steps[index];
    for (size_t input = 0; input < step.inputs.size(); ++input) {
      if (step.op->mutates(input, graph.is_training)) is_written[step.inputs[input]] = true;
    }
    if (step.op->traits().is_view && is_written[step.outputs[0]]) is_written[step.inputs[0]] = true;
  }
  return is_written;
}

std::vector<bool> find_mutated(const Graph& graph) {
  std::vector<bool> is_mutated = find_written(graph);
  for (const Step& step : graph.steps) {
    if (step.op->traits().is_view && is_mutated[step.inputs[0]]) is_mutated[step.outputs[0]] = true;
  }
  return is_mutated;
}

Dataflow::Dataflow(const Graph& graph)
    : reads_(graph.count_readers()), makers_(graph.types.size()), last_readers_(graph.types.size()) {
  for (const Step& step : graph.steps) {
    makers_[step.outputs[0]] = &step;
    for (const ValueId input : step.inputs) last_readers_[input] = &step;
  }
}

std::vector<Dependence> find_dependences(const Graph& graph) {
  const std::vector<bool> is_mutated = find_mutated(graph);
  std::vector<Dependence> found(graph.types.size(), Dependence::data);
  for (size_t index = 0; index < graph.is_weight.size(); ++index) {
    if (graph.is_weight[index] && !is_mutated[graph.inputs[index]])
      found[graph.inputs[index]] = Dependence::weights;
  }
  for (const Step& step : graph.steps) {
    const auto changes = [&](ValueId id) -> bool { return is_mutated[id]; };
    if (step.op->traits().is_random || std::ranges::any_of(step.outputs, changes)) continue;
    Dependence most = Dependence::nothing;
    for (const ValueId input : step.inputs) most = std::max(most, found[input]);
    // Literals are cheaper to make again than to keep, until real work is done on them.
    if (most == Dependence::nothing && step.op->traits().is_heavy && !graph.is_weight.empty())
      most = Dependence::weights;
    for (const ValueId output : step.outputs) found[output] = most;
  }
  return found;
}

Rewrite::Rewrite(const Graph& source)
    : source_(source), result_(source.is_training), mapped_(source.types.size()) {
  result_.depends_on_sizes = source.depends_on_sizes;
  result_.is_weight = source.is_weight;
  for (const ValueId input : source.inputs)
    mapped_[input] = result_.add_input(source.types[input], source.is_resizable[input]);
}

Values Rewrite::values(std::span<const ValueId> ids) const {
  Values found;
  for (const ValueId id : ids) found.push_back(mapped_[id]);
  return found;
}

void Rewrite::enter(const Step& step) {
  check_for_interrupt();
  result_.current_place = step.place;
  result_.is_in_backward = step.is_backward;
}

void Rewrite::copy(const Step& step) {
  enter(step);
  replace(step, result_.append(step.op, values(step.inputs), source_.types_of(step.outputs)));
}

void Rewrite::replace(const Step& step, const Values& results) {
  for (size_t index = 0; index < results.size(); ++index) mapped_[step.outputs[index]] = results[index];
}

Graph Rewrite::finish() {
  for (const ValueId output : source_.outputs) result_.outputs.push_back(mapped_[output].id());
  result_.remove_dead_steps();
  return std::move(result_);
}

Graph Rewrite::copy_all(FunctionRef<void(const Step&)> improve) {
  for (const Step& step : source_.steps) {
    copy(step);
    improve(step);
  }
  return finish();
}

}  // namespace mx

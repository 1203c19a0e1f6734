#include "mx/ndarray/live_graph.h"

#include <utility>

#include "mx/kernels/convert.h"
#include "mx/storage/shared_memory.h"
#include "run_step.h"

namespace mx {

LiveGraph::LiveGraph(bool is_training, KernelRunner runner) : graph_(is_training), runner_(runner) {
  graph_.reader = [this](ValueId id) { return read(id); };
}

LiveGraph::LiveGraph(bool is_training) : LiveGraph(is_training, plain_runner) {}

Value LiveGraph::add(const NDArray& array) {
  if (arrays_.empty()) context_ = context_for_results(array.context());
  const Value value = graph_.add_input(array.type());
  arrays_.resize(graph_.types.size());
  arrays_[value.id()] = array;
  return value;
}

void LiveGraph::run_all() {
  arrays_.resize(graph_.types.size());
  for (; steps_run_ < graph_.steps.size(); ++steps_run_)
    run_step(graph_, graph_.steps[steps_run_], arrays_, context_, runner_);
  if (keeps_finished_values_) return;
  for (const ValueId id : std::exchange(graph_.finished, {})) arrays_[id] = {};
}

std::vector<double> LiveGraph::read(ValueId id) {
  run_all();
  std::vector<double> numbers(arrays_[id].shape().elements());
  arrays_[id].read([&](const View& values) { copy(values, view_of(numbers.data(), values.shape)); });
  return numbers;
}

void LiveGraph::compute(const Values& results, Arrays& outputs) {
  Graph pending(graph_.is_training);
  const auto first_pending = graph_.steps.begin() + static_cast<int64_t>(steps_run_);
  pending.steps.assign(std::make_move_iterator(first_pending), std::make_move_iterator(graph_.steps.end()));
  graph_.steps.resize(steps_run_);
  pending.types = graph_.types;
  Arrays inputs;
  for (ValueId id = 0; id < std::ssize(arrays_); ++id) {
    if (arrays_[id].is_none()) continue;
    pending.inputs.push_back(id);
    inputs.push_back(arrays_[id]);
  }
  for (const Value& result : results) pending.outputs.push_back(result.id());
  pending.remove_dead_steps();
  evaluate(pending, std::move(inputs), outputs, runner_);
}

}  // namespace mx

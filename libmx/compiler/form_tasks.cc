#include "passes.h"

namespace mx {
namespace {

// A task hands its results over only when it ends. So one ends once it has this much of finished gradients,
// which a KVStore can then send while the rest of the backward pass runs.
constexpr size_t gradient_bytes_worth_sending = size_t{1} << 20;

size_t gradient_bytes(const Plan& plan, const Step& step) {
  size_t bytes = 0;
  for (const ValueId output : step.outputs) {
    if (step.is_backward && plan.places[output].slot != Plan::in_arena)
      bytes += plan.graph.types[output].bytes();
  }
  return bytes;
}

// `writers` has, for each slot, the start of the last task that wrote it.
void add_step(const Plan& plan, const Step& step, Plan::Task& task,
              std::vector<std::optional<size_t>>& writers) {
  const auto touch = [&](ValueId id, std::vector<int>& slots) {
    // What the task has written itself, it does not need from earlier ones.
    const int slot = plan.places[id].slot;
    if (slot != Plan::in_arena && writers[slot] != task.begin) slots.push_back(slot);
    task.bytes_touched += plan.graph.types[id].bytes();
  };
  for (size_t input = 0; input < step.inputs.size(); ++input) {
    touch(step.inputs[input], task.read_slots);
    if (step.op->mutates(input, plan.graph.is_training)) touch(step.inputs[input], task.written_slots);
  }
  for (const ValueId output : step.outputs) {
    touch(output, task.written_slots);
    if (const int slot = plan.places[output].slot; slot != Plan::in_arena) writers[slot] = task.begin;
  }
  task.is_heavy = task.is_heavy || step.op->traits().is_heavy;
  task.is_random = task.is_random || step.op->traits().is_random;
  ++task.end;
}

}  // namespace

void form_tasks(Plan& plan, size_t steps_per_task) {
  size_t finished_bytes = 0;
  std::vector<std::optional<size_t>> writers(plan.graph.inputs.size() + plan.graph.outputs.size());
  for (size_t index = 0; index < plan.graph.steps.size(); ++index) {
    const Step& step = plan.graph.steps[index];
    std::vector<Plan::Task>& tasks = step.is_backward ? plan.backward : plan.forward;
    if (tasks.empty() || index - tasks.back().begin == steps_per_task ||
        finished_bytes >= gradient_bytes_worth_sending) {
      tasks.push_back({.begin = index, .end = index});
      finished_bytes = 0;
    }
    add_step(plan, step, tasks.back(), writers);
    finished_bytes += gradient_bytes(plan, step);
  }
  plan.is_read_by_backward.resize(writers.size());
  for (const Plan::Task& task : plan.backward) {
    for (const int slot : task.read_slots) plan.is_read_by_backward[slot] = true;
  }
}

}  // namespace mx

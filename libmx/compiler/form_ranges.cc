#include "passes.h"

namespace mx {
namespace {

// A range hands its results over only when it ends. So one ends once it has this much of finished gradients,
// which a KVStore can then send while the rest of the backward pass runs.
constexpr size_t gradient_bytes_worth_sending = size_t{1} << 20;

size_t gradient_bytes(const Program& program, const Step& step) {
  size_t bytes = 0;
  for (const ValueId output : step.outputs) {
    if (step.is_backward && program.places[output].slot != Program::in_arena)
      bytes += program.graph.types[output].bytes();
  }
  return bytes;
}

// `writers` has, for each slot, the start of the last range that wrote it.
void add_step(const Program& program, const Step& step, Program::Range& range,
              std::vector<std::optional<size_t>>& writers) {
  const auto touch = [&](ValueId id, std::vector<int>& slots) {
    // What the range has written itself, it does not need from earlier tasks.
    const int slot = program.places[id].slot;
    if (slot != Program::in_arena && writers[slot] != range.begin) slots.push_back(slot);
    range.bytes_touched += program.graph.types[id].bytes();
  };
  for (size_t input = 0; input < step.inputs.size(); ++input) {
    touch(step.inputs[input], range.read_slots);
    if (step.op->mutates(input, program.graph.is_training)) touch(step.inputs[input], range.written_slots);
  }
  for (const ValueId output : step.outputs) {
    touch(output, range.written_slots);
    if (const int slot = program.places[output].slot; slot != Program::in_arena) writers[slot] = range.begin;
  }
  range.is_heavy = range.is_heavy || step.op->traits().is_heavy;
  range.is_random = range.is_random || step.op->traits().is_random;
  ++range.end;
}

}  // namespace

void form_ranges(Program& program, size_t steps_per_task) {
  size_t finished_bytes = 0;
  std::vector<std::optional<size_t>> writers(program.graph.inputs.size() + program.graph.outputs.size());
  for (size_t index = 0; index < program.graph.steps.size(); ++index) {
    const Step& step = program.graph.steps[index];
    std::vector<Program::Range>& ranges = step.is_backward ? program.backward : program.forward;
    if (ranges.empty() || index - ranges.back().begin == steps_per_task ||
        finished_bytes >= gradient_bytes_worth_sending) {
      ranges.push_back({.begin = index, .end = index});
      finished_bytes = 0;
    }
    add_step(program, step, ranges.back(), writers);
    finished_bytes += gradient_bytes(program, step);
  }
  program.is_read_by_backward.resize(writers.size());
  for (const Program::Range& range : program.backward) {
    for (const int slot : range.read_slots) program.is_read_by_backward[slot] = true;
  }
}

}  // namespace mx

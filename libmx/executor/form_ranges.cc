#include "passes.h"

namespace mx {
namespace {

void add_step(const Program& program, const Step& step, Program::Range& range) {
  const auto touch = [&](ValueId id, std::vector<int>& slots) {
    if (const int slot = program.places[id].slot; slot != Program::in_arena) slots.push_back(slot);
    range.bytes_touched += program.graph.types[id].bytes();
  };
  for (size_t input = 0; input < step.inputs.size(); ++input) {
    touch(step.inputs[input], range.read_slots);
    if (step.op->mutates(input, program.graph.is_training)) touch(step.inputs[input], range.written_slots);
  }
  for (const ValueId output : step.outputs) touch(output, range.written_slots);
  range.is_heavy = range.is_heavy || step.op->traits().is_heavy;
  range.is_random = range.is_random || step.op->traits().is_random;
  ++range.end;
}

}  // namespace

void form_ranges(Program& program, size_t steps_per_task) {
  for (size_t index = 0; index < program.graph.steps.size(); ++index) {
    const Step& step = program.graph.steps[index];
    std::vector<Program::Range>& ranges = step.is_backward ? program.backward : program.forward;
    if (ranges.empty() || index - ranges.back().begin == steps_per_task)
      ranges.push_back({.begin = index, .end = index});
    add_step(program, step, ranges.back());
  }
}

}  // namespace mx

#include "mx/runtime/instance.h"

#include <utility>

#include "constant_cache.h"
#include "mx/common/error.h"
#include "mx/ndarray/invoke.h"
#include "mx/profiler/spans.h"
#include "mx/storage/shared_memory.h"

namespace mx {
namespace {

struct RangeTask {
  std::shared_ptr<const Program> program;
  const Program::Range* range;
  NDArray arena;
  std::shared_ptr<const std::vector<NDArray>> slots;
  std::vector<RandomKey> random_keys;  // one for each random step, however steps are cut into tasks
  uint64_t profiled_pass;

  void operator()() const {
    char* const base = arena.view().as<char>();
    const auto fill = [&](SmallVector<View, 8>& views, const ValueIds& ids) {
      views.clear();
      for (const ValueId id : ids) {
        const Program::Place& place = program->places[id];
        const TensorType& type = program->graph.types[id];
        views.push_back(
            {place.slot == Program::in_arena ? base + place.offset : (*slots)[place.slot].view().data,
             type.shape, type.dtype});
      }
    };
    SmallVector<View, 8> in;
    SmallVector<View, 8> out;
    auto next_key = random_keys.begin();
    for (size_t index = range->begin; index < range->end; ++index) {
      const Step& step = program->graph.steps[index];
      at_place([&] { return step.place; },
               [&] {
                 fill(in, step.inputs);
                 fill(out, step.outputs);
                 const profiler::KernelSpan span(
                     profiler::layer_call(step.place, step.is_backward, profiled_pass), step.op->name(), out);
                 step.op->run({in, out, program->graph.is_training,
                               step.op->traits().is_random ? *next_key++ : RandomKey()});
               });
    }
  }
};

NDArray arena_for(const Program& program, Context context) {
  NDArray arena({{static_cast<int64_t>(program.arena_bytes)}, DType::uint8}, context_for_results(context));
  arena.variable()->set_holds_results(true);
  return arena;
}

}  // namespace

Instance::Instance(std::shared_ptr<const Program> program, Context context)
    : program_(std::move(program)),
      arena_(arena_for(*program_, context)),
      slots_(program_->graph.inputs.size() + program_->graph.outputs.size()),
      constants_(program_->constants.size()) {}

void Instance::attach(std::span<const NDArray> variables, std::span<const NDArray> outputs) {
  queued_slots_.reset();
  auto next_slot = std::ranges::copy(variables, slots_.begin()).out;
  for (size_t index = 0; index < constants_.size(); ++index) {
    refresh(constants_[index], program_->constants[index], variables);
    next_slot = std::ranges::copy(constants_[index]->results, next_slot).out;
  }
  std::ranges::copy(outputs, slots_.begin() + std::ssize(program_->graph.inputs));
}

void Instance::detach() {
  queued_slots_.reset();
  std::ranges::fill(slots_, NDArray());
}

// The new one takes no memory until it is used.
NDArray Instance::release_arena() { return std::exchange(arena_, arena_for(*program_, arena_.context())); }

void Instance::offer_arena(NDArray arena) {
  if (std::cmp_greater_equal(arena.type().bytes(), program_->arena_bytes)) arena_ = std::move(arena);
}

void Instance::forward() {
  for (size_t index = 0; index < program_->forward.size(); ++index) forward_range(index);
}

void Instance::forward_range(size_t index) {
  if (index == 0) profiled_pass_ = profiler::start_pass();
  // A range that continues the pass reads the arena, and so is skipped if an earlier one failed.
  engine::Access access{{}, {arena_.variable()}};
  if (index > 0) access.reads.push_back(arena_.variable());
  push(program_->forward[index], std::move(access));
}

void Instance::backward(std::span<const NDArray> head_gradients, std::span<const NDArray> gradients) {
  queued_slots_.reset();
  std::ranges::copy(head_gradients, slots_.begin() + static_cast<int64_t>(program_->variable_count));
  size_t next_input = program_->variable_count + head_gradients.size();
  const size_t first_gradient = program_->graph.inputs.size() + program_->forward_output_count;
  for (size_t index = 0; index < gradients.size(); ++index) {
    slots_[first_gradient + index] = gradients[index];
    if (program_->requests[index] == GradRequest::add) slots_[next_input++] = gradients[index];
  }
  profiled_pass_ = profiler::start_pass();
  // The pass changes nothing that the forward pass saved, so it may be tried again after a failure.
  for (const Program::Range& range : program_->backward)
    push(range, {{arena_.variable()}, {{arena_.variable(), engine::no_bytes}}});
}

void Instance::push(const Program::Range& range, engine::Access access) {
  for (const int slot : range.read_slots) access.reads.push_back(slots_[slot].variable());
  for (const int slot : range.written_slots) {
    access.writes.push_back(slots_[slot].as_written());
    slots_[slot].set_meaning(Meaning::unknown);
  }
  if (!queued_slots_) queued_slots_ = std::make_shared<const std::vector<NDArray>>(slots_);
  RangeTask task{program_, &range, arena_, queued_slots_, {}, profiled_pass_};
  for (size_t index = range.begin; range.is_random && index < range.end; ++index) {
    if (program_->graph.steps[index].op->traits().is_random) task.random_keys.push_back(next_random_key());
  }
  submit(std::move(task), access, {range.bytes_touched, range.is_heavy});
}

}  // namespace mx

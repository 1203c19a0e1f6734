#include "instance.h"

#include "mx/common/error.h"
#include "mx/ndarray/invoke.h"
#include "mx/profiler/spans.h"
#include "mx/storage/pool.h"

namespace mx {
namespace {

struct QueuedSteps {
  std::shared_ptr<const Plan> plan;
  const Plan::Task* task;
  NDArray arena;
  std::shared_ptr<void> device_arena;
  std::shared_ptr<const std::vector<NDArray>> slots;
  std::vector<RandomKey> random_keys;  // one for each random step, however steps are cut into tasks
  uint64_t profiled_pass;

  void operator()() const {
    char* const host_arena = arena.view().as<char>();
    const auto address_of = [&](const Plan::Place& place) -> void* {
      if (place.slot != Plan::in_arena) return (*slots)[place.slot].view().data;
      return (place.is_on_device ? static_cast<char*>(device_arena.get()) : host_arena) + place.offset;
    };
    const auto fill = [&](SmallVector<View, 8>& views, const ValueIds& ids) {
      views.clear();
      for (const ValueId id : ids) {
        const TensorType& type = plan->graph.types[id];
        views.push_back({address_of(plan->places[id]), type.shape, type.dtype});
      }
    };
    SmallVector<View, 8> in;
    SmallVector<View, 8> out;
    auto next_key = random_keys.begin();
    for (size_t index = task->begin; index < task->end; ++index) {
      const Step& step = plan->graph.steps[index];
      at_place([&] { return step.place; },
               [&] {
                 fill(in, step.inputs);
                 fill(out, step.outputs);
                 const profiler::KernelSpan span(
                     profiler::layer_call(step.place, step.is_backward, profiled_pass), step.op->name(), out);
                 plan->kernels[index]({in, out, plan->graph.is_training,
                                       step.op->traits().is_random ? *next_key++ : RandomKey()});
               });
    }
  }
};

std::shared_ptr<void> device_arena_for(const Plan& plan) {
  if (plan.device_arena_bytes == 0) return nullptr;
  MemoryPool& pool = plan.device->pool();
  const size_t bytes = plan.device_arena_bytes;
  return {pool.allocate(bytes), [&pool, bytes](void* memory) { pool.release(memory, bytes); }};
}

}  // namespace

Instance::Instance(std::shared_ptr<PlanCache> segment, std::shared_ptr<const Plan> plan)
    : segment_(std::move(segment)), plan_(std::move(plan)), device_arena_(device_arena_for(*plan_)) {}

void Instance::attach(std::span<const NDArray> variables, std::span<const NDArray> outputs) {
  const Graph& graph = plan_->graph;
  std::vector<NDArray> slots;
  slots.reserve(graph.inputs.size() + graph.outputs.size());
  slots.assign(variables.begin(), variables.end());
  segment_->constants.append_results(plan_->constants, slots);
  slots.resize(graph.inputs.size() + graph.outputs.size());
  std::ranges::copy(outputs, slots.begin() + std::ssize(graph.inputs));
  slots_ = std::make_shared<const std::vector<NDArray>>(std::move(slots));
}

void Instance::forward() {
  for (size_t index = 0; index < plan_->forward.size(); ++index) forward_task(index);
}

void Instance::forward_task(size_t index) {
  if (!has_arena()) loan_ = segment_->arenas->lend(plan_->arena_bytes, !plan_->backward.empty());
  if (index == 0) profiled_pass_ = profiler::start_pass();
  // A task that continues the pass reads the arena, and so is skipped if an earlier one failed.
  engine::Access access{{}, {arena().variable()}};
  if (index > 0) access.reads.push_back(arena().variable());
  push(plan_->forward[index], slots_, std::move(access));
}

void Instance::backward(std::span<const NDArray> head_gradients, std::span<const NDArray> gradients) {
  const auto slots = std::make_shared<std::vector<NDArray>>(*slots_);
  std::ranges::copy(head_gradients, slots->begin() + static_cast<int64_t>(plan_->variable_count));
  size_t next_input = plan_->variable_count + head_gradients.size();
  const size_t first_gradient = plan_->graph.inputs.size() + plan_->forward_output_count;
  for (size_t index = 0; index < gradients.size(); ++index) {
    (*slots)[first_gradient + index] = gradients[index];
    if (plan_->requests[index] == GradRequest::add) (*slots)[next_input++] = gradients[index];
  }
  profiled_pass_ = profiler::start_pass();
  // The pass changes nothing that the forward pass saved, so it may be tried again after a failure.
  for (const Plan::Task& task : plan_->backward)
    push(task, slots, {{arena().variable()}, {{arena().variable(), engine::no_bytes}}});
}

void Instance::push(const Plan::Task& task, const Slots& slots, engine::Access access) {
  for (const int slot : task.read_slots) access.reads.push_back((*slots)[slot].variable());
  for (const int slot : task.written_slots) {
    access.writes.push_back((*slots)[slot].as_written());
    (*slots)[slot].set_meaning(Meaning::unknown);
  }
  QueuedSteps steps{plan_, &task, arena(), device_arena_, slots, {}, profiled_pass_};
  for (size_t index = task.begin; task.is_random && index < task.end; ++index) {
    if (plan_->graph.steps[index].op->traits().is_random) steps.random_keys.push_back(next_random_key());
  }
  submit(std::move(steps), access, {task.bytes_touched, task.is_heavy, plan_->backward.empty()});
}

}  // namespace mx

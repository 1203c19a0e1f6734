#pragma once

#include "plan_cache.h"

namespace mx {

/// A Plan with arrays and an arena. It holds one forward pass, until the next replaces it.
class Instance {
 public:
  Instance(std::shared_ptr<PlanCache> segment, std::shared_ptr<const Plan> plan);
  ~Instance() { give_up_arena(); }
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  const Plan& plan() const { return *plan_; }

  /// Chooses the arrays of the next pass, and brings the plan's constants up to date.
  void attach(std::span<const NDArray> variables, std::span<const NDArray> outputs);
  /// Queues the forward pass, or one of its tasks.
  void forward();
  void forward_task(size_t index);
  /// Queues the backward pass; it may be repeated. Head gradients that are not needed may be none.
  void backward(std::span<const NDArray> head_gradients, std::span<const NDArray> gradients);

  /// Leaves the arena to the program's next pass. This one must start again if it is to go on.
  void give_up_arena() { segment_->arenas->take_back(std::exchange(loan_, {})); }
  bool has_arena() const { return !loan_.empty(); }

 private:
  using Slots = std::shared_ptr<const std::vector<NDArray>>;

  const NDArray& arena() const { return loan_.front().memory; }
  void push(const Plan::Task& task, const Slots& slots, engine::Access access);

  std::shared_ptr<PlanCache> segment_;
  std::shared_ptr<const Plan> plan_;
  Slots slots_;
  IdleArenas::Loan loan_;
  std::shared_ptr<void> device_arena_;  // the variable of the host's arena stands for it too
  uint64_t profiled_pass_ = 0;
};

}  // namespace mx

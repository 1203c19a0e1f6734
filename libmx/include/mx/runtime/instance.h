#pragma once

#include "mx/compiler/program.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

/// A Program with an arena to run in. It holds one forward pass, until the next replaces it.
class Instance {
 public:
  Instance(std::shared_ptr<const Program> program, Context context);

  const Program& program() const { return *program_; }

  /// Chooses the arrays of the next pass, and brings cached constants up to date.
  void attach(std::span<const NDArray> variables, std::span<const NDArray> outputs);
  /// Lets go of those arrays.
  void detach();
  /// Gives up the arena, and with it the last pass.
  NDArray release_arena();
  /// Runs the next passes in `arena`, if that is large enough.
  void offer_arena(NDArray arena);
  /// Queues the forward pass, or one of its ranges.
  void forward();
  void forward_range(size_t index);
  /// Queues the backward pass; it may be repeated. Head gradients that are not needed may be none.
  void backward(std::span<const NDArray> head_gradients, std::span<const NDArray> gradients);

  /// The results of one Program::Constant, and the state of its inputs when they were computed.
  struct CachedConstant;

 private:
  void push(const Program::Range& range, engine::Access access);

  std::shared_ptr<const Program> program_;
  NDArray arena_;
  std::vector<NDArray> slots_;
  std::shared_ptr<const std::vector<NDArray>> queued_slots_;  // one copy for all the tasks of a pass
  std::vector<std::shared_ptr<const CachedConstant>> constants_;
  uint64_t profiled_pass_ = 0;
};

}  // namespace mx

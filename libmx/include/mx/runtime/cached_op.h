#pragma once

#include "mx/runtime/program.h"

namespace mx {

/// A symbol called as a function. It follows the calling thread's autograd flags, and may be called from many
/// threads at once.
class CachedOp {
 public:
  /// Of MXNet's `flags`, "param_indices" tells which inputs are weights. The others change nothing.
  CachedOp(const Symbol& symbol, const Attributes& flags);

  const std::shared_ptr<const Program>& program() const { return program_; }

  /// `inputs` are in the order of InputKind::all. `outputs` is empty, or holds arrays to write to.
  void call(std::span<const NDArray> inputs, Arrays& outputs) const;

  /// Gets the name of each value or gradient, that of its operator, and the array. Not to be set during
  /// another's call.
  using Monitor = std::function<void(const std::string&, const std::string&, const NDArray&)>;
  void set_monitor(Monitor monitor, bool sees_inputs);

 private:
  std::shared_ptr<const Program> program_;
  std::shared_ptr<Watcher> watcher_;  // once there has been a monitor
};

}  // namespace mx

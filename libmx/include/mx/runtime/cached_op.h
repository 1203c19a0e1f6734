#pragma once

#include "mx/common/lru_cache.h"
#include "mx/compiler/program.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

class InstancePool;

/// A symbol called as a function. It is compiled for each kind of input that it meets, follows the
/// calling thread's autograd flags, and may be called from many threads at once.
class CachedOp {
 public:
  /// `flags` are MXNet's hints for tuning. They are checked, and change nothing.
  CachedOp(const Symbol& symbol, const Attributes& flags);

  /// `inputs` are in the order of InputKind::all. `outputs` is empty, or holds arrays to write to.
  void call(std::span<const NDArray> inputs, Arrays& outputs);

  /// Gets the name of each value, that of its operator, and the value. Not to be set during another's call.
  using Monitor = std::function<void(const std::string&, const std::string&, const NDArray&)>;
  void set_monitor(Monitor monitor, bool sees_inputs);

 private:
  Arrays call_monitored(std::span<const NDArray> inputs) const;
  Arrays call_compiled(std::span<const NDArray> inputs);
  std::shared_ptr<const Program> program_for(std::span<const NDArray> inputs, const CompileOptions& options);

  std::shared_ptr<const Symbol> symbol_;
  OperatorRef op_;
  bool can_be_compiled_;
  bool has_sparse_gradient_;
  LruCache<std::string, std::shared_ptr<const Program>> programs_;
  std::shared_ptr<InstancePool> instances_;
  Monitor monitor_;
  bool monitor_sees_inputs_ = false;
};

}  // namespace mx

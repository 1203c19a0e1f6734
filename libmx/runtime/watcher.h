#pragma once

#include <functional>

#include "mx/ndarray/ndarray.h"
#include "mx/symbol/symbol.h"

namespace mx {

/// Shows a monitor what goes through each operator, forward and backward, under MXNet's names.
/// A backward pass reaches the monitor that is set by then, and none once the watcher has gone.
class Watcher : public std::enable_shared_from_this<Watcher> {
 public:
  using Monitor = std::function<void(const std::string& name, const std::string& op, const NDArray& value)>;

  /// MXNet's executors and CachedOps spell gradients differently, and only the former show variables.
  enum class Owner : uint8_t { executor, cached_op };

  explicit Watcher(Owner owner) : owner_(owner) {}

  void set(Monitor monitor, bool sees_inputs);
  bool is_set() const { return static_cast<bool>(monitor_); }

  /// Shows the inputs of `node`, and replaces them with aliases whose gradients will be shown.
  void before(const NodeRef& node, Arrays& inputs) const;
  void after(const NodeRef& node, const Arrays& outputs) const;

 private:
  class GradientTap;

  void show(const std::string& name, const std::string& op, const NDArray& value) const;
  void tap_gradients(const NodeRef& node, Arrays& inputs) const;

  Owner owner_;
  Monitor monitor_;
  bool sees_inputs_ = false;
};

}  // namespace mx

#pragma once

#include "mx/autograd/autograd.h"
#include "mx/ndarray/stamp.h"

namespace mx {

/// The node that made an array, or that stands for it if it is a variable or a constant.
struct TapeEntry : Entry {
  /// If the user made the array as a view, the entry that the array behind it had then.
  std::shared_ptr<TapeEntry> base = nullptr;
  /// A recorded write has replaced this value, so the tape no longer describes its views.
  bool is_overwritten = false;
};

namespace autograd {

/// A value that a backward pass will read, and the proof that it has not changed.
class SavedArray {
 public:
  SavedArray() = default;
  explicit SavedArray(const NDArray& array);
  SavedArray(SavedArray&&) = default;
  ~SavedArray();

  bool is_empty() const { return array_.is_none(); }
  /// A view that is off the tape. Fails if the storage has been written since.
  NDArray restore(const std::string& name) const;

 private:
  NDArray array_;
  const SavedCheck* private_check_ = nullptr;
  Stamp stamp_;  // without that
};

/// How the gradients of one recorded call are computed.
class Backward {
 public:
  virtual ~Backward() = default;

  /// One gradient for each input of `node`; none where it is zero or not wanted. `out_grads` may hold nones.
  virtual Arrays run(const NodeRef& node, const Arrays& out_grads, const std::vector<bool>& is_wanted) = 0;
  /// For each output of `node`, whether its gradient may make a difference to those that are wanted.
  virtual std::vector<bool> needed_out_grads(const Node& node, const std::vector<bool>& /*is_wanted*/) const {
    return std::vector(node.output_count(), true);
  }
  /// Whether it has a loss layer, and so must run even if no gradient flows into it.
  virtual bool starts_gradient() const { return false; }
};

/// Every node on a tape is one of these.
struct TapeNode : Node {
  bool requires_gradient = false;
  bool is_freed = false;               ///< By a backward pass.
  std::unique_ptr<Backward> backward;  ///< Null where no gradient flows.

  // For `recorded_symbol`. Beside the kernels of a call stands a node for the call as a whole.
  struct CallResult {
    int output;
    Entry of_call;
  };
  std::vector<CallResult> result_of;

  // For marked variables.
  GradRequest request = GradRequest::null;
  NDArray gradient;
  std::atomic<bool> is_fresh = false;  ///< Threads may differentiate for the same variable.
};

inline TapeNode& tape_node(const NodeRef& node) { return static_cast<TapeNode&>(*node); }

/// The tape entry of `array`, which becomes a constant if it has none or a freed one.
Entry entry_of(const NDArray& array);

/// A node that applies `op` to `inputs`, without its Backward.
std::shared_ptr<TapeNode> make_tape_node(OperatorRef op, std::span<const NDArray> inputs);

/// Puts `node` on the tape as the maker of `outputs`.
void attach_outputs(const std::shared_ptr<TapeNode>& node, std::span<const NDArray> outputs);

/// Runs `compute`, which records steps and fills in `outputs`, as one call of `op`. Inputs that no step reads
/// still get a gradient: zero.
void record_call(const OperatorRef& op, std::span<const NDArray> inputs, const Arrays& outputs,
                 FunctionRef<void()> compute);

/// Passes the `outputs` of `op` through one node, so that a backward pass from any reaches the makers of all.
void join_outputs(const OperatorRef& op, Arrays& outputs);

/// `saved`, restored as the output `entry`, so that a recorded backward pass is differentiable.
NDArray restore_at(const SavedArray& saved, const Entry& entry, const std::string& name);

/// Like mx::evaluate, and recorded if this thread is recording.
void evaluate_and_record(const Graph& graph, Arrays inputs, Arrays& outputs, bool may_alias);

/// Fails if writing to `array` now would spoil a gradient that is being recorded.
void check_writable(const NDArray& array);

}  // namespace autograd
}  // namespace mx

#pragma once

#include "mx/compiler/grad_request.h"
#include "mx/ndarray/invoke.h"
#include "mx/symbol/topology.h"

/// \file
/// Gradients of eager code. While recording, each operator leaves a node on a tape; the nodes are
/// those of a Symbol. Its gradient rule is traced into a small Graph, which tells what must be kept
/// and is what `backward` runs. Recording that run gives higher derivatives.

namespace mx::autograd {

/// Per-thread flags. The setters return the old value.
bool is_recording();
bool is_training();
bool set_recording(bool on);
bool set_training(bool on);

/// Fails if an array that a backward pass is about to read has changed since it was saved.
using SavedCheck = std::function<void(const NDArray&)>;

/// Sets the flags for the lifetime of the object.
class ModeScope {
 public:
  /// With `check`, which must outlive it, the tape is private to the caller: it guards no array itself.
  ModeScope(bool recording, bool training, const SavedCheck* check = nullptr);
  ~ModeScope();
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;

 private:
  bool was_recording_;
  bool was_training_;
  const SavedCheck* outer_check_;
};

/// Like mx::invoke, and recorded if this thread is recording.
void apply(const Invocation& call, Arrays& outputs);
/// The first output of the operator `name` in this thread's mode, written to `output` unless that is none.
NDArray apply(std::string_view name, std::span<const NDArray> inputs, Attributes attributes = {},
              NDArray output = {});

/// Copies each source to its target, as if all were read before any is written.
void copy_all(std::vector<NDArray> sources, std::span<const NDArray> targets);

/// Views that pass gradients back to `array` if this thread is recording.
NDArray slice(const NDArray& array, int64_t begin, int64_t end);
NDArray at(const NDArray& array, int64_t index);
NDArray reshape(const NDArray& array, const Shape& shape);

/// Lets `write` put constants into `array`. Fails if that would spoil a gradient that is being recorded.
void overwrite(const NDArray& array, FunctionRef<void()> write);

/// Makes `array` a variable, whose gradient `backward` stores in `gradient`.
void mark_variable(const NDArray& array, GradRequest request, const NDArray& gradient);
/// The array that a variable's gradient is stored in; none if there is none.
NDArray gradient_of(const NDArray& array);
/// Whether `backward` has reached the variable since this was last cleared.
bool has_fresh_gradient(const NDArray& array);
void set_fresh_gradient(const NDArray& array, bool is_fresh);

struct BackwardOptions {
  bool retains_graph = false;
  bool creates_graph = false;  ///< Record the backward pass too, for the gradients that are returned.
};

/// Differentiates `heads`, weighted by `head_gradients`, in which missing or none entries are ones.
/// With `variables`, returns their gradients; without, stores those of all marked variables.
Arrays backward(std::span<const NDArray> heads, std::span<const NDArray> head_gradients,
                std::span<const NDArray> variables, const BackwardOptions& options);

/// For each of `heads`, whether its gradient makes a difference. That of a loss layer does not.
std::vector<bool> needs_head_gradients(std::span<const NDArray> heads);

/// The recorded computation of `array`, in the operators that were called.
Symbol recorded_symbol(const NDArray& array);

}  // namespace mx::autograd

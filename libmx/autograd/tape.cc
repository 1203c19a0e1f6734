#include "mx/autograd/tape.h"

#include <utility>

#include "mx/common/error.h"
#include "mx/common/fork.h"

namespace mx::autograd {
namespace {

thread_local bool recording = false;
thread_local bool training = false;
thread_local const SavedCheck* private_check = nullptr;

TapeNode* marked_node(const NDArray& array) {
  if (array.is_none() || array.tape_entry() == nullptr) return nullptr;
  TapeNode& node = tape_node(array.tape_entry()->node);
  return node.is_variable() ? &node : nullptr;
}

}  // namespace

bool is_recording() { return recording; }
bool is_training() { return training; }
bool set_recording(bool on) { return std::exchange(recording, on); }
bool set_training(bool on) { return std::exchange(training, on); }

ModeScope::ModeScope(bool recording, bool training, const SavedCheck* check)
    : was_recording_(set_recording(recording)),
      was_training_(set_training(training)),
      outer_check_(std::exchange(private_check, check)) {}

ModeScope::~ModeScope() {
  set_recording(was_recording_);
  set_training(was_training_);
  private_check = outer_check_;
}

SavedArray::SavedArray(const NDArray& array) : array_(array.alias()), private_check_(private_check) {
  if (private_check_ != nullptr) return;
  stamp_ = Stamp(array);
  ++array_.tape_readers();
}

SavedArray::~SavedArray() {
  if (!is_empty() && private_check_ == nullptr) --array_.tape_readers();
}

NDArray SavedArray::restore(const std::string& name) const {
  if (private_check_ != nullptr) (*private_check_)(array_);
  require(private_check_ != nullptr || stamp_.matches(array_), "it needs the old value of ", name, " ",
          array_.shape(),
          ", which was overwritten after it was recorded; run backward first, or write to a copy");
  return array_.alias();
}

Entry entry_of(const NDArray& array) {
  static Mutex mutex;                   // threads may record with the same constant
  std::shared_ptr<TapeEntry> replaced;  // freed outside the lock
  const std::lock_guard lock(mutex);
  std::shared_ptr<TapeEntry>& entry = array.tape_entry();
  if (entry == nullptr || tape_node(entry->node).is_freed)
    replaced =
        std::exchange(entry, std::make_shared<TapeEntry>(TapeEntry{{std::make_shared<TapeNode>(), 0}}));
  require(entry->base == nullptr || !entry->base->is_overwritten, "the array behind a view ", array.shape(),
          " was written while recording, so its gradient would be wrong; take the view after the write");
  return {entry->node, entry->output};
}

std::shared_ptr<TapeNode> make_tape_node(OperatorRef op, std::span<const NDArray> inputs) {
  auto node = std::make_shared<TapeNode>();
  node->op = std::move(op);
  node->inputs.reserve(inputs.size());
  for (const NDArray& input : inputs) {
    node->inputs.push_back(entry_of(input));
    node->requires_gradient =
        node->requires_gradient || tape_node(node->inputs.back().node).requires_gradient;
  }
  return node;
}

void attach_outputs(const std::shared_ptr<TapeNode>& node, std::span<const NDArray> outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].tape_entry() = std::make_shared<TapeEntry>(TapeEntry{{node, static_cast<int>(index)}});
  }
}

NDArray restore_at(const SavedArray& saved, const Entry& entry, const std::string& name) {
  if (saved.is_empty()) return {};
  NDArray array = saved.restore(name);
  if (is_recording()) array.tape_entry() = std::make_shared<TapeEntry>(TapeEntry{entry});
  return array;
}

void check_writable(const NDArray& array) {
  if (!is_recording() || array.is_none()) return;
  require(array.tape_readers() == 0, "cannot write to an array ", array.shape(),
          " while recording, because a gradient needs its value; assign the result to a new array");
  const TapeNode* variable = marked_node(array);
  require(variable == nullptr || !variable->requires_gradient, "cannot write to a variable ", array.shape(),
          " while recording; write under autograd.pause(), or to a copy");
}

void mark_variable(const NDArray& array, GradRequest request, const NDArray& gradient) {
  require(request == GradRequest::null || !gradient.is_none(), "a variable needs an array for its gradient");
  require(gradient.is_none() || gradient.shape() == array.shape(), "the gradient of a variable of shape ",
          array.shape(), " cannot have another shape");
  auto node = std::make_shared<TapeNode>();
  node->requires_gradient = request != GradRequest::null;
  node->request = request;
  // An alias stays off the tape, so the node never owns a tape that leads back to itself.
  if (!gradient.is_none()) {
    node->gradient = gradient.alias();
    gradient.variable()->set_holds_results(request == GradRequest::write);
  }
  attach_outputs(node, {&array, 1});
}

NDArray gradient_of(const NDArray& array) {
  const TapeNode* variable = marked_node(array);
  return variable == nullptr || variable->gradient.is_none() ? NDArray() : variable->gradient.alias();
}

bool has_fresh_gradient(const NDArray& array) {
  const TapeNode* variable = marked_node(array);
  return variable != nullptr && variable->is_fresh;
}

void set_fresh_gradient(const NDArray& array, bool is_fresh) {
  TapeNode* variable = marked_node(array);
  require(variable != nullptr, "the array is not a variable; call attach_grad first");
  variable->is_fresh = is_fresh;
}

}  // namespace mx::autograd

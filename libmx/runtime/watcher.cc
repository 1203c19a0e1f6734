#include "watcher.h"

#include "mx/autograd/tape.h"
#include "mx/graph/registry.h"
#include "mx/ndarray/array_operator.h"

namespace mx {
namespace {

// MXNet calls a lone input "data" for these operators, and "input0" for all others.
constexpr std::string_view operators_that_name_data =
    " Custom Dropout GridGenerator IdentityAttachKLSparseReg L2Normalization LRN LeakyReLU MakeLoss Pad "
    "Pooling Pooling_v1 SequenceLast SequenceMask SequenceReverse SliceChannel SwapAxis _NDArray _Native "
    "_contrib_BilinearResize2D _contrib_MultiBoxPrior _contrib_fft _contrib_ifft _contrib_index_array "
    "_contrib_quadratic _histogram _image_normalize _image_to_tensor _ravel_multi_index _split_v2 "
    "_unravel_index all_finite col2im depth_to_space diag im2col log_softmax moments repeat reverse softmax "
    "space_to_depth squeeze tile ";

std::string monitored_input_name(const Operator& op, size_t input) {
  const std::string& port = op.inputs()[input].name;
  const bool is_numbered = op.inputs().size() == 1 && port == "data" &&
                           operators_that_name_data.find(text(" ", op.name(), " ")) == std::string_view::npos;
  return is_numbered ? "input0" : port;
}

}  // namespace

/// Stands on the tape between an operator and those of its inputs that have a gradient.
class Watcher::GradientTap final : public autograd::Backward {
 public:
  struct Input {
    TensorType type;
    Context context;
    int tapped;  ///< Its place among the tap's inputs, or -1.
  };

  GradientTap(std::weak_ptr<const Watcher> watcher, NodeRef layer, std::vector<Input> inputs)
      : watcher_(std::move(watcher)), layer_(std::move(layer)), inputs_(std::move(inputs)) {}

  Arrays run(const NodeRef& /*node*/, const Arrays& gradients,
             const std::vector<bool>& /*is_wanted*/) override {
    const std::shared_ptr<const Watcher> watcher = watcher_.lock();
    for (size_t index = 0; watcher && index < inputs_.size(); ++index) {
      const auto& [type, context, tapped] = inputs_[index];
      const std::string port = watcher->owner_ == Owner::cached_op ? text(index)
                               : inputs_.size() == 1               ? "output"
                                                                   : text("output", index);
      const bool is_computed = tapped >= 0 && !gradients[tapped].is_none();
      watcher->show(text(layer_->name, "_backward_", port), text("_backward_", layer_->op->name()),
                    is_computed ? gradients[tapped] : zeros(type, context));
    }
    return gradients;
  }

  std::vector<bool> needed_out_grads(const Node& /*node*/,
                                     const std::vector<bool>& is_wanted) const override {
    return is_wanted;
  }

 private:
  std::weak_ptr<const Watcher> watcher_;
  NodeRef layer_;
  std::vector<Input> inputs_;
};

void Watcher::set(Monitor monitor, bool sees_inputs) {
  monitor_ = std::move(monitor);
  sees_inputs_ = sees_inputs;
}

void Watcher::show(const std::string& name, const std::string& op, const NDArray& value) const {
  const Monitor monitor = monitor_;  // it may replace itself
  // What it computes is no part of the pass.
  const autograd::ModeScope mode(false, autograd::is_training());
  const LastingStates::Scope states(nullptr);
  if (monitor) monitor(name, op, value.alias());
}

void Watcher::before(const NodeRef& node, Arrays& inputs) const {
  for (size_t input = 0; sees_inputs_ && input < inputs.size(); ++input) {
    const Node& source = *node->inputs[input].node;
    if (source.is_variable() && owner_ == Owner::executor) show(source.name, "", inputs[input]);
    show(text(node->name, "_", monitored_input_name(*node->op, input)), node->op->name(), inputs[input]);
  }
  if (autograd::is_recording()) tap_gradients(node, inputs);
}

void Watcher::after(const NodeRef& node, const Arrays& outputs) const {
  // A host call hides only its state. MXNet's CachedOp has hidden outputs only for a backward pass.
  const bool shows_hidden =
      !node->op->traits().reads_values && (owner_ == Owner::executor || autograd::is_recording());
  for (int output = 0; output < node->output_count(); ++output) {
    if (shows_hidden || !node->op->outputs()[output].is_hidden)
      show(Entry{node, output}.name(), node->op->name(), outputs[output]);
  }
}

void Watcher::tap_gradients(const NodeRef& node, Arrays& inputs) const {
  std::vector<GradientTap::Input> shown;
  Arrays sources;
  Arrays aliases;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (node->op->mutates(index, true)) continue;
    NDArray& input = inputs[index];
    const bool varies = autograd::tape_node(autograd::entry_of(input).node).requires_gradient;
    shown.push_back({input.type(), input.context(), varies ? static_cast<int>(sources.size()) : -1});
    if (!varies) continue;
    sources.push_back(input);
    aliases.push_back(input = input.alias());
  }
  if (sources.empty()) return;
  const Attributes counts = {{"num_inputs", sources.size()}, {"num_outputs", sources.size()}};
  const auto tap = autograd::make_tape_node(Registry::get().at("_CustomFunction").create(counts), sources);
  tap->backward = std::make_unique<GradientTap>(weak_from_this(), node, std::move(shown));
  autograd::attach_outputs(tap, aliases);
}

}  // namespace mx

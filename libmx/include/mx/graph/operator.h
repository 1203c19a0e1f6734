#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "mx/graph/fields.h"
#include "mx/graph/inference.h"
#include "mx/graph/kernel_call.h"
#include "mx/graph/ports.h"
#include "mx/graph/value.h"
#include "mx/kernels/activation.h"
#include "mx/kernels/window.h"

namespace mx {

class Operator;
using OperatorRef = std::shared_ptr<const Operator>;

/// The bodies of a control-flow operator. Opaque here.
class Symbol;
using Subgraphs = std::vector<std::shared_ptr<const Symbol>>;

/// The part that an elementwise operator can play at the end of a fused convolution or product.
enum class EpilogueRole : uint8_t { none, scale_shift, sum, activation };

/// What a kernel's results are made of. That tells a mask from positions where their dtype does not.
enum class Yield : uint8_t {
  anything,
  truth_values,
  positions,
  moved_values,     ///< Elements of input 0.
  converted_values  ///< The same in a dtype that was asked for.
};

/// What passes and the engine may assume of an operator. No pass keeps a list of names.
struct Traits {
  bool is_view = false;         ///< The output has the bytes of input 0, so programs need no step.
  bool is_elementwise = false;  ///< Inputs broadcast, and the order of axes does not matter.
  bool is_commutative = false;
  bool is_random = false;
  bool is_heavy = false;      ///< Costs much more than touching its operands once.
  bool is_loss_head = false;  ///< Starts a gradient of its own, even if none flows into it.
  bool has_zero_gradient = false;
  bool reads_values = false;   ///< It needs the values of its inputs on the host, between compiled segments.
  bool reads_content = false;  ///< Its sizes follow from the values of inputs which inference finds.
  bool is_inferred = false;    ///< Inference finds the values of its outputs.
  bool is_concatenation = false;
  bool takes_channel_ranges = false;  ///< See ChannelRanges.
  bool is_cheap_to_repeat = false;    ///< A backward pass may compute it again instead of keeping its output.
  uint32_t in_place_inputs = 0;       ///< Bit `i`: output 0 may be the very memory of input `i`.
  EpilogueRole epilogue = EpilogueRole::none;
  Yield yields = Yield::anything;
};

/// One entry of the registry. Its address is the operator's handle in the C ABI.
struct Definition {
  std::string name;
  std::string doc;
  std::vector<std::string> aliases;
  std::string count_attribute;              ///< The setting that counts variadic inputs, if any.
  std::vector<std::string> subgraph_names;  ///< Bindings pass these before the inputs.
  Traits traits;
  Ports fixed_ports;  ///< For operators whose ports do not depend on their settings.
  std::function<std::unique_ptr<Operator>()> make_default;
  std::string general_form;  ///< An operator that gives the same results and takes more, as by broadcasting.

  /// The operator with these settings. Fails, without naming the operator, on a bad one.
  OperatorRef create(Attributes attributes, Subgraphs subgraphs = {}) const;
  /// The same for a call with `input_count` inputs, which fills in `count_attribute`. Errors name the
  /// operator.
  OperatorRef create_for(Attributes attributes, size_t input_count) const;
  /// Completes an operator whose settings are in place already.
  OperatorRef adopt(std::unique_ptr<Operator> op) const;

  /// What bindings are told about one input or setting.
  struct Argument {
    std::string name;
    std::string type_info;
    std::string doc;
  };
  std::vector<Argument> describe() const;
};

/// Where `axis` of a feature map ends up once the channels are last.
inline int axis_when_channels_last(int64_t axis, int rank) {
  const int before = normalize_axis(axis, rank);
  return before == 1 ? rank - 1 : std::max(0, before - 1);
}

/// What a fused step is for.
enum class FusionMode : uint8_t {
  differentiable,  ///< It must have a gradient.
  final,
  bfloat16  ///< Final, and the factors of products may be rounded to bfloat16.
};

/// `activation(x * scale + shift + residual)`, with one scale and shift for each entry of the last
/// axis. Any part may be missing, but a scale comes with a shift.
struct Epilogue {
  Value scale;
  Value shift;
  Value residual;
  Activation activation;
  Value slopes;  ///< Of a PReLU, for each entry of the last axis. It takes the place of the activation.
  FusionMode mode = FusionMode::final;
};

/// Whether `factor` has one value for each entry of the last axis of `full`.
inline bool is_per_channel(const Shape& factor, const Shape& full) {
  return !factor.empty() && factor.rank() <= full.rank() && factor.back() == full.back() &&
         factor.elements() == factor.back();
}

/// A kernel that can make any band of rows of its result, from the rows of input 0 under them. Inputs of the
/// result's shape are cut like the result.
struct SlidingKernel {
  SlidingWindow window;
  std::function<PreparedKernel(const SlidingWindow& band)> prepare;
};

/// A definition with its parsed settings. Immutable, and shared between graphs and threads.
/// Operators are not written against this class: see declare.h.
class Operator {
 public:
  virtual ~Operator() { delete printed_.load(); }

  const Definition& definition() const { return *definition_; }
  const std::string& name() const { return definition_->name; }
  const Traits& traits() const { return traits_; }
  /// As they were given, or else printed from the settings.
  const Attributes& attributes() const { return was_parsed_ ? attributes_ : printed_settings(); }
  /// Every setting, in one spelling whichever it was given in.
  const Attributes& printed_settings() const;
  /// One of those, which the operator must have.
  const std::string& setting(std::string_view key) const;
  const Subgraphs& subgraphs() const { return subgraphs_; }
  const std::vector<InputPort>& inputs() const { return ports_->inputs; }
  const std::vector<OutputPort>& outputs() const { return ports_->outputs; }
  size_t visible_outputs() const;
  bool mutates(size_t input, bool is_training) const;
  bool mutates_any(bool is_training) const;
  /// Whether an output may be the very memory of an input of its type.
  bool may_overwrite(size_t output, size_t input) const;
  /// Fails, naming the inputs, unless there are `count` of them.
  void check_input_count(size_t count) const;

  /// Which of the optional methods below the declaration has.
  struct Abilities {
    bool kernel = false;
    bool expansion = false;
    bool gradient = false;
    bool fusion = false;
  };
  virtual Abilities abilities() const { return {.kernel = true}; }
  /// Whether the operator only stands for others.
  bool is_expansion() const { return !abilities().kernel && !traits().is_view; }

  virtual void infer(Inference& io) const = 0;
  virtual void infer_dtypes(Inference& io) const = 0;
  virtual void run(const KernelCall& call) const = 0;
  /// The operator must outlive the kernel.
  virtual PreparedKernel prepare(Types inputs) const;
  virtual Values expand(const Call& call) const;
  virtual Values gradient(const Grad& /*g*/) const { return {}; }
  /// The same operator for feature maps like `data` once their channels have moved from axis 1 to the last,
  /// or null. That is input 0, or every input of a concatenation. Outputs of that rank come out
  /// channels-last.
  virtual OperatorRef channels_last(const Shape& /*data*/) const { return nullptr; }
  virtual Value fuse(const Call& /*call*/, const Epilogue& /*epilogue*/) const { return {}; }
  virtual Activation activation() const { return {}; }
  virtual std::optional<Dims> permutation(int /*rank*/) const { return std::nullopt; }
  virtual std::optional<SlidingKernel> sliding(Types /*inputs*/) const { return std::nullopt; }
  /// The multiply-adds of its products and convolutions, by their definition and not by the method in use.
  virtual double multiply_adds(Types /*inputs*/, Types /*outputs*/) const { return 0; }

 private:
  friend struct Definition;

  virtual void fields(Fields& fields) = 0;
  virtual void validate() = 0;
  virtual void adjust(Traits& /*traits*/) const {}
  /// Returns false if the definition's fixed ports apply.
  virtual bool ports(Ports& ports) const = 0;

  const Definition* definition_ = nullptr;
  Traits traits_;
  Attributes attributes_;
  bool was_parsed_ = false;
  mutable std::atomic<const Attributes*> printed_ = nullptr;
  Subgraphs subgraphs_;
  Ports own_ports_;
  const Ports* ports_ = nullptr;
};

/// The types of the outputs for fully known inputs. `outputs` may already hold what the caller
/// knows. Fails if they cannot all be found.
void infer_outputs(const Operator& op, std::span<TensorType> inputs, std::span<TensorType> outputs);

/// "Convolution(kernel=(3, 3), num_filter=8)".
std::string operator_text(const Operator& op);

/// "conv1 (Convolution)", or just "Convolution" without a layer: the start of an error message.
std::string place_of(std::string_view layer, std::string_view operator_name);

}  // namespace mx

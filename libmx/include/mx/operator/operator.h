#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "mx/kernels/activation.h"
#include "mx/kernels/window.h"
#include "mx/operator/fields.h"
#include "mx/operator/inference.h"
#include "mx/operator/kernel_call.h"
#include "mx/operator/ports.h"
#include "mx/operator/value.h"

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
  bool is_random = false;
  bool is_heavy = false;      ///< Costs much more than touching its operands once.
  bool is_loss_head = false;  ///< Starts a gradient of its own, even if none flows into it.
  bool has_zero_gradient = false;
  bool reads_values = false;  ///< Its expansion depends on the values of inputs, so it cannot be compiled.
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

  /// The operator with these settings. Fails, without naming the operator, on a bad one.
  OperatorRef create(Attributes attributes, Subgraphs subgraphs = {}) const;
  /// The same for a call with `input_count` inputs, which fills in `count_attribute`. Errors name the
  /// operator.
  OperatorRef create_for(Attributes attributes, size_t input_count) const;

  /// What bindings are told about one input or setting.
  struct Argument {
    std::string name;
    std::string type_info;
    std::string doc;
  };
  std::vector<Argument> describe() const;
};

/// How an operator runs on feature maps whose channels were moved from axis 1 to the last axis.
struct ChannelsLast {
  Attributes changes;    ///< Settings to change. Outputs of the same rank come out channels-last.
  int feature_maps = 1;  ///< How many leading inputs are feature maps.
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
/// axis. Any part may be missing.
struct Epilogue {
  Value scale;
  Value shift;
  Value residual;
  Activation activation;
  FusionMode mode = FusionMode::final;
};

/// Whether `factor` has one value for each entry of the last axis of `full`.
inline bool is_per_channel(const Shape& factor, const Shape& full) {
  return !factor.empty() && factor.rank() <= full.rank() && factor.back() == full.back() &&
         factor.elements() == factor.back();
}

/// A definition with its parsed settings. Immutable, and shared between graphs and threads.
/// Operators are not written against this class: see declare.h.
class Operator {
 public:
  virtual ~Operator() = default;

  const Definition& definition() const { return *definition_; }
  const std::string& name() const { return definition_->name; }
  const Traits& traits() const { return definition_->traits; }
  const Attributes& attributes() const { return attributes_; }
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
  virtual Abilities abilities() const = 0;
  /// Whether the operator only stands for others.
  bool is_expansion() const { return !abilities().kernel && !traits().is_view; }

  virtual void infer(Inference& io) const = 0;
  virtual void infer_dtypes(Inference& io) const = 0;
  virtual void run(const KernelCall& call) const = 0;
  virtual Values expand(const Call& call) const = 0;
  virtual Values gradient(const Grad& g) const = 0;
  virtual std::optional<ChannelsLast> channels_last(std::span<const TensorType> inputs) const = 0;
  virtual Value fuse(const Call& call, const Epilogue& epilogue) const = 0;
  virtual Activation activation() const = 0;
  virtual std::optional<Dims> permutation(int rank) const = 0;
  /// The window that it slides over input 0, if it may be run on a band of an image's rows by changing its
  /// settings batch, image, positions and pad. Inputs of the output's shape are then cut like the output.
  virtual std::optional<SlidingWindow> window_for_bands() const = 0;
  /// The multiply-adds of its products and convolutions, by their definition and not by the method in use.
  virtual double multiply_adds(std::span<const TensorType> inputs,
                               std::span<const TensorType> outputs) const = 0;

 private:
  friend struct Definition;

  virtual void fields(Fields& fields) = 0;
  virtual void validate() = 0;
  /// Returns false if the definition's fixed ports apply.
  virtual bool ports(Ports& ports) const = 0;

  const Definition* definition_ = nullptr;
  Attributes attributes_;
  Subgraphs subgraphs_;
  Ports own_ports_;
  const Ports* ports_ = nullptr;
};

/// The types of the outputs for fully known inputs. `outputs` may already hold what the caller
/// knows. Fails if they cannot all be found.
void infer_outputs(const Operator& op, std::span<TensorType> inputs, std::span<TensorType> outputs);

/// "conv1 (Convolution)", or just "Convolution" without a layer: the start of an error message.
std::string place_of(std::string_view layer, std::string_view operator_name);

}  // namespace mx

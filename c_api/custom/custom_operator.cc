#include "mx/autograd/autograd.h"
#include "mx/operator/declare.h"
#include "mx/profiler/spans.h"
#include "older_operators.h"
#include "property.h"

namespace mx {
namespace {

/// The arrays of a Forward or Backward callback.
struct TaggedArrays {
  void add(std::span<const NDArray> group, MXCustomTag tag) {
    arrays.append(group.begin(), group.end());
    tags.resize(arrays.size(), tag);
  }

  Arrays arrays;
  std::vector<int> tags;
};

class CustomState final : public OperatorState {
 public:
  CustomState(std::shared_ptr<const Property> property, const ArrayCall& call)
      : property_(std::move(property)),
        context_(call.inputs.empty() ? Context() : call.inputs[0].context()),
        callbacks_(property_->create_operator(call, context_), kCustomOpBackward + 1, kCustomOpDelete) {}

  Arrays forward(const ArrayCall& call) override {
    Arrays outputs = property_->make_outputs(call, context_);
    TaggedArrays all;
    all.add(arguments(call), MX_TAG_INPUT);
    all.add(outputs, MX_TAG_OUTPUT);
    all.add(auxiliary(call), MX_TAG_AUXILIARY);
    run(kCustomOpForward, "forward", all, call.is_training);
    return outputs;
  }

  Arrays backward(const ArrayCall& call) override {
    Arrays gradients = property_->make_gradients(call, context_);
    TaggedArrays all;
    all.add(call.out_grads, MX_TAG_OUT_GRAD);
    all.add(arguments(call), MX_TAG_INPUT);
    all.add(call.outputs, MX_TAG_OUTPUT);
    all.add(gradients, MX_TAG_IN_GRAD);
    all.add(auxiliary(call), MX_TAG_AUXILIARY);
    run(kCustomOpBackward, "backward", all, call.is_training);
    gradients.resize(call.inputs.size());
    return gradients;
  }

 private:
  std::span<const NDArray> arguments(const ArrayCall& call) const {
    return std::span<const NDArray>(call.inputs).first(property_->arguments.size());
  }
  std::span<const NDArray> auxiliary(const ArrayCall& call) const {
    return std::span<const NDArray>(call.inputs).subspan(property_->arguments.size());
  }

  void run(int index, const char* method, TaggedArrays& all, bool is_training) const {
    const std::vector<int> requests(all.tags.size(), MX_GRAD_WRITE);
    std::vector<NDArrayHandle> handles;
    const autograd::ModeScope mode(false, is_training);
    const profiler::CustomSpan span(text(index == kCustomOpBackward ? "_backward_" : "", property_->op_type));
    callbacks_.call<CustomOpFBFunc>(index, text(property_->op_type, ".", method),
                                    static_cast<int>(all.tags.size()), give_arrays(all.arrays, handles),
                                    all.tags.data(), requests.data(), static_cast<int>(is_training));
  }

  std::shared_ptr<const Property> property_;
  Context context_;
  CallbackList callbacks_;
};

/// An operator that a Property describes.
class DescribedOperator : public ArrayOperator {
 public:
  Abilities abilities() const override { return {.kernel = true, .gradient = true}; }

  void infer(Inference& io) const override {
    infer_state_shape(io);
    property_->infer_shapes(io);
  }
  void infer_dtypes(Inference& io) const override {
    io.set_output_dtype(io.output_count() - 1, DType::int64);
    property_->infer_dtypes(io);
  }
  BackwardNeeds backward_needs() const override { return property_->backward_needs(); }
  std::shared_ptr<OperatorState> make_state(const ArrayCall& call) const override {
    const autograd::ModeScope mode(false, call.is_training);
    return std::make_shared<CustomState>(property_, call);
  }

 protected:
  std::shared_ptr<const Property> property_;

 private:
  bool ports(Ports& p) const override {
    p.variadic("data", 0, "The arguments, then the auxiliary states.");
    if (property_ == nullptr) return true;
    for (const std::string& name : property_->arguments) p.input(name);
    for (const std::string& name : property_->auxiliary) p.input(name).mutated();
    for (const std::string& name : property_->outputs) p.output(name);
    add_state_port(p);
    return true;
  }
};

class Custom final : public DescribedOperator {
  void fields(Fields& f) override {
    f("op_type", op_type_, "The name that the operator was registered under.").required();
    f.ignored("*", "string").unlisted();
  }

  void validate() override { property_ = std::make_shared<const Property>(op_type_, attributes()); }

  std::string op_type_;
};

template <bool is_native>
class OlderCustom final : public DescribedOperator {
  void fields(Fields& f) override {
    f("info", info_, "The address of the table of callbacks, in hexadecimal.").described_as("ptr").required();
    if (is_native)
      f("need_top_grad", need_top_grad_, "Whether it needs head gradients; a loss layer does not.");
  }

  void validate() override {
    const std::string own_name = is_native ? "_Native" : "_NDArray";
    property_ =
        std::make_shared<const Property>(own_name, adapt_callback_table(own_name, info_, need_top_grad_));
  }

  std::string info_;
  bool need_top_grad_ = true;
};

// Whether it needs a head gradient is up to each op_type, so its rule is always asked.
const Family family([] {
  Declaration("Custom", "An operator of the host language. Other attributes are passed on to it as text.",
              std::make_unique<Custom>)
      .aliases({"_npi_Custom"})
      .reads_values()
      .loss_head();
  Declaration("_Native", "An older form of Custom, whose callbacks get float32 memory.",
              std::make_unique<OlderCustom<true>>)
      .reads_values()
      .loss_head();
  Declaration("_NDArray", "An older form of Custom, whose callbacks get float32 arrays.",
              std::make_unique<OlderCustom<false>>)
      .reads_values()
      .loss_head();
});

}  // namespace
}  // namespace mx

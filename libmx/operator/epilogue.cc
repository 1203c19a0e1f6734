#include "epilogue.h"

namespace mx {
namespace {

const std::initializer_list<const char*> activation_names = {"none",       "relu", "leaky_relu", "clip",
                                                             "hard_swish", "silu", "gelu"};

}  // namespace

void activation_fields(Fields& f, Activation& activation) {
  f.choice("activation", activation.kind, activation_names, "Applied last.");
  f("alpha", activation.alpha, "The slope of leaky_relu, or the lower bound of clip.");
  f("beta", activation.beta, "The upper bound of clip.");
}

Attributes activation_settings(const Activation& activation) {
  if (activation.kind == Activation::Kind::none) return {};
  Attributes settings = {{"activation", activation_names.begin()[static_cast<size_t>(activation.kind)]}};
  if (activation.kind != Activation::Kind::relu) settings.emplace_back("alpha", activation.alpha);
  if (activation.kind >= Activation::Kind::clip) settings.emplace_back("beta", activation.beta);
  return settings;
}

Value activate(const Value& x, const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::relu: return call("relu", {x});
    case Activation::Kind::leaky_relu:
      return call("_internal_leaky_relu", {x}, {{"slope", activation.alpha}});
    case Activation::Kind::clip: return clip(x, activation.alpha, activation.beta);
    case Activation::Kind::none: return x;
    case Activation::Kind::hard_swish:
    case Activation::Kind::silu:
    case Activation::Kind::gelu: break;
  }
  fail("only a convolution or a product applies this activation");
}

void fold_scale(Values& inputs, const Epilogue& epilogue, const Shape& scale_shape) {
  if (!epilogue.shift) return;
  const Shape channels = {scale_shape.elements()};
  if (epilogue.scale) inputs[1] = inputs[1] * reshape(epilogue.scale, scale_shape);
  const Value shift = reshape(epilogue.shift, channels);
  if (inputs.size() == 2) return inputs.push_back(shift);
  inputs[2] = (epilogue.scale ? inputs[2] * reshape(epilogue.scale, channels) : inputs[2]) + shift;
}

void EpilogueSettings::take(const Epilogue& epilogue, Values& inputs) {
  *this = {inputs.size() > 2, static_cast<bool>(epilogue.residual), static_cast<bool>(epilogue.slopes),
           epilogue.activation};
  if (has_residual) inputs.push_back(epilogue.residual);
  if (has_slopes) inputs.push_back(epilogue.slopes);
}

void EpilogueSettings::fields(Fields& f) {
  f("has_bias", has_bias, "Whether there is a bias.");
  f("has_residual", has_residual, "Whether an array is added before the activation.");
  f("has_slopes", has_slopes, "Whether the activation is a PReLU.");
  activation_fields(f, fused);
}

void EpilogueSettings::epilogue_ports(Ports& p) const {
  p.input("bias").only_if(has_bias);
  p.input("residual").only_if(has_residual);
  p.input("slopes").only_if(has_slopes);
}

void EpilogueSettings::infer_epilogue(Inference& io, const Shape& result) const {
  if (has_bias) io.expect_input(2, {result.back()});
  if (has_residual) io.expect_input(residual_input(), result);
  if (has_slopes) io.expect_input(slopes_input(), {result.back()});
}

Destination EpilogueSettings::destination(const KernelCall& call, int64_t columns) const {
  return {call.output<float>(0),
          call.out[0].shape.back(),
          has_bias ? call.input<float>(2) : nullptr,
          has_residual ? call.input<float>(residual_input()) : nullptr,
          columns,
          fused,
          has_slopes ? call.input<float>(slopes_input()) : nullptr};
}

}  // namespace mx

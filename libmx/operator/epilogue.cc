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
    default: fail("only a convolution or a product applies this activation");
  }
}

void fold_scale(Values& inputs, const Epilogue& epilogue, const Shape& scale_shape) {
  if (!epilogue.shift) return;
  const Shape channels = {scale_shape.elements()};
  if (epilogue.scale) inputs[1] = inputs[1] * reshape(epilogue.scale, scale_shape);
  const Value shift = reshape(epilogue.shift, channels);
  if (inputs.size() == 2) return inputs.push_back(shift);
  inputs[2] = (epilogue.scale ? inputs[2] * reshape(epilogue.scale, channels) : inputs[2]) + shift;
}

void EpilogueSettings::fields(Fields& f) {
  f("has_bias", has_bias, "Whether there is a bias.");
  f("has_residual", has_residual, "Whether an array is added before the activation.");
  activation_fields(f, fused);
}

void EpilogueSettings::epilogue_ports(Ports& p) const {
  p.input("bias").only_if(has_bias);
  p.input("residual").only_if(has_residual);
}

void EpilogueSettings::infer_epilogue(Inference& io, const Shape& result) const {
  if (has_bias) io.expect_input(2, {result.back()});
  if (has_residual) io.expect_input(residual_input(), result);
}

Destination EpilogueSettings::destination(const KernelCall& call, int64_t columns) const {
  return {call.output<float>(0),
          call.out[0].shape.back(),
          has_bias ? call.input<float>(2) : nullptr,
          has_residual ? call.input<float>(residual_input()) : nullptr,
          columns,
          fused};
}

}  // namespace mx

#include "declare_onnx.h"

namespace mx {
namespace {

Dims axes_from(const Value& x, int first) { return other_axes(x.rank(), other_axes(first)); }
double epsilon_of(const OnnxCall& c) { return c.real("epsilon", 1e-5); }

struct Centring {
  Centring(const Value& x, const Dims& axes)
      : mean(mean_over(x, axes)), centred(x - mean), variance(mean_over(square(centred), axes)) {}

  Value mean;
  Value centred;
  Value variance;
};

// Statistics with an entry for each position too are of opset 7.
Value by_channel(const OnnxCall& c, int position) {
  Value values = cast(c[position], c[0].dtype());
  while (values.rank() < c[0].rank() - 1) values = with_unit_axis(values, values.rank());
  return values;
}

// The reader makes a BatchNorm of the usual case, whose statistics are then updated in training.
Values normalize_batch(const OnnxCall& c) {
  if (!c.flag("training_mode")) {
    const Value scale = by_channel(c, 1) * rsqrt(stop_gradient(by_channel(c, 4)) + epsilon_of(c));
    return {((c[0] - stop_gradient(by_channel(c, 3))) * scale) + by_channel(c, 2)};
  }
  const Centring batch(c[0], other_axes(c[0].rank(), {1}));
  const double momentum = c.real("momentum", 0.9);
  const auto updated = [&](const Value& old, const Value& found) {
    return (old * momentum) + (cast(reshape(found, old.shape()), old.dtype()) * (1 - momentum));
  };
  return {(batch.centred * rsqrt(batch.variance + epsilon_of(c)) * by_channel(c, 1)) + by_channel(c, 2),
          updated(c[3], batch.mean), updated(c[4], batch.variance)};
}

Values normalize_layer(const OnnxCall& c) {
  const Value x = c[0];
  const int axis = c.axis(-1);
  const auto is_vector = [&](const Value& factor) {
    return factor.shape() == Shape{x.example_shape().back()};
  };
  const Value scale = c[1];
  const Value shift = c.has(2) ? c[2] : call("zeros_like", {scale});
  if (c.output_count == 1 && axis == x.rank() - 1 && is_vector(scale) && is_vector(shift))
    return {call("LayerNorm", {x, scale, shift}, {{"eps", epsilon_of(c)}})};
  const Centring layer(x, axes_from(x, axis));
  const Value factor = rsqrt(layer.variance + epsilon_of(c));
  return {(layer.centred * factor * scale) + shift, layer.mean, factor};
}

// Until opset 21, there was one scale for each group.
Value group_normalization(const OnnxCall& c) {
  const Shape& shape = c[0].shape();
  const int64_t groups = c.integer("num_groups");
  require(shape.rank() >= 2 && groups > 0 && shape[1] % groups == 0, groups,
          " groups do not fit data of shape ", shape);
  const Value x = reshape(c[0], {shape[0], groups, shape[1] / groups, shape.product(2, shape.rank())});
  const auto by_group = [&](const Value& factor) {
    return reshape(factor, {groups, factor.shape().elements() / groups, 1});
  };
  const Centring group(x, {2, 3});
  return reshape((group.centred * (rsqrt(group.variance + epsilon_of(c)) * by_group(c[1]))) + by_group(c[2]),
                 shape);
}

Value normalize_locally(const OnnxCall& c) {
  return call("LRN", c.in,
              {{"nsize", c.integer("size")},
               {"alpha", c.real("alpha", 1e-4)},
               {"beta", c.real("beta", 0.75)},
               {"knorm", c.real("bias", 1)}});
}

const Family family([] {
  onnx("BatchNormalization",
       {.inputs = 5,
        .attributes = {"epsilon", "momentum", "training_mode"},
        .gives = [](const OnnxDTypes& t) { return t[t.output == 0 ? 0 : 3]; }},
       normalize_batch);
  onnx("LayerNormalization",
       {.inputs = 3,
        .attributes = {"axis", "epsilon", "stash_type"},
        .gives =
            [](const OnnxDTypes& t) { return t.output == 0 ? t[0] : t.dtype("stash_type", DType::float32); }},
       normalize_layer);
  onnx("RMSNormalization",
       {.inputs = 2, .attributes = {"axis", "epsilon", "stash_type"}, .gives = like_input<1>},
       [](const OnnxCall& c) {
         const Value factor = rsqrt(mean_over(square(c[0]), axes_from(c[0], c.axis(-1))) + epsilon_of(c));
         return cast(c[0] * factor, c[1].dtype()) * c[1];
       });
  onnx("InstanceNormalization", {.inputs = 3, .attributes = {"epsilon"}},
       [](const OnnxCall& c) { return call("InstanceNorm", c.in, {{"eps", epsilon_of(c)}}); });
  onnx("GroupNormalization", {.inputs = 3, .attributes = {"epsilon", "num_groups", "stash_type"}},
       group_normalization);
  onnx("MeanVarianceNormalization", {.attributes = {"axes", "epsilon"}}, [](const OnnxCall& c) {
    const Centring moments(c[0], c.integers("axes", {0, 2, 3}));
    return moments.centred / (sqrt(moments.variance) + c.real("epsilon", 1e-9));
  });
  onnx("LpNormalization", {.attributes = {"axis", "p"}}, [](const OnnxCall& c) {
    const Value length =
        call("norm", c.in, {{"ord", c.integer("p", 2)}, {"axis", c.axis(-1)}, {"keepdims", true}});
    return c[0] / select(length, length, scalar_like(length, 1));
  });
  onnx("LRN", {.attributes = {"alpha", "beta", "bias", "size"}}, normalize_locally);
});

}  // namespace
}  // namespace mx

#include <cmath>

#include "mixed_precision.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/elementwise.h"
#include "mx/kernels/reduce.h"

namespace mx {
namespace {

// The result, the mean and the deviation, for one group of channels for each entry of gamma.
Values normalize_groups(const Call& c, float eps) {
  const Shape& shape = c.in[0].shape();
  const int64_t groups = c.in[1].shape()[0];
  const int64_t size = groups == 0 ? 0 : shape.product(1, shape.rank()) / groups;
  const auto filled = [&](double value) { return full(c.graph, {size}, c.in[0].dtype(), value); };
  const Values plain = call_all(
      "LayerNorm", {reshape(c.in[0], {shape[0], groups, size}), filled(1), filled(0)}, {{"eps", eps}});
  const Value scaled =
      call("_internal_scale_shift", {plain[0], along_axis(c.in[1], 1, 3), along_axis(c.in[2], 1, 3)});
  return {reshape(scaled, shape), reshape(plain[1], {shape[0], groups}),
          reshape(plain[2], {shape[0], groups})};
}

struct GroupNorm {
  int num_groups = 1;
  float eps = 1e-5F;
  bool output_mean_var = false;

  void fields(Fields& f) {
    f("num_groups", num_groups, "Number of groups of neighbouring channels.").at_least(1);
    f("eps", eps, "Added to the variance.");
    f("output_mean_var", output_mean_var, "Also return the mean and the standard deviation.");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.input("gamma", "The scale for each group.").parameter();
    p.input("beta", "The shift for each group.").parameter();
    p.output("output");
    p.output("mean").hidden(!output_mean_var);
    p.output("std").hidden(!output_mean_var);
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    for (const int parameter : {1, 2}) io.expect_input(parameter, {num_groups});
    const Shape& data = io.shape_of_at_least(0, 2, "(batch, channel, ...)");
    require(data[1] % num_groups == 0, "the ", data[1], " channels of data ", data, " do not split into ",
            num_groups, " groups");
    for (const int statistic : {1, 2}) io.set_output(statistic, {data[0], num_groups});
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }
  Values expand(const Call& c) const { return normalize_groups(c, eps); }
};

struct InstanceNorm {
  float eps = 1e-3F;

  void fields(Fields& f) { f("eps", eps, "Added to the variance."); }
  void ports(Ports& p) const {
    p.input("data");
    p.input("gamma", "The scale for each channel.").parameter();
    p.input("beta", "The shift for each channel.").parameter();
    p.output("output");
    p.output("mean").hidden();
    p.output("var").hidden();
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    require(data.rank() >= 2, "data has shape ", data,
            ", but must have at least 2 axes: (batch, channel, ...)");
    for (const int parameter : {1, 2}) io.expect_input(parameter, {data[1]});
    for (const int statistic : {1, 2}) io.set_output(statistic, data.part(0, 2));
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }
  Values expand(const Call& c) const {
    const Values results = normalize_groups(c, eps);
    return {results[0], results[1], square(results[2]) - eps};
  }
};

struct L2Normalization {
  enum class Mode : uint8_t { instance, channel, spatial };

  float eps = 1e-10F;
  Mode mode = Mode::instance;

  void fields(Fields& f) {
    f("eps", eps, "Added to the sum of squares.").at_least(0);
    f.choice("mode", mode, {"instance", "channel", "spatial"},
             "Sum over all axes but the first, over axis 1, or over the axes after axis 1.");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.output("output");
    p.output("norm").hidden();
  }

  int first_axis() const { return mode == Mode::spatial ? 2 : 1; }
  int end_axis(int rank) const { return mode == Mode::channel ? 2 : rank; }

  void infer(Inference& io) const {
    io.same_shape();
    const Shape& data = io.shape_of_at_least(0, first_axis() + 1);
    io.set_output(1, join(data.part(0, first_axis()), data.part(end_axis(data.rank()), data.rank())));
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Values expand(const Call& c) const {
    return has_16_bits(c.in[0]) ? call_all("_internal_narrow_l2_normalization", c.in, c.attributes)
                                : by_steps(c);
  }

  Values by_steps(const Call& c) const {
    const Value x = as_floating(c.in[0]);
    Dims axes;
    for (int axis = first_axis(); axis < end_axis(x.rank()); ++axis) axes.push_back(axis);
    const Value length = call("norm", {x}, {{"axis", axes}, {"keepdims", true}});
    const Value norm = call("_hypot_scalar", {length}, {{"scalar", std::sqrt(double{eps})}});
    return {cast(x / norm, c.in[0].dtype()), cast(reshape(norm, c.out_types[1].shape), c.in[0].dtype())};
  }
};

/// For 16-bit data, which the steps would widen whole.
struct NarrowL2Normalization : L2Normalization {
  Values expand(const Call& c) const { return by_steps(c); }

  void run(const KernelCall& call) const {
    const View& x = call.in[0];
    Shape kept = x.shape;
    for (int axis = first_axis(); axis < end_axis(x.shape.rank()); ++axis) kept[axis] = 1;
    const Scratch<double> norms(kept.elements());
    reduce(Reduction::sum_of_squares, x, norms.view(kept));
    for (double& norm : norms) norm = std::sqrt(norm + eps);
    const auto quotient = [](auto value, auto norm) { return math::divide(value, norm); };
    map_elements(element_loops<2>(quotient), std::array{x, norms.view(kept)}, call.out[0], x.dtype);
    copy(norms.view(kept), call.out[1]);
  }
};

const Family family([] {
  declare<GroupNorm>(
      "GroupNorm",
      "Brings each group of channels of each sample to mean 0 and variance 1, then scales and shifts it.");
  declare<InstanceNorm>(
      "InstanceNorm",
      "Brings each channel of each sample to mean 0 and variance 1, then scales and shifts it.");
  declare<L2Normalization>("L2Normalization", "Divides by the root of a sum of squares.");
  declare<NarrowL2Normalization>("_internal_narrow_l2_normalization", "L2Normalization in one kernel.");
});

}  // namespace
}  // namespace mx

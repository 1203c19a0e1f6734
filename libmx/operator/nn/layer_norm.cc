#include <cmath>

#include "elementwise.h"
#include "floating.h"
#include "lines.h"
#include "slabs.h"

namespace mx {
namespace {

/// The mean of each line is `centre + rest`, which holds more digits than a `T` does.
template <class T, class Lines>
struct LineMoments {
  /// Measures from the centres so far. Returns whether those were near enough, beside the deviation, for the
  /// result to be accurate. `share` is one over the size of a line.
  bool measure(const Lines& lines, const T* x, T share) {
    auto step = sum_lines<T>(lines, [&](int64_t at, int64_t, int64_t line) { return x[at] - centre[line]; });
    for (int64_t line = 0; line < lines.count; ++line) {
      step[line] *= share;
      const T next = centre[line] + step[line];
      rest[line] = (centre[line] - next) + step[line];
      centre[line] = next;
    }
    variance = sum_lines<T>(lines, [&](int64_t at, int64_t, int64_t line) {
      return (x[at] - centre[line]) * (x[at] - centre[line]);
    });
    bool is_accurate = true;
    for (int64_t line = 0; line < lines.count; ++line) {
      variance[line] = std::max((variance[line] * share) - (rest[line] * rest[line]), T{0});
      is_accurate &= std::isfinite(variance[line]) && step[line] * step[line] <= 16 * variance[line];
    }
    return is_accurate;
  }

  // After three rounds in all, the centre of a constant line is that constant. Inlined, these rare ones would
  // slow down the first.
  [[gnu::noinline]] static LineMoments refined(LineMoments moments, Lines lines, const T* x, T share) {
    if (!moments.measure(lines, x, share)) moments.measure(lines, x, share);
    return moments;
  }

  typename Lines::template PerLine<T> centre{};
  typename Lines::template PerLine<T> rest;
  typename Lines::template PerLine<T> variance;
};

struct LayerNorm {
  int axis = -1;
  float eps = 1e-5F;
  bool output_mean_var = false;

  void fields(Fields& f) {
    f("axis", axis, "Axis to normalise along.");
    f("eps", eps, "Added to the variance.");
    f("output_mean_var", output_mean_var, "Also return the mean and the standard deviation.");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.input("gamma", "The scale for each entry of the axis.").parameter();
    p.input("beta", "The shift for each entry of the axis.").parameter();
    p.output("output");
    p.output("mean").hidden(!output_mean_var);
    p.output("std").hidden(!output_mean_var);
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    const int along = data.axis(axis);
    for (const int index : {1, 2}) {
      io.expect_input(index, {data[along]});
      io.set_output(index, data.with(along, 1));
    }
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  void run(const KernelCall& call) const { run_on_lines(*this, call, axis, {1, 2}); }

  template <class T>
  void compute_lines(const KernelCall& call, AxisSplit split) const {
    const T* x = call.input<T>(0);
    const T* gamma = call.input<T>(1);
    const T* beta = call.input<T>(2);
    T* y = call.output<T>(0);
    T* means = call.output<T>(1);
    T* deviations = call.output<T>(2);
    for_lines<T>(
        split, [=, share = 1 / static_cast<T>(split.size), eps = eps]<class Lines>(const Lines& lines) {
          LineMoments<T, Lines> moments;
          if (!moments.measure(lines, x, share))
            moments = LineMoments<T, Lines>::refined(moments, lines, x, share);
          typename Lines::template PerLine<T> factor;
          typename Lines::template PerLine<T> shift;
          for (int64_t line = 0; line < lines.count; ++line) {
            const T deviation = std::sqrt(moments.variance[line] + eps);
            means[lines.first_line + line] = moments.centre[line];
            deviations[lines.first_line + line] = deviation;
            factor[line] = 1 / deviation;
            shift[line] = moments.rest[line] * factor[line];
          }
          lines.each([&](int64_t at, int64_t position, int64_t line) {
            y[at] = ((((x[at] - moments.centre[line]) * factor[line]) - shift[line]) * gamma[position]) +
                    beta[position];
          });
        });
  }

  // The mean that 16 bits have kept is too coarse to subtract, so it is found again.
  Values gradient(const Grad& g) const {
    if (g.x.dtype() == compute_dtype(g.x.dtype())) return precise_gradient(g);
    Grad wide = g;
    for (Value& input : wide.in) input = as_floating(input);
    for (Value& flow : wide.out_grad) flow = flow ? as_floating(flow) : flow;
    wide.x = wide.in[0];
    wide.dy = wide.out_grad[0] ? wide.out_grad[0] : as_floating(g.dy);
    wide.out = call_all("LayerNorm", wide.in, g.attributes);
    return precise_gradient(wide);
  }

  Values precise_gradient(const Grad& g) const {
    const int along = g.x.shape().axis(axis);
    const auto size = static_cast<double>(g.x.shape()[along]);
    const Value& mean = g.out[1];
    const Value& deviation = g.out[2];
    Value dx = call("_backward_LayerNorm", {g.dy, g.x, g.in[1], mean, deviation}, {{"axis", along}});
    if (g.out_grad[1]) dx = dx + (g.out_grad[1] / size);
    if (g.out_grad[2]) dx = dx + times_standardized(g.out_grad[2] / size, g.x, mean, deviation);
    const auto per_entry = [&](const Value& terms) {
      return reshape(sum_to(terms, along_axis(g.in[1], along, g.x.rank()).shape()), g.in[1].shape());
    };
    return {dx, per_entry(times_standardized(g.dy, g.x, mean, deviation)), per_entry(g.dy)};
  }

  static Value times_standardized(const Value& factor, const Value& x, const Value& mean,
                                  const Value& deviation) {
    return call("_internal_times_standardized", {factor, x, mean, deviation});
  }

  std::optional<ChannelsLast> channels_last(std::span<const TensorType> inputs) const {
    return ChannelsLast{{{"axis", axis_when_channels_last(axis, inputs[0].shape.rank())}}};
  }
};

struct LayerNormBackward {
  int axis = -1;

  void fields(Fields& f) { f("axis", axis, "The normalised axis."); }
  void infer(Inference& io) const {
    io.same_shape(2);
    const Shape& data = io.shape(0);
    io.expect_input(2, {data[data.axis(axis)]});
    for (const int statistic : {3, 4}) io.expect_input(statistic, data.with(data.axis(axis), 1));
  }

  void run(const KernelCall& call) const { run_on_lines(*this, call, axis, {2}); }

  template <class T>
  void compute_lines(const KernelCall& call, AxisSplit split) const {
    const T* dy = call.input<T>(0);
    const T* x = call.input<T>(1);
    const T* gamma = call.input<T>(2);
    const T* means = call.input<T>(3);
    const T* deviations = call.input<T>(4);
    T* dx = call.output<T>(0);
    for_lines<T>(split, [=, share = 1 / static_cast<T>(split.size)]<class Lines>(const Lines& lines) {
      typename Lines::template PerLine<T> mean{};
      typename Lines::template PerLine<T> factor{};
      for (int64_t line = 0; line < lines.count; ++line) {
        mean[line] = means[lines.first_line + line];
        factor[line] = 1 / deviations[lines.first_line + line];
      }
      const auto standardized = [&](int64_t at, int64_t line) { return (x[at] - mean[line]) * factor[line]; };
      const auto total = sum_lines<T>(
          lines, [&](int64_t at, int64_t position, int64_t) { return dy[at] * gamma[position]; });
      const auto overlap = sum_lines<T>(lines, [&](int64_t at, int64_t position, int64_t line) {
        return dy[at] * gamma[position] * standardized(at, line);
      });
      lines.each([&](int64_t at, int64_t position, int64_t line) {
        const T shared = share * (total[line] + (overlap[line] * standardized(at, line)));
        dx[at] = factor[line] * ((dy[at] * gamma[position]) - shared);
      });
    });
  }

  Value expand(const Call& c) const {
    const Value scaled = c.in[0] * along_axis(c.in[2], c.in[0].shape().axis(axis), c.in[0].rank());
    const Value standardized = (c.in[1] - c.in[3]) / c.in[4];
    return (scaled - mean_over(scaled, {axis}) - (standardized * mean_over(scaled * standardized, {axis}))) /
           c.in[4];
  }
};

void declare_layer_norm() {
  declare<LayerNorm>("LayerNorm",
                     "Brings each line along an axis to mean 0 and variance 1, then scales and shifts it.")
      .aliases({"_npx_layer_norm"})
      .in_place();
  declare<LayerNormBackward>("_backward_LayerNorm", "The gradient of LayerNorm for its data.")
      .inputs({"gradient", "data", "gamma", "mean", "std"})
      .in_place({0, 1});
  broadcasting<4>(
      "_internal_times_standardized", "`factor * (data - mean) / std`.",
      [](auto factor, auto x, auto mean, auto deviation) {
        return factor * math::divide(x - mean, deviation);
      },
      [](const Grad& g) {
        const Value ratio = g.dy / g.in[3];
        return Values{ratio * (g.in[1] - g.in[2]), ratio * g.x, -(ratio * g.x), -(ratio * g.y)};
      })
      .inputs({"factor", "data", "mean", "std"});
}

const Family family(declare_layer_norm);

}  // namespace
}  // namespace mx

#include <cmath>

#include "elementwise.h"
#include "lines.h"
#include "mixed_precision.h"
#include "slabs.h"

namespace mx {
namespace {

/// The mean of each line is `centre + rest`, which holds more digits than a `T` does.
template <class T, class Lines>
struct LineMoments {
  using PerLine = typename Lines::template PerLine<T>;

  /// Measures from the centres so far, adding up in `Total`. Returns whether those were near enough, beside
  /// the deviation, for the result to be accurate.
  template <bool is_first_round = false, class Total>
  bool measure(const Lines& lines, const T* x, Total share, Total eps) {
    const auto offset = [&](int64_t at, int64_t, int64_t line) { return Total{x[at]} - centre[line]; };
    auto step = sum_lines<Total>(lines, [&](int64_t at, int64_t position, int64_t line) {
      return is_first_round ? x[at] : offset(at, position, line);
    });
    const int64_t count = lines.count;
#pragma omp simd
    for (int64_t line = 0; line < count; ++line) {
      step[line] *= share;
      const auto next = static_cast<T>(centre[line] + step[line]);
      rest[line] = static_cast<T>((Total{centre[line]} - next) + step[line]);
      centre[line] = next;
    }
    const auto squares = sum_lines<Total>(lines, [&](int64_t at, int64_t position, int64_t line) {
      return offset(at, position, line) * offset(at, position, line);
    });
    int doubts = 0;
#pragma omp simd reduction(+ : doubts)
    for (int64_t line = 0; line < count; ++line) {
      const Total difference = (squares[line] * share) - (Total{rest[line]} * rest[line]);
      const Total variance = difference < 0 ? 0 : difference;
      deviation[line] = static_cast<T>(std::sqrt(variance + eps));
      doubts += variance <= std::numeric_limits<Total>::max() ? 0 : 1;
      doubts += step[line] * step[line] <= 16 * variance ? 0 : 1;
    }
    return doubts == 0;
  }

  // Doubles hold the square of any float, and after three rounds the centre of a constant line is that
  // constant. Inlined, these rare rounds would slow down the first.
  [[gnu::noinline]] static LineMoments refined(const PerLine& guesses, Lines lines, const T* x, double eps) {
    LineMoments moments;
    std::ranges::transform(guesses, moments.centre.begin(),
                           [](T guess) { return std::isfinite(guess) ? guess : 0; });
    vectorized_for<T>([=, &moments, share = 1 / static_cast<double>(lines.size)] {
      for (int round = 0; round < 2; ++round) {
        if (moments.measure(lines, x, share, eps)) break;
      }
    });
    return moments;
  }

  PerLine centre{};
  PerLine rest;
  PerLine deviation;
};

struct LayerNorm {
  bool has_wide_statistics = false;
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
  void infer_dtypes(Inference& io) const {
    has_wide_statistics ? infer_mixed_dtypes(io, 1) : infer_floating_dtypes(io);
  }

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
        split, [=, share = 1 / static_cast<T>(split.size), eps = T{eps}]<class Lines>(const Lines& lines) {
          LineMoments<T, Lines> moments;
          if (!moments.template measure<true>(lines, x, share, eps))
            moments = LineMoments<T, Lines>::refined({moments.centre}, lines, x, eps);
          typename Lines::template PerLine<T> factor;
          typename Lines::template PerLine<T> shift;
          const int64_t count = lines.count;
#pragma omp simd
          for (int64_t line = 0; line < count; ++line) {
            means[lines.first_line + line] = moments.centre[line];
            deviations[lines.first_line + line] = moments.deviation[line];
            factor[line] = 1 / moments.deviation[line];
            shift[line] = moments.rest[line] * factor[line];
          }
          lines.each([&](int64_t at, int64_t position, int64_t line) {
            y[at] = ((((x[at] - moments.centre[line]) * factor[line]) - shift[line]) * gamma[position]) +
                    beta[position];
          });
        });
  }

  Values gradient(const Grad& g) const {
    const int along = g.x.shape().axis(axis);
    const auto size = static_cast<double>(g.x.shape()[along]);
    // A mean that 16 bits have kept is too coarse to subtract, so it is found again.
    const Values measured =
        has_16_bits(g.out[1]) ? call_all("_internal_layer_norm", g.in, g.attributes) : g.out;
    const Value& mean = measured[1];
    const Value& deviation = measured[2];
    const auto spread = [&](const Value& flow) { return cast(flow / size, g.x.dtype()); };
    Value dx = call("_backward_LayerNorm", {g.dy, g.x, g.in[1], mean, deviation}, {{"axis", along}});
    if (g.out_grad[1]) dx = dx + spread(g.out_grad[1]);
    if (g.out_grad[2]) dx = dx + times_standardized(spread(g.out_grad[2]), g.x, mean, deviation);
    const auto per_entry = [&](const Value& terms) {
      return reshape(sum_to(terms, along_axis(g.in[1], along, g.x.rank()).shape()), g.in[1].shape());
    };
    return {dx, per_entry(times_standardized(g.dy, g.x, mean, deviation)), per_entry(g.dy)};
  }

  static Value times_standardized(const Value& factor, const Value& x, const Value& mean,
                                  const Value& deviation) {
    return call(has_16_bits(x) ? "_internal_mixed_times_standardized" : "_internal_times_standardized",
                {factor, x, mean, deviation});
  }

  bool move_channels_last(const Shape& data) {
    axis = axis_when_channels_last(axis, data.rank());
    return true;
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
  void infer_dtypes(Inference& io) const { infer_mixed_dtypes(io, 1); }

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
      typename Lines::template PerLine<T> shift{};
      int far_means = 0;
      for (int64_t line = 0; line < lines.count; ++line) {
        mean[line] = means[lines.first_line + line];
        factor[line] = 1 / deviations[lines.first_line + line];
        far_means += is_far_from_zero(mean[line], factor[line]) ? 1 : 0;
      }
      const auto standardized = [&](int64_t at, int64_t line) {
        return ((x[at] - mean[line]) * factor[line]) - shift[line];
      };
      if (far_means > 0) {
        shift = sum_lines<T>(
            lines, [&](int64_t at, int64_t, int64_t line) { return share * standardized(at, line); });
      }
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
    const Values in = widened(c.in);
    const Value scaled = in[0] * along_axis(in[2], in[0].shape().axis(axis), in[0].rank());
    const Value standardized = (in[1] - in[3]) / in[4];
    const Value shared =
        mean_over(scaled, {axis}) + (standardized * mean_over(scaled * standardized, {axis}));
    return cast((scaled - shared) / in[4], c.in[0].dtype());
  }
};

const Family family([] {
  declare<LayerNorm>("LayerNorm",
                     "Brings each line along an axis to mean 0 and variance 1, then scales and shifts it.")
      .aliases({"_npx_layer_norm"})
      .in_place();
  declare("_internal_layer_norm", "LayerNorm, with statistics of at least 32 bits.", LayerNorm{true});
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
  declare("_internal_mixed_times_standardized", "The same for 16-bit data with wider statistics.",
          MixedElementwise{"_internal_times_standardized"})
      .inputs({"factor", "data", "mean", "std"})
      .elementwise();
});

}  // namespace
}  // namespace mx

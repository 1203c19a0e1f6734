#include <cmath>

#include "channel_rows.h"
#include "mixed_precision.h"
#include "mx/kernels/convert.h"
#include "slabs.h"

// Measuring a batch whose last axis holds the channels. It is a step of its own, so that the step that
// normalises changes nothing, and can be fused and repeated.

namespace mx {
namespace {

/// The mean and the variance of each channel over `count` rows.
struct ChannelMoments {
  explicit ChannelMoments(int64_t channels) : means(channels), variances(channels) {}

  template <class T>
  ChannelMoments(const ChannelRows<T>& rows, const T* x) : ChannelMoments(rows.channels) {
    count = rows.count;
    const int64_t samples = std::min<int64_t>(count, 7);
    for (int64_t sample = 0; sample < samples; ++sample) {
      const T* row = x + ((count - 1) * ((2 * sample) + 1) / (2 * samples) * rows.channels);
      for (int64_t channel = 0; channel < rows.channels; ++channel)
        means[channel] += row[channel] / static_cast<double>(samples);
    }
    // An outlier among the samples makes a bad guess, and only doubles hold the square of any float.
    if (count > 0 && !measure<T>(rows, x) && !measure<double>(rows, x)) measure<double>(rows, x);
  }

  /// Squares around the means so far lose no digits to a large mean. Returns whether those were near enough.
  template <class Term, class T>
  bool measure(const ChannelRows<T>& rows, const T* x) {
    const Scratch<T> guesses =
        rows.by_column([&](int64_t channel) { return std::isfinite(means[channel]) ? means[channel] : 0; });
    const auto [offsets, squares] = rows.sums([x, guess = guesses.data()](int64_t index, int64_t column) {
      const Term offset = Term{x[index]} - guess[column];
      return std::pair(offset, offset * offset);
    });
    bool is_accurate = true;
    for (int64_t channel = 0; channel < rows.channels; ++channel) {
      const double offset = offsets[channel] / static_cast<double>(count);
      means[channel] = guesses[channel] + offset;
      variances[channel] = std::max((squares[channel] / static_cast<double>(count)) - (offset * offset), 0.0);
      is_accurate &= std::isfinite(variances[channel]) && offset * offset <= 64 * variances[channel];
    }
    return is_accurate;
  }

  void merge(ChannelMoments other) {
    if (count == 0) {
      *this = std::move(other);
      return;
    }
    count += other.count;
    const double share = static_cast<double>(other.count) / static_cast<double>(count);
    for (size_t channel = 0; channel < means.size(); ++channel) {
      const double gap = other.means[channel] - means[channel];
      means[channel] += share * gap;
      variances[channel] =
          ((1 - share) * (variances[channel] + (share * gap * gap))) + (share * other.variances[channel]);
    }
  }

  int64_t count = 0;
  std::vector<double> means;
  std::vector<double> variances;
};

struct Measure {
  double eps = 0;
  double momentum = 0;
  int devices = 1;

  void fields(Fields& f) {
    f("eps", eps, "Added to the variance.");
    f("momentum", momentum, "Share of the old value in the moving statistics.");
    f("ndev", devices, "Devices that were to share their statistics.");
  }

  void ports(Ports& p) const {
    p.input("data");
    for (const char* name : {"moving_mean", "moving_var"}) p.input(name).any_dtype().mutated();
    for (const char* name : {"mean", "inverse_deviation"}) p.output(name);
  }

  void infer(Inference& io) const {
    for (const int moving : {1, 2}) io.expect_input(moving, channels_of(io.shape(0)));
    for (const int output : {0, 1}) io.set_output(output, io.shape(1));
  }
  void infer_dtypes(Inference& io) const { infer_mixed_dtypes(io, 0); }

  void run(const KernelCall& call) const {
    // Not sooner, since a graph may be bound with gradients and then only predict.
    require(
        devices <= 1, "ndev is ", devices,
        ", but statistics cannot be shared between devices; train with ndev=1 and the whole batch on one");
    const AxisSplit split = rows_of(call.in[0].shape);
    ChannelMoments moments(split.size);
    for_each_slab({call.in.first(1), {}}, split, {}, [&]<class T>(const KernelCall& slab, AxisSplit rows) {
      moments.merge({ChannelRows<T>(rows), slab.input<T>(0)});
    });
    if (moments.count > 0) update(call.in[1], call.in[2], moments);
    for (double& variance : moments.variances) variance = 1 / std::sqrt(variance + eps);
    copy(view_of(moments.means.data(), {split.size}), call.out[0]);
    copy(view_of(moments.variances.data(), {split.size}), call.out[1]);
  }

  // A value that is not finite, if only in the dtype that keeps it, would spoil the statistics for good.
  void update(const View& moving_mean, const View& moving_var, const ChannelMoments& moments) const {
    const ScratchView mean(moving_mean.shape, moving_mean.dtype);
    const ScratchView variance(moving_var.shape, moving_var.dtype);
    if (!blend(moving_mean, moments.means, mean) || !blend(moving_var, moments.variances, variance)) return;
    copy(mean, moving_mean);
    copy(variance, moving_var);
  }

  /// Returns whether all that was finite still is.
  bool blend(const View& moving, std::vector<double> latest, const View& result) const {
    const ReadAs<double> before(moving);
    const int64_t channels = std::ssize(latest);
    for (int64_t channel = 0; channel < channels; ++channel)
      latest[channel] = (before[channel] * momentum) + (latest[channel] * (1 - momentum));
    copy(view_of(latest.data(), {channels}), result);
    const ReadAs<double> after(result);
    for (int64_t channel = 0; channel < channels; ++channel) {
      if (std::isfinite(before[channel]) && !std::isfinite(after[channel])) return false;
    }
    return true;
  }

  Value gradient(const Grad& g) const {
    const auto count = static_cast<double>(rows_of(g.x.shape()).outer);
    const Value& inverse_deviation = g.out[1];
    const Value slope = g.out_grad_or_zeros(1) * inverse_deviation * square(inverse_deviation) / count;
    return g.dy / count - (as_floating(g.x) - g.y) * slope;
  }
};

const Family family([] {
  declare<Measure>("_internal_measure_channels",
                   "Finds the statistics of the batch, and updates the moving ones.");
});

}  // namespace
}  // namespace mx

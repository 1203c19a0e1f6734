#include <cmath>

#include "channel_rows.h"
#include "epilogue.h"

// Batch normalisation in training, on arrays whose last axis holds the channels. Measuring is a step of its
// own, so that the step that normalises changes nothing, and can be fused and repeated.

namespace mx {
namespace {

Shape channels_of(const Shape& data) { return {data[data.axis(-1)]}; }

/// Calls `body` with an activation's function and with its gradient `(dy, x)`.
template <class T, class Body>
void with_activation(const Activation& activation, const Body& body) {
  const T alpha = activation.alpha;
  const T beta = activation.beta;
  switch (activation.kind) {
    case Activation::Kind::none: return body([](T x) { return x; }, [](T dy, T /*x*/) { return dy; });
    case Activation::Kind::relu:
      return body([](T x) { return x < 0 ? 0 : x; }, [](T dy, T x) { return x > 0 ? dy : 0; });
    case Activation::Kind::leaky_relu:
      return body([=](T x) { return x > 0 ? x : x * alpha; },
                  [=](T dy, T x) { return x > 0 ? dy : dy * alpha; });
    case Activation::Kind::clip:
      return body([=](T x) { return x > beta ? beta : (x < alpha ? alpha : x); },
                  [=](T dy, T x) { return x >= alpha ? (x <= beta ? dy : 0) : 0; });
  }
}

/// The mean and the variance of each channel. Squares around a guess at the mean lose no digits to a large
/// one.
template <class T>
std::array<std::vector<double>, 2> channel_moments(const ChannelRows<T>& rows, const T* x) {
  const int64_t samples = std::min<int64_t>(rows.count, 7);
  std::vector<double> means(rows.channels);
  std::vector<double> variances(rows.channels);
  for (int64_t sample = 0; sample < samples; ++sample) {
    const T* row = x + ((rows.count - 1) * ((2 * sample) + 1) / (2 * samples) * rows.channels);
    for (int64_t channel = 0; channel < rows.channels; ++channel)
      means[channel] += row[channel] / static_cast<double>(samples);
  }
  const auto count = static_cast<double>(std::max<int64_t>(rows.count, 1));
  // An outlier among the samples makes a bad guess, and then the mean that it gave is the next one.
  bool is_settled = false;
  for (int round = 0; round < 3 && !is_settled; ++round) {
    const Scratch<T> guesses = rows.by_column([&](int64_t channel) { return means[channel]; });
    const auto [offsets, squares] = rows.sums([x, guess = guesses.data()](int64_t index, int64_t column) {
      const T offset = x[index] - guess[column];
      return std::pair(offset, offset * offset);
    });
    is_settled = true;
    for (int64_t channel = 0; channel < rows.channels; ++channel) {
      const double offset = offsets[channel] / count;
      means[channel] = guesses[channel] + offset;
      variances[channel] = std::max((squares[channel] / count) - (offset * offset), 0.0);
      if (offset * offset > 64 * variances[channel]) is_settled = false;
    }
  }
  return {std::move(means), std::move(variances)};
}

struct MovingStatistics {
  double eps = 0;
  double momentum = 0;
  int devices = 1;

  void fields(Fields& f) {
    f("eps", eps, "Added to the variance.");
    f("momentum", momentum, "Share of the old value in the moving statistics.");
    f("ndev", devices, "Devices that were to share their statistics.");
  }

  static void statistics_ports(Ports& p) {
    for (const char* name : {"moving_mean", "moving_var"}) p.input(name).any_dtype().mutated();
    for (const char* name : {"mean", "inverse_deviation"}) p.output(name);
  }

  static void infer_statistics(Inference& io) {
    for (int input = 1; input < io.input_count(); ++input) io.expect_input(input, channels_of(io.shape(0)));
    for (const int from_end : {1, 2}) io.set_output(io.output_count() - from_end, io.shape(1));
  }
};

struct Measure : MovingStatistics {
  void ports(Ports& p) const {
    p.input("data");
    statistics_ports(p);
  }
  void infer(Inference& io) const { infer_statistics(io); }

  template <class T>
  void compute(const KernelCall& call) const {
    // Not sooner, since a graph may be bound with gradients and then only predict.
    require(
        devices <= 1, "ndev is ", devices,
        ", but statistics cannot be shared between devices; train with ndev=1 and the whole batch on one");
    const ChannelRows<T> rows(call.in[0].shape);
    const auto [means, variances] = channel_moments(rows, call.input<T>(0));
    // One bad batch would spoil the moving statistics for good.
    bool is_sound = rows.count > 0;
    for (int64_t channel = 0; channel < rows.channels; ++channel) {
      call.output<T>(0)[channel] = static_cast<T>(means[channel]);
      call.output<T>(1)[channel] = static_cast<T>(1 / std::sqrt(variances[channel] + eps));
      is_sound &= std::isfinite(variances[channel]);
    }
    const auto blend = [&](T& moving, double latest) {
      moving = static_cast<T>((moving * momentum) + (latest * (1 - momentum)));
    };
    for (int64_t channel = 0; channel < rows.channels && is_sound; ++channel) {
      blend(call.mutated<T>(1)[channel], means[channel]);
      blend(call.mutated<T>(2)[channel], variances[channel]);
    }
  }

  Value gradient(const Grad& g) const {
    const auto count = static_cast<double>(g.x.shape().product(0, g.x.rank() - 1));
    const Value& inverse_deviation = g.out[1];
    const Value slope = g.out_grad_or_zeros(1) * inverse_deviation * square(inverse_deviation) / count;
    return g.dy / count - (g.x - g.y) * slope;
  }
};

/// Inputs from `first` on are data, gamma, mean and inverse deviation; `beta` may be null.
template <class T>
struct Normalization {
  Normalization(const ChannelRows<T>& rows, const KernelCall& call, int first, const T* beta)
      : centres(rows.by_column([&](int64_t channel) { return call.input<T>(first + 2)[channel]; })),
        scales(rows.by_column([&](int64_t channel) {
          return call.input<T>(first + 1)[channel] * call.input<T>(first + 3)[channel];
        })),
        shifts(rows.by_column([&](int64_t channel) { return beta == nullptr ? 0 : beta[channel]; })),
        data(call.input<T>(first)) {}

  auto function() const {
    return [x = data, centre = centres.data(), scale = scales.data(), shift = shifts.data()](int64_t index,
                                                                                             int64_t column) {
      return ((x[index] - centre[column]) * scale[column]) + shift[column];
    };
  }

  Scratch<T> centres;
  Scratch<T> scales;
  Scratch<T> shifts;
  const T* data;
};

struct Normalize {
  bool has_residual = false;
  Activation fused;

  void fields(Fields& f) {
    f("has_residual", has_residual, "Whether an array is added before the activation.");
    activation_fields(f, fused);
  }

  void ports(Ports& p) const {
    for (const char* name : {"data", "gamma", "mean", "inverse_deviation", "beta"}) p.input(name);
    p.input("residual").only_if(has_residual);
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    for (int input = 1; input < 5; ++input) io.expect_input(input, channels_of(io.shape(0)));
    if (has_residual) io.expect_input(5, io.shape(0));
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const ChannelRows<T> rows(call.in[0].shape);
    const Normalization<T> normalization(rows, call, 0, call.input<T>(4));
    const auto normalized = normalization.function();
    T* y = call.output<T>(0);
    with_activation<T>(fused, [&](auto function, auto /*gradient*/) {
      if (!has_residual)
        return rows.for_each(
            [=](int64_t index, int64_t column) { y[index] = function(normalized(index, column)); });
      rows.for_each([=, residual = call.input<T>(5)](int64_t index, int64_t column) {
        y[index] = function(normalized(index, column) + residual[index]);
      });
    });
  }

  // The gradient for the data includes what flows through its mean and deviation, so those get none.
  Values gradient(const Grad& g) const {
    const bool repeats_activation = !has_residual && fused.kind != Activation::Kind::none;
    const Value dy =
        has_residual && fused.kind == Activation::Kind::relu ? call("_backward_relu", {g.dy, g.y}) : g.dy;
    Values inputs = {dy, g.x, g.in[1], g.in[2], g.in[3]};
    if (repeats_activation) inputs.push_back(g.in[4]);
    const Values gradients = call_all("_backward_batch_norm", inputs,
                                      repeats_activation ? activation_settings(fused) : Attributes());
    Values all = {gradients[0], gradients[1], {}, {}, gradients[2]};
    if (has_residual) all.push_back(dy);
    return all;
  }

  Value fuse(const Call& c, const Epilogue& epilogue) const {
    const bool is_plain = !has_residual && fused.kind == Activation::Kind::none;
    if (!is_plain || epilogue.scale || c.in[0].dtype() != DType::float32) return {};
    if (!epilogue.residual)
      return call("_internal_normalize_channels", c.in, activation_settings(epilogue.activation));
    // After a residual, only relu's gradient can be told from the output.
    const bool is_relu = epilogue.activation.kind == Activation::Kind::relu;
    Values inputs = c.in;
    inputs.push_back(epilogue.residual);
    const Value sum = call(
        "_internal_normalize_channels", inputs,
        with(activation_settings(is_relu ? epilogue.activation : Activation()), {{"has_residual", true}}));
    return is_relu ? sum : activate(sum, epilogue.activation);
  }

  void validate() const {
    require(!has_residual || fused.kind <= Activation::Kind::relu, "only relu can follow a residual");
  }
};

struct NormalizeBackward {
  Activation fused;

  void fields(Fields& f) { activation_fields(f, fused); }
  bool has_beta() const { return fused.kind != Activation::Kind::none; }

  void ports(Ports& p) const {
    for (const char* name : {"gradient", "data", "gamma", "mean", "inverse_deviation"}) p.input(name);
    p.input("beta").only_if(has_beta());
    for (const char* name : {"data", "gamma", "beta"}) p.output(name);
  }

  void infer(Inference& io) const {
    io.same_shape(2);
    for (int input = 2; input < io.input_count(); ++input) io.expect_input(input, channels_of(io.shape(0)));
    io.set_output(1, io.shape(2));
    io.set_output(2, io.shape(2));
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const ChannelRows<T> rows(call.in[0].shape);
    const Normalization<T> normalization(rows, call, 1, has_beta() ? call.input<T>(5) : nullptr);
    with_activation<T>(fused, [&](auto /*function*/, auto gradient) {
      const auto flow = [gradient, dy = call.input<T>(0), normalized = normalization.function()](
                            int64_t index, int64_t column) {
        return gradient(dy[index], normalized(index, column));
      };
      propagate(call, rows, normalization, flow);
    });
  }

  // dx = scale * (flow - offset - (x - mean) * slope)
  template <class T, class Flow>
  static void propagate(const KernelCall& call, const ChannelRows<T>& rows,
                        const Normalization<T>& normalization, const Flow& flow) {
    const T* x = normalization.data;
    const T* centre = normalization.centres.data();
    const auto sums = rows.sums([=](int64_t index, int64_t column) {
      const T value = flow(index, column);
      return std::pair(value, value * (x[index] - centre[column]));
    });
    const T* inverse_deviation = call.input<T>(4);
    for (int64_t channel = 0; channel < rows.channels; ++channel) {
      call.output<T>(1)[channel] = static_cast<T>(sums[1][channel] * inverse_deviation[channel]);
      call.output<T>(2)[channel] = static_cast<T>(sums[0][channel]);
    }
    const auto count = static_cast<double>(rows.count);
    const Scratch<T> offsets = rows.by_column([&](int64_t channel) { return sums[0][channel] / count; });
    const Scratch<T> slopes = rows.by_column([&](int64_t channel) {
      return sums[1][channel] * inverse_deviation[channel] * inverse_deviation[channel] / count;
    });
    rows.for_each([=, dx = call.output<T>(0), scale = normalization.scales.data(), offset = offsets.data(),
                   slope = slopes.data()](int64_t index, int64_t column) {
      dx[index] = scale[column] *
                  (flow(index, column) - offset[column] - ((x[index] - centre[column]) * slope[column]));
    });
  }

  Values expand(const Call& c) const {
    require(!has_beta(), "a fused activation has no second derivative");
    const Value& dy = c.in[0];
    const Value& gamma = c.in[2];
    const Value normalized = (c.in[1] - c.in[3]) * c.in[4];
    const Value weighted = dy * normalized;
    Dims axes;
    for (int axis = 0; axis + 1 < dy.rank(); ++axis) axes.push_back(axis);
    return {(dy - mean_over(dy, axes) - normalized * mean_over(weighted, axes)) * (gamma * c.in[4]),
            sum_to(weighted, gamma.shape()), sum_to(dy, gamma.shape())};
  }
};

struct MeasureAndNormalize : MovingStatistics {
  void ports(Ports& p) const {
    for (const char* name : {"data", "gamma", "beta"}) p.input(name);
    p.output("output");
    statistics_ports(p);
  }
  void infer(Inference& io) const {
    io.same_shape(1);
    infer_statistics(io);
  }
  Values expand(const Call& c) const {
    const Values measured = call_all("_internal_measure_channels", {c.in[0], c.in[3], c.in[4]}, c.attributes);
    return {call("_internal_normalize_channels", {c.in[0], c.in[1], measured[0], measured[1], c.in[2]}),
            measured[0], measured[1]};
  }
};

void declare_batch_norm_kernels() {
  declare<MeasureAndNormalize>("_internal_batch_norm",
                               "Normalises the channels on the last axis by the statistics of the batch.");
  declare<Measure>("_internal_measure_channels", "Finds those statistics, and updates the moving ones.");
  declare<Normalize>("_internal_normalize_channels",
                     "Normalises the channels by the statistics that were found for them.")
      .in_place({0, 5})
      .cheap_to_repeat();
  declare<NormalizeBackward>("_backward_batch_norm", "The gradients of that normalisation.").in_place();
}

const Family family(declare_batch_norm_kernels);

}  // namespace
}  // namespace mx

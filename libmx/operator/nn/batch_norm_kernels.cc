#include "channel_rows.h"
#include "epilogue.h"
#include "mixed_precision.h"
#include "mx/kernels/convert.h"
#include "slabs.h"

// Batch normalisation in training, on arrays whose last axis holds the channels.

namespace mx {
namespace {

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
    case Activation::Kind::hard_swish:
    case Activation::Kind::silu:
    case Activation::Kind::gelu: fail("it cannot apply this activation");
  }
}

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
  void infer_dtypes(Inference& io) const { infer_mixed_dtypes(io, 1); }

  void run(const KernelCall& call) const { run_on_lines(*this, call, -1, {1, 2, 3, 4}); }

  template <class T>
  void compute_lines(const KernelCall& call, AxisSplit split) const {
    const ChannelRows<T> rows(split);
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
    const bool has_other_parts =
        epilogue.shift || epilogue.slopes || !epilogue.activation.is_piecewise_linear();
    if (!is_plain || has_other_parts || c.in[0].dtype() != DType::float32) return {};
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
  void infer_dtypes(Inference& io) const { infer_mixed_dtypes(io, 1); }

  /// For each channel. The flow is the gradient before the activation, and an offset is `x - mean`.
  struct Sums {
    std::vector<double> flows;
    std::vector<double> products;
    std::vector<double> offsets;  ///< Zero but for the rounding of the mean.
  };

  void run(const KernelCall& call) const {
    const AxisSplit split = rows_of(call.in[0].shape);
    const std::vector<double> zeros(split.size);
    Sums sums{zeros, zeros, zeros};
    for_each_slab({call.in, {}}, split, {2, 3, 4, 5}, [&]<class T>(const KernelCall& slab, AxisSplit rows) {
      add_up(slab, ChannelRows<T>(rows), sums);
    });
    const auto count = static_cast<double>(std::max<int64_t>(split.outer, 1));
    const ReadAs<double> inverse_deviation(call.in[4]);
    std::vector<double> for_gamma(split.size);
    std::vector<double> slopes(split.size);
    std::vector<double> levels(split.size);
    for (int64_t channel = 0; channel < split.size; ++channel) {
      const double rest = sums.offsets[channel] / count;
      for_gamma[channel] =
          (sums.products[channel] - (rest * sums.flows[channel])) * inverse_deviation[channel];
      slopes[channel] = for_gamma[channel] * inverse_deviation[channel] / count;
      levels[channel] = (sums.flows[channel] / count) - (rest * slopes[channel]);
    }
    for_each_slab({call.in, call.out.first(1)}, split, {2, 3, 4, 5},
                  [&]<class T>(const KernelCall& slab, AxisSplit rows) {
                    propagate(slab, ChannelRows<T>(rows), levels, slopes);
                  });
    copy(view_of(for_gamma.data(), {split.size}), call.out[1]);
    copy(view_of(sums.flows.data(), {split.size}), call.out[2]);
  }

  /// Calls `body(flow, offset, scales)`. The first two are functions of an element's index and column.
  template <class T, class Body>
  void with_terms(const KernelCall& call, const ChannelRows<T>& rows, const Body& body) const {
    const Normalization<T> normalization(rows, call, 1, has_beta() ? call.input<T>(5) : nullptr);
    const auto offset = [x = normalization.data, centre = normalization.centres.data()](
                            int64_t index, int64_t column) { return x[index] - centre[column]; };
    with_activation<T>(fused, [&](auto /*function*/, auto gradient) {
      const auto flow = [gradient, dy = call.input<T>(0), normalized = normalization.function()](
                            int64_t index, int64_t column) {
        return gradient(dy[index], normalized(index, column));
      };
      body(flow, offset, normalization.scales.data());
    });
  }

  template <class T>
  void add_up(const KernelCall& call, const ChannelRows<T>& rows, Sums& sums) const {
    const auto add = [](std::vector<double>& totals, const std::vector<double>& terms) {
      std::ranges::transform(totals, terms, totals.begin(), std::plus());
    };
    with_terms(call, rows, [&](auto flow, auto offset, const T* /*scales*/) {
      const auto [flows, products] = rows.sums([=](int64_t index, int64_t column) {
        const T value = flow(index, column);
        return std::pair(value, value * offset(index, column));
      });
      add(sums.flows, flows);
      add(sums.products, products);
    });
    const T* means = call.input<T>(3);
    bool has_far_mean = false;
    for (int64_t channel = 0; channel < rows.channels; ++channel)
      has_far_mean |= is_far_from_zero(means[channel], call.input<T>(4)[channel]);
    if (!has_far_mean) return;
    const Scratch<T> centres = rows.by_column([&](int64_t channel) { return means[channel]; });
    const auto offset = [x = call.input<T>(1), centre = centres.data()](int64_t index, int64_t column) {
      return std::pair(x[index] - centre[column], T{0});
    };
    add(sums.offsets, rows.sums(offset)[0]);
  }

  template <class T>
  void propagate(const KernelCall& call, const ChannelRows<T>& rows, const std::vector<double>& levels,
                 const std::vector<double>& slopes) const {
    const Scratch<T> level_of = rows.by_column([&](int64_t channel) { return levels[channel]; });
    const Scratch<T> slope_of = rows.by_column([&](int64_t channel) { return slopes[channel]; });
    with_terms(call, rows, [&](auto flow, auto offset, const T* scale) {
      rows.for_each([=, dx = call.output<T>(0), level = level_of.data(), slope = slope_of.data()](
                        int64_t index, int64_t column) {
        dx[index] =
            scale[column] * (flow(index, column) - level[column] - (offset(index, column) * slope[column]));
      });
    });
  }

  Values expand(const Call& c) const {
    require(!has_beta(), "a fused activation has no second derivative");
    const Values in = widened(c.in);
    const Value& dy = in[0];
    const Value& gamma = in[2];
    const Value normalized = (in[1] - in[3]) * in[4];
    const Value weighted = dy * normalized;
    const Dims axes = other_axes(dy.rank(), {dy.rank() - 1});
    const Value dx = (dy - mean_over(dy, axes) - normalized * mean_over(weighted, axes)) * (gamma * in[4]);
    return {cast(dx, c.in[0].dtype()), sum_to(weighted, gamma.shape()), sum_to(dy, gamma.shape())};
  }
};

const Family family([] {
  declare<Normalize>("_internal_normalize_channels",
                     "Normalises the channels by the statistics that were found for them.")
      .in_place({0, 5})
      .cheap_to_repeat();
  declare<NormalizeBackward>("_backward_batch_norm", "The gradients of that normalisation.").in_place();
});

}  // namespace
}  // namespace mx

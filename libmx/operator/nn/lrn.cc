#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

struct WindowSum {
  int axis = 1;
  int64_t reach = 0;

  void fields(Fields& f) {
    f("axis", axis, "Axis to sum along.");
    f("reach", reach, "Neighbours on either side.").at_least(0);
  }
  void infer(Inference& io) const { io.same_shape(); }

  // Neighbours along the axis lie a fixed distance apart, so each is one shifted sum over the whole sample.
  template <class T>
  void compute(const KernelCall& call) const {
    const AxisSplit split(call.in[0].shape, call.in[0].shape.axis(axis));
    const int64_t count = split.size * split.inner;
    const int64_t steps = std::min(reach, split.size - 1);
    parallel_for(split.outer, count * (steps + 1), [&](int64_t begin, int64_t end) {
      vectorized_for<T>([=, input = call.input<T>(0), output = call.output<T>(0)] {
        for (int64_t sample = begin; sample < end; ++sample) {
          const T* x = input + (sample * count);
          T* y = output + (sample * count);
          std::copy_n(x, count, y);
          for (int64_t step = 1; step <= steps; ++step) {
            const int64_t shift = step * split.inner;
#pragma omp simd
            for (int64_t at = shift; at < count; ++at) y[at] += x[at - shift];
#pragma omp simd
            for (int64_t at = shift; at < count; ++at) y[at - shift] += x[at];
          }
        }
      });
    });
  }

  Value gradient(const Grad& g) const { return call("_internal_window_sum", {g.dy}, g.attributes); }

  std::optional<ChannelsLast> channels_last(std::span<const TensorType> inputs) const {
    return ChannelsLast{{{"axis", axis_when_channels_last(axis, inputs[0].shape.rank())}}};
  }
};

struct LocalResponseNorm {
  float alpha = 1e-4F;
  float beta = 0.75F;
  float knorm = 2;
  int nsize = 1;

  void fields(Fields& f) {
    f("alpha", alpha, "The weight of the mean square.");
    f("beta", beta, "The exponent.");
    f("knorm", knorm, "Added to the weighted mean square.");
    f("nsize", nsize, "Channels in the window; an odd number.")
        .described_as("int (non-negative)")
        .required()
        .at_least(1);
  }
  void validate() { require(nsize % 2 == 1, "nsize must be odd, not ", nsize); }
  void ports(Ports& p) const {
    p.input("data");
    p.output("output");
    p.output("tmp_norm").hidden();
  }

  void infer(Inference& io) const {
    io.same_shape();
    io.set_output(1, io.partial_output(0));
    require(io.shape(0).rank() >= 2, "data has shape ", io.shape(0),
            ", but must have at least 2 axes: (batch, channel, ...)");
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Values expand(const Call& c) const {
    const Value x = as_floating(c.in[0]);
    const Value squares = call("_internal_window_sum", {square(x)}, {{"reach", nsize / 2}});
    const Value base =
        call("_internal_scale_shift",
             {squares, scalar_like(x, static_cast<double>(alpha) / nsize), scalar_like(x, knorm)});
    const Value y = x * call("_internal_positive_power", {base, scalar_like(x, -beta)});
    return {cast(y, c.in[0].dtype()), cast(base, c.in[0].dtype())};
  }
};

void declare_lrn() {
  declare<LocalResponseNorm>("LRN",
                             "Divides each element by (knorm + alpha * m) ** beta, where m is the mean "
                             "square over a window of channels.");
  declare<WindowSum>("_internal_window_sum", "Adds to each element its neighbours along an axis.");
}

const Family family(declare_lrn);

}  // namespace
}  // namespace mx

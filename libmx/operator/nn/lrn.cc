#include "mixed_precision.h"
#include "mx/common/parallel.h"
#include "mx/kernels/elementwise.h"
#include "mx/kernels/vectorize.h"
#include "slabs.h"

namespace mx {
namespace {

// Neighbours along the axis lie a fixed distance apart, so each is one shifted sum over the whole sample.
template <class T>
void sum_windows(const T* input, T* output, AxisSplit split, int64_t reach) {
  const int64_t count = split.size * split.inner;
  const int64_t steps = std::min(reach, split.size - 1);
  parallel_for(split.outer, count * (steps + 1), [&](int64_t begin, int64_t end) {
    vectorized_for<T>([=] {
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

struct WindowSum {
  int axis = 1;
  int64_t reach = 0;

  void fields(Fields& f) {
    f("axis", axis, "Axis to sum along.");
    f("reach", reach, "Neighbours on either side.").at_least(0);
  }
  void infer(Inference& io) const { io.same_shape(); }

  template <class T>
  void compute(const KernelCall& call) const {
    const Shape& shape = call.in[0].shape;
    sum_windows(call.input<T>(0), call.output<T>(0), {shape, shape.axis(axis)}, reach);
  }

  Value gradient(const Grad& g) const { return call("_internal_window_sum", {g.dy}, g.attributes); }

  bool move_channels_last(const Shape& data) {
    axis = axis_when_channels_last(axis, data.rank());
    return true;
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
    io.shape_of_at_least(0, 2, "(batch, channel, ...)");
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Values expand(const Call& c) const {
    return has_16_bits(c.in[0]) ? call_all("_internal_narrow_lrn", c.in, c.attributes) : by_steps(c);
  }

  Values by_steps(const Call& c) const {
    const Value x = as_floating(c.in[0]);
    const Value squares = call("_internal_window_sum", {square(x)}, {{"reach", nsize / 2}});
    const Value base =
        call("_internal_scale_shift",
             {squares, scalar_like(x, static_cast<double>(alpha) / nsize), scalar_like(x, knorm)});
    const Value y = x * call("_internal_positive_power", {base, scalar_like(x, -beta)});
    return {cast(y, c.in[0].dtype()), cast(base, c.in[0].dtype())};
  }
};

/// For 16-bit data, which the steps would widen whole.
struct NarrowLocalResponseNorm : LocalResponseNorm {
  void run(const KernelCall& call) const { run_on_lines(*this, call, 1); }
  Values expand(const Call& c) const { return by_steps(c); }

  template <class T>
  void compute_lines(const KernelCall& call, AxisSplit split) const {
    const T* x = call.input<T>(0);
    T* y = call.output<T>(0);
    T* base = call.output<T>(1);
    const auto squared = [](auto value) { return value * value; };
    map_elements(element_loops<1>(squared), call.in, call.out[0], dtype_of<T>);
    sum_windows(y, base, split, nsize / 2);
    parallel_for(call.in[0].elements(), 8, [&](int64_t begin, int64_t end) {
      vectorized_for<T>([=, weight = T{alpha} / static_cast<T>(nsize), shift = T{knorm}, power = -T{beta}] {
#pragma omp simd
        for (int64_t at = begin; at < end; ++at) {
          base[at] = (base[at] * weight) + shift;
          y[at] = x[at] * math::exp(power * math::log(base[at]));
        }
      });
    });
  }
};

const Family family([] {
  declare<LocalResponseNorm>("LRN",
                             "Divides each element by (knorm + alpha * m) ** beta, where m is the mean "
                             "square over a window of channels.");
  declare<NarrowLocalResponseNorm>("_internal_narrow_lrn", "LRN in one kernel.");
  declare<WindowSum>("_internal_window_sum", "Adds to each element its neighbours along an axis.");
});

}  // namespace
}  // namespace mx

#include "mx/kernels/reduce.h"

#include "elementwise.h"
#include "floating.h"
#include "mx/kernels/convert.h"
#include "reduced_axes.h"

namespace mx {
namespace {

struct AxisSettings : ReducedAxes {
  void fields(Fields& f) {
    f("axis", axis, "Axes to reduce. None or () means all of them.");
    f("keepdims", keepdims, "Keep the reduced axes, with size one.");
    f("exclude", exclude, "Reduce the axes that `axis` does not name.");
  }
};

struct Reduce : AxisSettings {
  explicit Reduce(Reduction reduction) : kind(reduction) {}

  Reduction kind;

  void run(const KernelCall& call) const {
    reduce(kind, call.in[0], call.out[0].reshaped(kept(call.in[0].shape)));
  }
};

struct Sum : Reduce {
  using Reduce::Reduce;

  Value gradient(const Grad& g) const {
    const Shape shape = kept(g.x.shape());
    Value dy = reshape(g.dy, shape);
    if (kind == Reduction::mean && shape.elements() > 0) {
      const int64_t count = g.x.shape().elements() / shape.elements();
      dy = dy / static_cast<double>(count);
    }
    return broadcast_to(dy, g.x.shape());
  }
};

struct SquareSum : AxisSettings {
  void run(const KernelCall& call) const {
    static constexpr ElementLoops squared = element_loops<1>([](auto x) { return x * x; });
    const ScratchView terms(call.in[0].shape, compute_dtype(call.in[0].dtype));
    const ScratchView totals(kept(terms.shape), terms.dtype);
    map_elements(squared, call.in, terms, terms.dtype);
    reduce(Reduction::sum, terms, totals);
    copy(totals, call.out[0]);
  }
  Value gradient(const Grad& g) const {
    return call("_internal_scale", {g.x, reshape(2 * g.dy, kept(g.x.shape()))});
  }
};

struct Extreme : Reduce {
  explicit Extreme(Reduction reduction) : Reduce(reduction) { needs_elements = true; }

  Value gradient(const Grad& g) const {
    const Shape shape = kept(g.x.shape());
    return masked(reshape(g.dy, shape), equal(g.x, reshape(g.y, shape)));
  }
};

struct Product : Reduce {
  Product() : Reduce(Reduction::product) {}

  // Halves are multiplied until one entry is left. Derivatives of that never divide, so they hold at zeros.
  Value expand(const Call& c) const {
    Value x = c.in[0];
    if (x.shape().elements() == 0) return full(c.graph, c.out_types[0].shape, x.dtype(), 1);
    for (const int64_t reduced : axes_of(x.shape())) {
      const auto along = static_cast<int>(reduced);
      for (int64_t size = x.shape()[along]; size > 1; size = x.shape()[along]) {
        const int64_t half = size / 2;
        const Value pairs = slice_axis(x, along, 0, half) * slice_axis(x, along, half, 2 * half);
        x = size % 2 == 0 ? pairs : concat({pairs, slice_axis(x, along, size - 1, size)}, along);
      }
    }
    return reshape(x, c.out_types[0].shape);
  }
};

struct SkippingNan : AxisSettings {
  const char* reduction;
  double neutral;

  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    return call(reduction, {select(equal(x, x), x, scalar_like(x, neutral))}, c.attributes);
  }
};

struct Norm : ReducedAxes {
  int ord = 2;
  std::optional<DType> out_dtype;

  void fields(Fields& f) {
    f("ord", ord, "1 for the sum of absolute values, 2 for the root of the sum of squares.")
        .at_least(1)
        .at_most(2);
    f("axis", axis, "Axes to reduce. None or () means all of them.");
    f("out_dtype", out_dtype, "The dtype of the result, if not that of the data.");
    f("keepdims", keepdims, "Keep the reduced axes, with size one.");
  }
  void infer_dtypes(Inference& io) const {
    out_dtype ? io.set_output_dtype(0, *out_dtype) : io.dtypes_by_ports();
  }

  // In float64, where the square of no float32 overflows or vanishes.
  void run(const KernelCall& call) const {
    static constexpr ElementLoops absolute = element_loops<1>([](auto x) { return std::abs(x); });
    static constexpr ElementLoops squared = element_loops<1>([](auto x) { return x * x; });
    static constexpr ElementLoops root = element_loops<1>([](auto x) { return std::sqrt(x); });
    const ScratchView terms(call.in[0].shape, DType::float64);
    const ScratchView totals(kept(terms.shape), DType::float64);
    map_elements(ord == 1 ? absolute : squared, call.in, terms, DType::float64);
    reduce(Reduction::sum, terms, totals);
    const View sums = totals.reshaped(call.out[0].shape);
    map_elements(ord == 1 ? absolute : root, {&sums, 1}, call.out[0], DType::float64);
  }

  Value gradient(const Grad& g) const {
    const Shape shape = kept(g.x.shape());
    const Value dy = cast(reshape(g.dy, shape), g.x.dtype());
    if (ord == 1) return dy * call("sign", {g.x});
    const Value length = cast(reshape(g.y, shape), g.x.dtype());
    return dy * (g.x / (length + equal(length, 0)));
  }
};

struct Moments : ReducedAxes {
  void fields(Fields& f) {
    f("axes", axis, "Axes to reduce. None or () means all of them.");
    f("keepdims", keepdims, "Keep the reduced axes, with size one.");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.numbered_outputs(2);
  }

  Values expand(const Call& c) const {
    const Value x = as_floating(c.in[0]);
    const Dims axes = axes_of(x.shape());
    const Value mean = mean_over(x, axes);
    const Value variance = mean_over(square(x - mean), axes);
    const TensorType& type = c.out_types[0];
    return {cast(reshape(mean, type.shape), type.dtype), cast(reshape(variance, type.shape), type.dtype)};
  }
};

void declare_reductions() {
  declare("sum", "The sum over some axes.", Sum(Reduction::sum)).aliases({"sum_axis", "_sparse_sum"});
  declare("mean", "The mean over some axes.", Sum(Reduction::mean)).aliases({"_sparse_mean"});
  declare<SquareSum>("_square_sum", "The sum of squares over some axes.");
  declare("max", "The largest element over some axes. In a tie, each gets the whole gradient.",
          Extreme(Reduction::maximum))
      .aliases({"max_axis"});
  declare("min", "The smallest element over some axes. In a tie, each gets the whole gradient.",
          Extreme(Reduction::minimum))
      .aliases({"min_axis"});
  declare<Product>("prod", "The product over some axes.");
  declare("nansum", "The sum over some axes, leaving out NaN.", SkippingNan{{}, "sum", 0});
  declare("nanprod", "The product over some axes, leaving out NaN.", SkippingNan{{}, "prod", 1});
  declare<Norm>("norm", "The L1 or L2 norm of the elements along some axes.").aliases({"_sparse_norm"});
  declare<Moments>("moments", "The mean and the variance over some axes.");
}

const Family family(declare_reductions);

}  // namespace
}  // namespace mx

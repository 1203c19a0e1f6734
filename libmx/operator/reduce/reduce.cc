#include "dialect.h"
#include "floating.h"
#include "reduced_axes.h"

namespace mx {
namespace {

struct Reduce : ReducedAxes {
  explicit Reduce(Reduction reduction) : kind(reduction) {}

  Reduction kind;

  void fields(Fields& f) {
    f("axis", axis, "Axes to reduce. None or () means all of them.");
    f("keepdims", keepdims, "Keep the reduced axes, with size one.");
    f("exclude", exclude, "Reduce the axes that `axis` does not name.");
  }

  void run(const KernelCall& call) const {
    reduce(kind, call.in[0], call.out[0].reshaped(kept(call.in[0].shape)));
  }

  bool move_channels_last(const Shape& data) {
    axis = axes_of(data);
    exclude = false;
    for (int64_t& reduced : *axis) reduced = axis_when_channels_last(reduced, data.rank());
    return keepdims && !axis->empty();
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

struct SquareSum : Reduce {
  SquareSum() : Reduce(Reduction::sum_of_squares) {}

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
    if (is_floating(x.dtype())) x = cast(x, DType::float64);  // as in the kernel, for the partial products
    for (const int64_t reduced : axes_of(x.shape())) {
      const auto along = static_cast<int>(reduced);
      for (int64_t size = x.shape()[along]; size > 1; size = x.shape()[along]) {
        const int64_t half = size / 2;
        const Value pairs = slice_axis(x, along, 0, half) * slice_axis(x, along, half, 2 * half);
        x = size % 2 == 0 ? pairs : concat({pairs, slice_axis(x, along, size - 1, size)}, along);
      }
    }
    return cast(reshape(x, c.out_types[0].shape), c.in[0].dtype());
  }
};

struct SkippingNan : Reduce {
  using Reduce::Reduce;

  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    const bool is_sum = kind == Reduction::sum_without_nan;
    return call(is_sum ? "sum" : "prod", {select(equal(x, x), x, scalar_like(x, is_sum ? 0 : 1))},
                c.attributes);
  }
};

Value reduce_in_own_dtype(Reduction kind, const Value& x, const Dims& axes) {
  const char* name = kind == Reduction::sum ? "sum" : kind == Reduction::mean ? "mean" : "prod";
  return call(name, {x}, {{"axis", axes}, {"keepdims", true}});
}

struct ReduceInto : Reduce {
  ReduceInto() : Reduce(Reduction::sum) { keepdims = true; }

  DType dtype = DType::float32;

  void fields(Fields& f) {
    f.choice("kind", kind, {"sum", "mean", "product"}, "How to combine the elements.");
    f("axis", axis, "Axes to reduce.");
    f("dtype", dtype, "The dtype of the result.");
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
  Value expand(const Call& c) const {
    // In the wider dtype, so that the gradient has the precision of the input.
    const Value x = cast(c.in[0], promote(c.in[0].dtype(), dtype));
    return cast(reduce_in_own_dtype(kind, x, axes_of(x.shape())), dtype);
  }
};

struct Norm : Reduce {
  Norm() : Reduce(Reduction::euclidean_norm) {}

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
  void validate() { kind = ord == 1 ? Reduction::sum_of_magnitudes : Reduction::euclidean_norm; }
  void infer_dtypes(Inference& io) const {
    out_dtype ? io.set_output_dtype(0, *out_dtype) : io.dtypes_by_ports();
  }

  Value gradient(const Grad& g) const {
    const Shape shape = kept(g.x.shape());
    // With `out_dtype`, one of the two dtypes may be unable to hold the length, so that is found again.
    const Value x = out_dtype ? as_floating(g.x) : g.x;
    const Value dy = cast(reshape(g.dy, shape), x.dtype());
    if (ord == 1) return dy * call("sign", {x});
    const Value length = reshape(out_dtype ? call("norm", {x}, {{"axis", axes_of(x.shape())}}) : g.y, shape);
    return dy * (x / (length + equal(length, 0)));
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

  void run(const KernelCall& call) const {
    const Shape shape = kept(call.in[0].shape);
    reduce_to_moments(call.in[0], call.out[0].reshaped(shape), call.out[1].reshaped(shape));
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

const Family family([] {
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
  declare("nansum", "The sum over some axes, leaving out NaN.", SkippingNan(Reduction::sum_without_nan));
  declare("nanprod", "The product over some axes, leaving out NaN.",
          SkippingNan(Reduction::product_without_nan));
  declare<Norm>("norm", "The L1 or L2 norm of the elements along some axes.").aliases({"_sparse_norm"});
  declare<Moments>("moments", "The mean and the variance over some axes.");
  declare<ReduceInto>("_internal_reduce_into", "A sum, mean or product in another dtype.");
});

}  // namespace

Value reduce_into(Reduction kind, const Value& x, const Dims& axes, DType dtype) {
  if (x.dtype() == dtype) return reduce_in_own_dtype(kind, x, axes);
  ReduceInto op;
  op.kind = kind;
  op.axis = axes;
  op.dtype = dtype;
  return call(op, {x});
}

}  // namespace mx

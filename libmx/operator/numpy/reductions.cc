#include "floating.h"
#include "mx/operator/gather.h"
#include "reduce/reduced_axes.h"
#include "vocabulary.h"

namespace mx {
namespace {

struct OverAxes {
  std::optional<Dims> axis;
  bool keepdims = false;

  void axis_field(Fields& f) { f("axis", axis, "Axes to reduce. None means all of them, and () none."); }
  void keepdims_field(Fields& f) { f("keepdims", keepdims, "Keep the reduced axes, with size one."); }

  Dims axes_of(int rank) const {
    if (!axis) return other_axes(rank);
    const Dims axes = distinct_axes(*axis, std::max(rank, 1));  // a scalar may be given its axis 0
    return rank == 0 ? Dims() : axes;
  }

  Shape reduced(Shape shape) const {
    const Dims axes = axes_of(shape.rank());
    for (const int64_t one : axes) shape[one] = 1;
    return keepdims ? shape : shape.permuted(other_axes(shape.rank(), axes));
  }

  // A size that depends on values is often reduced away, and what follows then has fixed sizes again.
  void infer(Inference& io) const {
    const Shape& input = io.partial_input(0);
    for (int output = 0; input.has_rank() && output < io.output_count(); ++output)
      io.set_output(output, reduced(input));
  }

  static double count_of(const Value& x, const Dims& axes) {
    return static_cast<double>(x.shape().permuted(axes).elements());
  }

  /// `reduce` gets at least one axis, and keeps its axes.
  Value over(const Value& x, const std::function<Value(const Value&, const Dims&)>& reduce) const {
    const Dims axes = axes_of(x.rank());
    if (axes.empty()) return without_unit_axes(reduce(with_unit_axis(x, 0), {0}), {0});
    return without_unit_axes(reduce(x, axes), keepdims ? Dims() : axes);
  }
};

struct Total : OverAxes {
  Reduction kind = Reduction::sum;
  std::optional<DType> dtype;
  std::optional<Scalar> initial;

  void fields(Fields& f) {
    axis_field(f);
    f("dtype", dtype, "The dtype of the result. In one of integers, it wraps around.");
    keepdims_field(f);
    f("initial", initial, "The value that a sum or a product starts from.");
  }
  void validate() const { require(kind != Reduction::mean || !initial, "a mean has no initial value"); }
  void ports(Ports& p) const { p.input("a").is_listed_last = kind == Reduction::product; }

  DType result_dtype(DTypes inputs) const {
    return dtype.value_or(kind == Reduction::mean ? floating_dtype(inputs) : total_dtype(inputs));
  }

  Value wrapping(const Value& x, const Dims& axes) const {
    const Reduction combine = kind == Reduction::mean ? Reduction::sum : kind;
    const Value total = cast(reduce_into(combine, cast(x, *dtype), axes, DType::int64), *dtype);
    if (kind != Reduction::mean) return total;
    const Value mean = cast(total, DType::float64) / count_of(x, axes);
    if (!is_floating(x.dtype())) return mean;
    // This adds 0. The gradient is a fraction, which would be lost on its way through the integers.
    const Value unrounded = cast(mean_over(x, axes), DType::float64);
    return stop_gradient(mean) + (unrounded - stop_gradient(unrounded));
  }

  Value expand(const Call& c) const {
    const DType result = result_dtype(dtypes_of(c.in));
    const Value total = over(c.in[0], [&](const Value& x, const Dims& axes) {
      return dtype && !is_floating(result) ? wrapping(x, axes) : reduce_into(kind, x, axes, result);
    });
    if (!initial) return total;
    const Value start = constant(c.graph, *initial, result);
    return kind == Reduction::sum ? total + start : total * start;
  }
};

struct Extremum : OverAxes {
  bool is_largest = true;
  std::optional<Scalar> initial;

  void fields(Fields& f) {
    axis_field(f);
    keepdims_field(f);
    f("initial", initial, "One more value to compare with, which lets an axis be empty.");
  }

  Value expand(const Call& c) const {
    return over(c.in[0], [&](const Value& x, const Dims& axes) {
      const auto extreme = [&] { return reduced_by(is_largest ? "max" : "min", x, axes); };
      if (!initial) return extreme();
      const Value bound = constant(c.graph, *initial, x.dtype());
      if (count_of(x, axes) == 0) return broadcast_to(bound, ReducedAxes{axes}.kept(x.shape()));
      return call(is_largest ? "broadcast_maximum" : "broadcast_minimum", {extreme(), bound});
    });
  }
};

struct Quantifier : OverAxes {
  bool needs_all = false;

  void fields(Fields& f) {
    axis_field(f);
    keepdims_field(f);
  }
  DType result_dtype(DTypes inputs) const { return boolean_dtype(inputs); }

  Value expand(const Call& c) const {
    const Value flags = needs_all ? call("_npi_logical_not", c.in) : cast(c.in[0], DType::boolean);
    const Value found = over(stop_gradient(flags), [](const Value& x, const Dims& axes) {
      return reduce_into(Reduction::sum, x, axes, DType::int64);
    });
    return needs_all ? call("_npi_logical_not", {found}) : found;
  }
};

struct Spread : OverAxes {
  bool takes_root = false;
  std::optional<DType> dtype;
  int ddof = 0;

  void fields(Fields& f) {
    axis_field(f);
    f("dtype", dtype, "The dtype of the result.");
    f("ddof", ddof, "The sum of squares is divided by the number of elements less this.");
    keepdims_field(f);
  }
  void ports(Ports& p) const {
    p.input("a");
    p.output(takes_root ? "std" : "var");
  }
  DType result_dtype(DTypes inputs) const { return dtype.value_or(floating_dtype(inputs)); }

  Value variance_of(const Value& x, const Dims& axes) const {
    const Value variance = call_all("moments", {x}, {{"axes", axes}, {"keepdims", true}})[1];
    if (ddof == 0) return variance;
    const double count = count_of(x, axes);
    return variance * (count / std::max(count - ddof, 0.0));
  }

  Value expand(const Call& c) const {
    const Value data = dtype == DType::float64 ? cast(c.in[0], *dtype) : as_floating(c.in[0]);
    const Value variance = over(data, [&](const Value& x, const Dims& axes) { return variance_of(x, axes); });
    return takes_root ? sqrt(variance) : variance;
  }
};

struct Average : OverAxes {
  bool returned = false;
  bool weighted = true;

  void fields(Fields& f) {
    axis_field(f);
    f("returned", returned, "Also give the sum of the weights.");
    f("weighted", weighted, "Whether there are weights.");
  }
  void ports(Ports& p) const {
    p.input("a");
    p.input("weights", "Shaped like `a`, or a vector along the one axis.").only_if(weighted);
    if (returned) p.numbered_outputs(2);
  }
  DType result_dtype(DTypes inputs) const { return floating_dtype(inputs); }

  Value spread_over(const Value& x, const Value& weights) const {
    if (weights.shape() == x.shape()) return weights;
    const Dims axes = axes_of(x.rank());
    require(axis && axes.size() == 1 && weights.shape() == x.shape().permuted(axes), "weights has shape ",
            weights.shape(), ", but must have that of a, ", x.shape(), ", or be a vector along the one axis");
    return along_axis(weights, static_cast<int>(axes[0]), x.rank());
  }

  Values expand(const Call& c) const {
    const Value x = as_floating(promoted(c.in)[0]);
    const Value weights = weighted ? spread_over(x, cast(c.in[1], x.dtype())) : Value();
    const Value total = weighted ? over(weights, sum_over) : scalar_like(x, count_of(x, axes_of(x.rank())));
    const Value mean = weighted ? over(x * weights, sum_over) / total : over(x, mean_over);
    return returned ? Values{mean, broadcast_to(total, mean.shape())} : Values{mean};
  }
};

struct Percentile : OverAxes {
  enum class Method : uint8_t { linear, lower, higher, midpoint, nearest };

  Method method = Method::linear;
  std::optional<double> q_scalar;

  void fields(Fields& f) {
    axis_field(f);
    f.choice("interpolation", method, {"linear", "lower", "higher", "midpoint", "nearest"},
             "What to give between two elements.");
    keepdims_field(f);
    f("q_scalar", q_scalar, "The percentage, in the place of `q`.");
  }
  void ports(Ports& p) const {
    p.input("a");
    p.input("q", "Percentages. Their axes come first in the result.").only_if(!q_scalar);
  }
  void infer(Inference& io) const {
    io.set_output(0, join(q_scalar ? Shape() : io.shape(1), reduced(io.shape(0))));
  }
  DType result_dtype(DTypes inputs) const { return promote(inputs[0], DType::float32); }

  Value at_position(const Value& sorted, const Value& position) const {
    const auto at = [&](const char* rounding) {
      return cast(take(sorted, call(rounding, {position}), 0), DType::float64);
    };
    if (method == Method::nearest) return at("_npi_rint");
    if (method == Method::lower) return at("floor");
    if (method == Method::higher) return at("ceil");
    const Value below = at("floor");
    const Value above = at("ceil");
    if (method == Method::midpoint) return (below / 2) + (above / 2);
    const Value share = with_unit_axis(position - call("floor", {position}), position.rank());
    return below + masked((above - below) * share, share);
  }

  Value expand(const Call& c) const {
    const Shape& shape = c.in[0].shape();
    const Dims axes = axes_of(shape.rank());
    const Dims others = other_axes(shape.rank(), axes);
    const int64_t count = shape.permuted(axes).elements();
    require(count > 0, "a has shape ", shape, ", so there are no elements to choose from");
    const Value columns =
        reshape(transpose(c.in[0], join(axes, others)), {count, shape.permuted(others).elements()});
    const Value sorted = call("sort", {columns}, {{"axis", 0}});

    const Value given =
        q_scalar ? constant(c.graph, *q_scalar, DType::float64) : cast(c.in[1], DType::float64);
    const Value q =
        checked(given, (given >= 0) * (given <= 100), "percentiles must be in the range [0, 100]");
    const Value found = at_position(sorted, q / 100 * static_cast<double>(count - 1));
    // NaN is sorted last.
    const Value largest = cast(flattened(slice_axis(sorted, 0, count - 1, count)), DType::float64);
    return reshape(select(equal(largest, largest), found, largest), join(q.shape(), reduced(shape)));
  }
};

const Family family([] {
  dialect<Total>("_np_sum", "The sum over some axes. Booleans and 8-bit integers give int64.");
  dialect("_np_prod", "The product over some axes. Booleans and 8-bit integers give int64.",
          Total{.kind = Reduction::product})
      .aliases({"_np_product"});
  dialect("_npi_mean", "The mean over some axes. Integers give float32.", Total{.kind = Reduction::mean});
  dialect<Extremum>("_np_max", "The largest element over some axes. In a tie, each gets the whole gradient.")
      .aliases({"_np_amax"})
      .inputs({"a"});
  dialect("_np_min", "The smallest element over some axes. In a tie, each gets the whole gradient.",
          Extremum{.is_largest = false})
      .aliases({"_np_amin"})
      .inputs({"a"});
  dialect<Quantifier>("_np_any", "Whether any element is not zero, over some axes.")
      .aliases({"_np_sometrue"});
  dialect("_np_all", "Whether no element is zero, over some axes.", Quantifier{.needs_all = true});
  dialect<Spread>("_npi_var", "The variance over some axes.");
  dialect("_npi_std", "The standard deviation over some axes.", Spread{.takes_root = true});
  dialect<Average>("_npi_average", "The weighted mean over some axes.");
  dialect<Percentile>("_npi_percentile", "The values below which given percentages of the elements lie.");
});

}  // namespace
}  // namespace mx

#include "declare_onnx.h"
#include "floating.h"

namespace mx {
namespace {

/// Gets at least one axis, and keeps its axes.
using Reducer = Value (*)(const Value& x, const Dims& axes);

void reduction(const char* name, Reducer reduce) {
  onnx(name, {.reads = {1}, .attributes = {"keepdims", "noop_with_empty_axes"}}, [reduce](const OnnxCall& c) {
    Dims axes = distinct_axes(c.read_integers(1), c[0].rank());
    if (axes.empty() && !c.flag("noop_with_empty_axes")) axes = other_axes(c[0].rank());
    if (axes.empty()) return without_unit_axes(reduce(with_unit_axis(c[0], 0), {0}), {0});
    return without_unit_axes(reduce(c[0], axes), c.flag("keepdims", true) ? Dims() : axes);
  });
}

// Of no elements, it is the far end of the dtype.
Value extreme(const Value& x, const Dims& axes, bool is_largest) {
  const auto is_empty = [&](const Shape& shape) { return shape.permuted(axes).elements() == 0; };
  if (!is_empty(x.example_shape())) return reduced_by(is_largest ? "max" : "min", x, axes);
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  if (is_floating(x.dtype())) return full(x.graph(), shape, x.dtype(), is_largest ? -HUGE_VAL : HUGE_VAL);
  const bool is_signed = x.dtype() != DType::uint8 && x.dtype() != DType::boolean;
  const int64_t lowest =
      is_signed ? std::numeric_limits<int64_t>::min() >> (64 - (8 * size_of(x.dtype()))) : 0;
  return broadcast_to(constant(x.graph(), Dims{is_largest ? lowest : ~lowest}), shape);
}

Value log_sum_exp(const Value& given, const Dims& axes) {
  const Value x = as_floating(given);
  const Value largest = stop_gradient(extreme(x, axes, true));
  const Value shift = masked(largest, call("_npi_isfinite", {largest}));
  return log(sum_over(exp(x - shift), axes)) + shift;
}

Value position_of(const char* function, const OnnxCall& c) {
  const int axis = c.axis(0);
  const Attributes along = {{"axis", axis}, {"keepdims", c.flag("keepdims", true)}};
  if (!c.flag("select_last_index")) return call(function, c.in, along);
  return static_cast<double>(c[0].shape()[axis] - 1) - call(function, {flip(c[0], {axis})}, along);
}

Values top_k(const OnnxCall& c) {
  const int axis = c.axis(-1);
  const int64_t count = c.read_integer(1);
  require(count >= 0 && count <= c[0].shape()[axis], "k is ", count, ", but the axis has ",
          c[0].shape()[axis], " entries");
  if (count == 0) return Values(2, slice_axis(c[0], axis, 0, 0));
  return call_all("topk", {c[0]},
                  {{"axis", axis},
                   {"k", count},
                   {"ret_typ", "both"},
                   {"is_ascend", !c.flag("largest", true)},
                   {"dtype", DType::int64}});
}

Value running_sum(const OnnxCall& c) {
  const int axis = normalize_axis(c.read_integer(1), c[0].rank());
  const Dims reversed = c.flag("reverse") ? Dims{axis} : Dims();
  Value x = flip(c[0], reversed);
  if (c.flag("exclusive") && x.shape()[axis] > 0)
    x = concat(
        {full(c.graph, x.shape().with(axis, 1), x.dtype(), 0), slice_axis(x, axis, 0, x.shape()[axis] - 1)},
        axis);
  return flip(call("cumsum", {x}, {{"axis", axis}}), reversed);
}

Value hardmax(const Value& x, int axis) {
  const Value best = call("_npi_argmax", {x}, {{"axis", axis}, {"keepdims", true}});
  return equal(best, along_axis(iota(x.graph(), x.shape()[axis]), axis, x.rank()));
}

// Before opset 13, these took the axis and all after it as one.
void along_one_axis(const char* name, Value (*function)(const Value& x, int axis)) {
  onnx(name, {.attributes = {"axis"}}, [function](const OnnxCall& c) {
    const Value x = c[0];
    const int axis = c.axis(c.opset < 13 ? 1 : -1);
    if (c.opset >= 13 || axis == x.rank() - 1) return function(x, axis);
    return reshape(function(reshape(x, {x.shape().product(0, axis), x.shape().product(axis, x.rank())}), 1),
                   x.shape());
  });
}

const Family family([] {
  reduction("ReduceSum", sum_over);
  reduction("ReduceMean", mean_over);
  reduction("ReduceProd", [](const Value& x, const Dims& axes) { return reduced_by("prod", x, axes); });
  reduction("ReduceMax", [](const Value& x, const Dims& axes) { return extreme(x, axes, true); });
  reduction("ReduceMin", [](const Value& x, const Dims& axes) { return extreme(x, axes, false); });
  reduction("ReduceL1", [](const Value& x, const Dims& axes) { return sum_over(call("abs", {x}), axes); });
  reduction("ReduceL2",
            [](const Value& x, const Dims& axes) { return reduced_by("norm", as_floating(x), axes); });
  reduction("ReduceSumSquare", [](const Value& x, const Dims& axes) { return sum_over(square(x), axes); });
  reduction("ReduceLogSum",
            [](const Value& x, const Dims& axes) { return log(sum_over(as_floating(x), axes)); });
  reduction("ReduceLogSumExp", log_sum_exp);

  onnx("ArgMax", {.attributes = {"axis", "keepdims", "select_last_index"}, .gives = int64s},
       [](const OnnxCall& c) { return position_of("_npi_argmax", c); });
  onnx("ArgMin", {.attributes = {"axis", "keepdims", "select_last_index"}, .gives = int64s},
       [](const OnnxCall& c) { return position_of("_npi_argmin", c); });
  onnx("TopK", {.reads = {1}, .attributes = {"axis", "largest", "sorted"}, .gives = values_then_int64s},
       top_k);
  onnx("CumSum", {.reads = {1}, .attributes = {"exclusive", "reverse"}}, running_sum);

  along_one_axis("Softmax", [](const Value& x, int axis) { return call("softmax", {x}, {{"axis", axis}}); });
  along_one_axis("LogSoftmax",
                 [](const Value& x, int axis) { return call("log_softmax", {x}, {{"axis", axis}}); });
  along_one_axis("Hardmax", hardmax);
});

}  // namespace
}  // namespace mx

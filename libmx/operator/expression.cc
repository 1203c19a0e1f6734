#include "mx/operator/expression.h"

namespace mx {
namespace {

Value with_scalar(std::string_view name, const Value& x, double scalar) {
  return call(name, {x}, {{"scalar", scalar}});
}

Value reduce_over(std::string_view name, const Value& x, const Dims& axes) {
  return axes.empty() ? x : call(name, {x}, {{"axis", axes}, {"keepdims", true}});
}

}  // namespace

Value operator+(const Value& a, const Value& b) { return call("broadcast_add", {a, b}); }
Value operator-(const Value& a, const Value& b) { return call("broadcast_sub", {a, b}); }
Value operator*(const Value& a, const Value& b) { return call("broadcast_mul", {a, b}); }
Value operator/(const Value& a, const Value& b) { return call("broadcast_div", {a, b}); }
Value operator+(const Value& a, double b) { return b == 0 ? a : with_scalar("_plus_scalar", a, b); }
Value operator-(const Value& a, double b) { return b == 0 ? a : with_scalar("_minus_scalar", a, b); }
Value operator*(const Value& a, double b) { return b == 1 ? a : with_scalar("_mul_scalar", a, b); }
Value operator/(const Value& a, double b) { return b == 1 ? a : with_scalar("_div_scalar", a, b); }
Value operator+(double a, const Value& b) { return b + a; }
Value operator-(double a, const Value& b) { return with_scalar("_rminus_scalar", b, a); }
Value operator*(double a, const Value& b) { return b * a; }
Value operator/(double a, const Value& b) { return with_scalar("_rdiv_scalar", b, a); }
Value operator-(const Value& a) { return call("negative", {a}); }
Value operator<(const Value& a, const Value& b) { return call("broadcast_lesser", {a, b}); }
Value operator>(const Value& a, const Value& b) { return call("broadcast_greater", {a, b}); }
Value operator<=(const Value& a, const Value& b) { return call("broadcast_lesser_equal", {a, b}); }
Value operator>=(const Value& a, const Value& b) { return call("broadcast_greater_equal", {a, b}); }
Value operator<(const Value& a, double b) { return with_scalar("_lesser_scalar", a, b); }
Value operator>(const Value& a, double b) { return with_scalar("_greater_scalar", a, b); }
Value operator<=(const Value& a, double b) { return with_scalar("_lesser_equal_scalar", a, b); }
Value operator>=(const Value& a, double b) { return with_scalar("_greater_equal_scalar", a, b); }
Value equal(const Value& a, const Value& b) { return call("broadcast_equal", {a, b}); }
Value equal(const Value& a, double b) { return with_scalar("_equal_scalar", a, b); }

Value exp(const Value& x) { return call("exp", {x}); }
Value log(const Value& x) { return call("log", {x}); }
Value sqrt(const Value& x) { return call("sqrt", {x}); }
Value rsqrt(const Value& x) { return call("rsqrt", {x}); }
Value square(const Value& x) { return call("square", {x}); }
Value sigmoid(const Value& x) { return call("sigmoid", {x}); }
Value erf(const Value& x) { return call("erf", {x}); }

Value clip(const Value& x, double low, double high) {
  return call("clip", {x}, {{"a_min", low}, {"a_max", high}});
}

Value masked(const Value& x, const Value& mask) { return select(mask, x, scalar_like(x, 0)); }

Value select(const Value& condition, const Value& a, const Value& b) {
  // Converting a condition of 0.5 to an integer would turn it false.
  const Value flags =
      condition.dtype() == a.dtype() ? condition : cast(cast(condition, DType::boolean), a.dtype());
  return call("_internal_select", {flags, a, b});
}

Value stop_gradient(const Value& x) { return call("BlockGrad", {x}); }

Value scalar_like(const Value& like, double value) { return full(like.graph(), {}, like.dtype(), value); }

Value broadcast_to(const Value& x, const Shape& shape) {
  return x.shape() == shape ? x : call("_internal_broadcast", {x}, {{"shape", shape}});
}

Value sum_to(const Value& x, const Shape& shape) {
  const int added = x.rank() - shape.rank();
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return reshape(sum_over(x, axes), shape);
}

Value sum_over(const Value& x, const Dims& axes) { return reduce_over("sum", x, axes); }
Value mean_over(const Value& x, const Dims& axes) { return reduce_over("mean", x, axes); }

Value along_axis(const Value& vector, int axis, int rank) {
  return reshape(vector, Shape(Dims(rank, 1)).with(axis, vector.shape().elements()));
}

Value slice_axis(const Value& x, int axis, int64_t begin, int64_t end) {
  if (begin == 0 && end == x.shape()[x.shape().axis(axis)]) return x;
  return call("slice_axis", {x}, {{"axis", axis}, {"begin", begin}, {"end", end}});
}

Value concat(const Values& parts, int axis) {
  return parts.size() == 1 ? parts[0] : call("Concat", parts, {{"dim", axis}});
}

Value matmul(const Value& a, const Value& b, bool transpose_a, bool transpose_b) {
  return call("batch_dot", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
}

}  // namespace mx

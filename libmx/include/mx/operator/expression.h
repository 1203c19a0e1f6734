#pragma once

#include "mx/graph/call.h"

/// \file
/// The vocabulary of gradients and expansions. Any operator can be reached with `call`; the rest is
/// shorthand. Shapes here are exact: 0 is a size and () a scalar, whatever the shape mode.

namespace mx {

/// Arithmetic and comparisons broadcast. Comparisons give 0 or 1 in the operands' dtype.
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value operator+(const Value& a, double b);
Value operator-(const Value& a, double b);
Value operator*(const Value& a, double b);
Value operator/(const Value& a, double b);
Value operator+(double a, const Value& b);
Value operator-(double a, const Value& b);
Value operator*(double a, const Value& b);
Value operator/(double a, const Value& b);
Value operator-(const Value& a);
Value operator<(const Value& a, const Value& b);
Value operator>(const Value& a, const Value& b);
Value operator<=(const Value& a, const Value& b);
Value operator>=(const Value& a, const Value& b);
Value operator<(const Value& a, double b);
Value operator>(const Value& a, double b);
Value operator<=(const Value& a, double b);
Value operator>=(const Value& a, double b);
Value equal(const Value& a, const Value& b);
Value equal(const Value& a, double b);

Value exp(const Value& x);
Value log(const Value& x);
Value sqrt(const Value& x);
Value rsqrt(const Value& x);
Value square(const Value& x);
Value sigmoid(const Value& x);
Value erf(const Value& x);
Value clip(const Value& x, double low, double high);

/// `x` where `mask` is not zero, else zero, even where `x` is not finite. Broadcasts.
Value masked(const Value& x, const Value& mask);
/// `a` where `condition` is not zero, else `b`. Broadcasts.
Value select(const Value& condition, const Value& a, const Value& b);
Value stop_gradient(const Value& x);

/// `value` with no axes and the dtype of `like`.
Value scalar_like(const Value& like, double value);

/// These return `x` itself where there is nothing to do.
Value reshape(const Value& x, const Shape& shape);
Value transpose(const Value& x, const Dims& order);
Value broadcast_to(const Value& x, const Shape& shape);
/// The sum over the axes along which `shape` broadcasts to that of `x`: the gradient of broadcasting.
Value sum_to(const Value& x, const Shape& shape);
/// Over `axes`, which stay with size one.
Value sum_over(const Value& x, const Dims& axes);
Value mean_over(const Value& x, const Dims& axes);
/// A vector reshaped so that it broadcasts along `axis` of an array with `rank` axes.
Value along_axis(const Value& vector, int axis, int rank);

/// Whether a transpose leaves the elements in their order.
bool moves_only_unit_axes(const Shape& shape, const Dims& order);

/// Entries [begin, end) of `axis`.
Value slice_axis(const Value& x, int axis, int64_t begin, int64_t end);
Value concat(const Values& parts, int axis);

/// Matrix products over the last two axes; the axes before them must be equal.
Value matmul(const Value& a, const Value& b, bool transpose_a = false, bool transpose_b = false);

}  // namespace mx

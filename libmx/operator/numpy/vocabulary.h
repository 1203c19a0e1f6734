#pragma once

#include "dialect.h"
#include "mx/graph/scalar.h"

/// \file
/// What several operators of NumPy and of ONNX are written in, beside expression.h.

namespace mx {

/// `named` counted from the front, in the order given. Fails if one is out of range or named twice.
Dims distinct_axes(const Dims& named, int rank);

Value flattened(const Value& x);
/// With a new axis of size one, which is `axis` of the result.
Value with_unit_axis(const Value& x, int axis);
Value without_unit_axes(const Value& x, const Dims& axes);
/// With as many leading axes of size one as it takes to reach `rank`.
Value with_rank(Value x, int rank);
/// Each axis in `from` takes the place that `to` names, and the others keep their order.
Value move_axes(const Value& x, const Dims& from, const Dims& to);
Value flip(const Value& x, const Dims& axes);
/// One entry of `axis`, without that axis.
Value entry_at(const Value& x, int axis, int64_t index);
/// The classic reduction `name` over at least one axis. The axes stay, with size one.
Value reduced_by(const char* name, const Value& x, const Dims& axes);

/// The slices along `axis` that `indices` choose. `mode` is that of the operator `take`.
Value take(const Value& x, const Value& indices, int axis, const char* mode = "raise");
/// `indices` as int64 in [0, size). Negative ones count from the end, and any other is an IndexError.
Value within(const Value& indices, int64_t size);
/// The stable order of a vector, as int64.
Value argsort(const Value& vector);

/// `x`, unless some element of `condition` is 0: that is a ValueError with this message.
Value checked(const Value& x, const Value& condition, std::string_view message);

/// The dtype of sums and products. Few would fit in 8 bits, so those give int64.
DType total_dtype(DTypes inputs);
/// The dtype of a number that meets an array of `dtype`: the same, unless it makes integers fractions.
DType dtype_of_number(const Scalar& number, DType dtype);
/// `number` as an array without axes. It must fit `dtype`.
Value constant(Graph& graph, const Scalar& number, DType dtype);
/// Applies an operator that has no inputs.
Value create(Graph& graph, std::string_view name, Attributes attributes);

}  // namespace mx

#pragma once

#include "mx/graph/operator.h"

/// \file
/// Appending operators to the graph of their operands. mx/operator/expression.h has shorthand for many more.

namespace mx {

/// Applies the operator `name` to at least one input, and returns all outputs, hidden ones too.
Values call_all(std::string_view name, const Values& inputs, Attributes attributes = {});
Values call_all(const OperatorRef& op, const Values& inputs);
/// The same, returning the first output.
Value call(std::string_view name, const Values& inputs, Attributes attributes = {});

Value full(Graph& graph, const Shape& shape, DType dtype, double value);
Value zeros_like(const Value& x);
/// `x` itself if it has that dtype.
Value cast(const Value& x, DType dtype);

}  // namespace mx

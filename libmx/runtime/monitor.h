#pragma once

#include "mx/runtime/program.h"

namespace mx {

/// Gets MXNet's name for a value, and the node that makes it or reads it.
using ValueReport = FunctionRef<void(const std::string& name, const Node& owner, const NDArray& value)>;

/// Reports each operator's outputs, and with `has_inputs`, its inputs and the variables among them.
/// `results` are those of `program.with_internals()`.
void report_values(const Program& program, std::span<const NDArray> variables,
                   std::span<const NDArray> results, bool has_inputs, ValueReport report);

}  // namespace mx

#pragma once

#include "mx/ndarray/invoke.h"

namespace mx {

/// The type of every output. Those in `outputs` that are not none take part in the inference.
SmallVector<TensorType> output_types(const Invocation& call, const Arrays& outputs);

/// Where new outputs go: beside the first input, or where the "ctx" attribute says.
Context output_context(const Invocation& call);

/// Whether the kernel may write its output `index` straight to `output`, or might overwrite what it has yet
/// to read.
bool is_safe_target(const Operator& op, std::span<const NDArray> inputs, const NDArray& output, size_t index);

}  // namespace mx

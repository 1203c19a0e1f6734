#pragma once

#include "mx/ndarray/invoke.h"

namespace mx {

/// The type of every output. Those in `outputs` that are not none take part in the inference.
SmallVector<TensorType> output_types(const Invocation& call, const Arrays& outputs);

/// Where new outputs go: beside the first input, or where the "ctx" attribute says.
Context output_context(const Invocation& call);

}  // namespace mx

#pragma once

#include "mx/common/shape.h"

namespace mx {

/// The softmax of `scale * input` along the middle axis, for float or double. `output` may be `input`.
/// Threaded.
template <class T>
void softmax(const T* input, T* output, AxisSplit split, T scale = 1);

/// Its logarithm.
template <class T>
void log_softmax(const T* input, T* output, AxisSplit split, T scale = 1);

}  // namespace mx

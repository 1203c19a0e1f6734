#pragma once

#include <cstdint>

namespace mx {

/// The softmax of `scale * x` for each row, where `y` may be `x`. It does nothing and returns false unless it
/// is quicker than a general loop, and as exact. Threaded.
bool try_softmax_rows(const float* x, float* y, int64_t rows, int64_t length, float scale);

}  // namespace mx

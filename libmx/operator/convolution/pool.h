#pragma once

#include "window_settings.h"

/// \file
/// The primitives of pooling, over channels-last images.

namespace mx {

/// What each sum is divided by.
enum class PoolDivisor : uint8_t { one, padded_window, inside_window };

Value sum_pool(const PaddedWindow& window, PoolDivisor divisor, const Value& images);
Value max_pool(const PaddedWindow& window, const Value& images);
/// `inputs` are values, images of their shape, and the maxima of those. Gives the value at each maximum.
Value take_at_maxima(const PaddedWindow& window, const Values& inputs);

}  // namespace mx

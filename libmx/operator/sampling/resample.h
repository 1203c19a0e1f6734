#pragma once

#include "mx/operator/value.h"

namespace mx {

/// How an axis is brought to another size.
enum class Resampling : uint8_t {
  nearest,         ///< Each entry copies the one that it falls in.
  average,         ///< Each entry is the mean of all that it touches.
  linear,          ///< Interpolates, with the outer edges of the two axes aligned.
  linear_corners,  ///< Interpolates, with their first and last entries aligned.
};

/// (batch, channel, height, width) `images` at another height and width.
Value resample(const Value& images, int64_t height, int64_t width, Resampling method);

}  // namespace mx

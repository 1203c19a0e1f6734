#pragma once

#include "mx/graph/value.h"

namespace mx {

/// How an axis is brought to another size.
enum class Resampling : uint8_t {
  nearest,         ///< Each entry copies the one that it falls in.
  average,         ///< Each entry is the mean of all that it touches.
  linear,          ///< Interpolates, with the outer edges of the two axes aligned.
  linear_corners,  ///< Interpolates, with their first and last entries aligned.
  listed,          ///< By taps that the caller gives.
};

/// One entry of the sparse matrix that takes an axis to its new size.
struct Tap {
  int64_t target;
  int64_t source;
  double weight;
};

Value resample_axis(const Value& x, int axis, int64_t size, const std::vector<Tap>& taps);

/// (batch, channel, height, width) `images` at another height and width.
Value resample(const Value& images, int64_t height, int64_t width, Resampling method);

}  // namespace mx

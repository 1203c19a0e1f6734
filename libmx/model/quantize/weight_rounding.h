#pragma once

#include "mx/ndarray/ndarray.h"

namespace mx::quantizer {

struct RoundedWeight {
  NDArray integers;  ///< From -127 to 127.
  NDArray scales;
};

/// With a scale for each entry of `axis`, which is 0 or 1. Any axes after those two are a filter's taps.
RoundedWeight round_weight(const NDArray& weight, int axis);

}  // namespace mx::quantizer

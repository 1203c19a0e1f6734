#pragma once

#include "mx/common/function_ref.h"
#include "mx/common/tensor.h"
#include "mx/kernels/window.h"

namespace mx {

/// Some rows of channels-last images, or some whole ones, in float32 or float64.
struct PoolingSlab {
  SlidingWindow window;
  int64_t first_pixel;  ///< Among the pixels of the whole output.
  int64_t channels;
  View images;
  View pooled;
};

/// Calls `pool` on slabs that cover the output. Other dtypes are converted a slab at a time.
void for_each_pooling_slab(const SlidingWindow& window, const View& images, const View& pooled,
                           FunctionRef<void(const PoolingSlab&)> pool);

}  // namespace mx

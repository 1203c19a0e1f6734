#pragma once

#include <vector>

#include "integer_kernels.h"
#include "mx/common/function_ref.h"

namespace mx {

/// Cuts output pixels into runs along a row, in which each tap sees only the image or only padding.
class Runs {
 public:
  /// The images' pixels lie `stride` apart. Padding has `channels` bytes of `fill`.
  Runs(const SlidingWindow& window, const uint8_t* images, int64_t stride, int64_t channels, uint8_t fill);

  /// Calls `visit(first_pixel, count, taps)` for runs that cover [begin, end). A tap in the padding has a
  /// step of 0.
  void for_each(int64_t begin, int64_t end, FunctionRef<void(int64_t, int64_t, const TapBytes*)> visit) const;

 private:
  int64_t length_from(int64_t position) const;

  SlidingWindow window_;
  const uint8_t* images_;
  int64_t stride_;
  std::vector<uint8_t> padding_;
};

}  // namespace mx

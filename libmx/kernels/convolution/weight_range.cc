#include "weight_range.h"

#include <bit>
#include <cmath>
#include <limits>

#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

constexpr float least_normal = std::numeric_limits<float>::min();
// Beside a weight of this size, a subnormal one is smaller by a factor of 2^62.
constexpr float dwarfs_subnormals = 0x1p-64F;

}  // namespace

WeightRange::WeightRange(std::span<const float> weights) {
  vectorized([this, values = weights.data(), count = std::ssize(weights)] {
    uint32_t below_least = INT32_MAX - 1;
    Magnitude largest = 0;
#pragma omp simd reduction(min : below_least) reduction(max : largest)
    for (int64_t index = 0; index < count; ++index) {
      const Magnitude magnitude = std::bit_cast<Magnitude>(values[index]) & INT32_MAX;
      const auto below = static_cast<uint32_t>(magnitude - 1);  // zero wraps round
      below_least = below < below_least ? below : below_least;
      largest = magnitude > largest ? magnitude : largest;
    }
    least_nonzero_ = static_cast<Magnitude>(below_least + 1);
    largest_ = largest;
  });
}

void WeightRange::include(const WeightRange& other) {
  least_nonzero_ = std::min(least_nonzero_, other.least_nonzero_);
  largest_ = std::max(largest_, other.largest_);
}

bool WeightRange::is_finite() const { return std::isfinite(std::bit_cast<float>(largest_)); }

void WeightRange::drop_subnormals(std::span<float> weights) const {
  if (least_nonzero_ >= std::bit_cast<Magnitude>(least_normal) ||
      largest_ < std::bit_cast<Magnitude>(dwarfs_subnormals))
    return;
  parallel_for(std::ssize(weights), 1, [&](int64_t begin, int64_t end) {
    for (float& weight : weights.subspan(begin, end - begin))
      weight = std::abs(weight) < least_normal ? 0 : weight;
  });
}

}  // namespace mx

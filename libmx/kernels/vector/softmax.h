#pragma once

#include "exponentials.h"
#include "mx/kernels/add_rows.h"

namespace mx {
namespace {

/// Calls `body(first, chain)` for the whole vectors of a row, in several chains that need not wait for each
/// other.
template <int chains, class Body>
MX_INLINE inline void in_chains(int64_t length, const Body& body) {
  int64_t first = 0;
  for (; first + (chains * lanes) <= length; first += chains * lanes)
    unrolled<chains>([&](int chain) MX_INLINE { body(first + (chain * lanes), chain); });
  for (; first + lanes <= length; first += lanes) body(first, 0);
}

// Longer sums would drift in float32.
inline constexpr int64_t longest_softmax_sum = 4 * lanes * most_float_terms;

/// `y = exp((x - peak) * scale)`. Returns their sum. Meanwhile it fetches the same part of the next row.
MX_INLINE inline float exponentiate(const float* x, float* y, int64_t length, float peak, float scale,
                                    const float* next_row) {
  Vector sums[4]{};
  in_chains<4>(length, [&](int64_t at, int chain) MX_INLINE {
    if (chain * lanes % line_floats == 0) __builtin_prefetch(next_row + at);
    const Vector value = exp_of((AllLanes::load(x + at) - peak) * scale);
    AllLanes::store(y + at, value);
    sums[chain] += value;
  });
  if (const int64_t whole = length & -lanes; whole < length) {
    const FirstLanes last(length - whole);
    last.store(y + whole, exp_of((last.load(x + whole) - peak) * scale));
    sums[0] += last.load(y + whole);
  }
  const Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  float total = 0;
  unrolled<lanes>([&](int lane) MX_INLINE { total += sum[lane]; });
  return total;
}

inline void softmax_rows(const float* x, float* y, int64_t rows, int64_t length, float scale) {
  for (; rows > 0; --rows, x += length, y += length) {
    Vector peaks[2] = {splat(-__builtin_inff()), splat(-__builtin_inff())};
    in_chains<2>(length, [&](int64_t at, int chain) MX_INLINE {
      peaks[chain] = larger_or_second(AllLanes::load(x + at), peaks[chain]);
    });
    const Vector by_lane =
        larger_or_second(larger_or_second(peaks[0], peaks[1]), AllLanes::load(x + length - lanes));
    float peak = by_lane[0];
    unrolled<lanes>([&](int lane) MX_INLINE { peak = by_lane[lane] > peak ? by_lane[lane] : peak; });

    double total = 0;
    for (int64_t first = 0; first < length; first += longest_softmax_sum) {
      const int64_t count = smaller(longest_softmax_sum, length - first);
      total += exponentiate(x + first, y + first, count, peak, scale, x + length + first);
    }
    const float share = 1 / static_cast<float>(total);
    for_each_vector(length, [&](int64_t at, const auto& access)
                                MX_INLINE { access.store(y + at, access.load(y + at) * share); });
  }
}

}  // namespace
}  // namespace mx

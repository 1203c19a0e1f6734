#pragma once

#include "lanes.h"
#include "mx/kernels/math.h"

namespace mx {
namespace {

/// `math::quick_exp` for arguments up to 0. Compilers turn its bounds into twice as many instructions.
MX_INLINE inline Vector exp_up_to_zero(Vector x) {
  using Bits [[gnu::vector_size(sizeof(Vector))]] = uint32_t;
  constexpr float rounder = math::rounder + 127;
  x = larger_or_second(splat(-88), x);
  const Vector shifted = (x * 1.44269502F) + rounder;
  const Vector whole = shifted - rounder;
  const Vector rest = (x - (whole * 0.693359375F)) + (whole * 2.12194440e-4F);
  Vector series = splat(0.00829031764F);
  series = (((series * rest) + 0.0418979875F) * rest) + 0.166676365F;
  series = (((((series * rest) + 0.499991491F) * rest) + 0.999999707F) * rest) + 1;
  return series * reinterpret_cast<Vector>(reinterpret_cast<Bits>(shifted) << 23);
}

/// Calls `body(first, chain)` for the whole vectors of a row, in several chains that need not wait for each
/// other.
template <int chains, class Body>
MX_INLINE inline void in_chains(int64_t length, const Body& body) {
  int64_t first = 0;
  for (; first + (chains * lanes) <= length; first += chains * lanes)
    unrolled<chains>([&](auto chain) MX_INLINE { body(first + (chain * lanes), chain); });
  for (; first + lanes <= length; first += lanes) body(first, 0);
}

inline void softmax_rows(const float* x, float* y, int64_t rows, int64_t length, float scale) {
  const int64_t whole = length & -lanes;
  const FirstLanes last(length - whole);
  for (; rows > 0; --rows, x += length, y += length) {
    Vector peaks[2] = {splat(-__builtin_inff()), splat(-__builtin_inff())};
    in_chains<2>(length, [&](int64_t at, int chain) MX_INLINE {
      peaks[chain] = larger_or_second(AllLanes::load(x + at), peaks[chain]);
    });
    const Vector by_lane =
        larger_or_second(larger_or_second(peaks[0], peaks[1]), AllLanes::load(x + length - lanes));
    float peak = by_lane[0];
    unrolled<lanes>([&](auto lane)
                        MX_INLINE { peak = by_lane[int{lane}] > peak ? by_lane[int{lane}] : peak; });

    Vector sums[4]{};
    in_chains<4>(length, [&](int64_t at, int chain) MX_INLINE {
      const Vector value = exp_up_to_zero((AllLanes::load(x + at) - peak) * scale);
      AllLanes::store(y + at, value);
      sums[chain] += value;
    });
    if (whole < length) {
      last.store(y + whole, exp_up_to_zero((last.load(x + whole) - peak) * scale));
      sums[0] += last.load(y + whole);
    }
    const Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    float total = 0;
    unrolled<lanes>([&](auto lane) MX_INLINE { total += sum[int{lane}]; });
    const float share = 1 / total;
    for_each_vector(length, [&](int64_t at, const auto& access)
                                MX_INLINE { access.store(y + at, access.load(y + at) * share); });
  }
}

}  // namespace
}  // namespace mx

#pragma once

#include "lanes.h"

namespace mx {
namespace {

using Integers [[gnu::vector_size(sizeof(Vector))]] = int32_t;

MX_INLINE inline Integers bits_of(Vector values) { return __builtin_bit_cast(Integers, values); }
MX_INLINE inline Integers larger(Integers a, Integers b) { return a > b ? a : b; }

template <int side>
PixelSet large_pixels(const float* const* pixels, int64_t channels, const float* discounts) {
  Integers by_pixel[side][side];
  Integers by_lane{};
  for (int y = 0; y < side; ++y, pixels += side) {
    Integers row[side]{};
    for_each_vector(channels, [&](int64_t first, const auto& access) MX_INLINE {
      const Integers discount = bits_of(access.load(discounts + first));
      unrolled<side>([&](int x) MX_INLINE {
        row[x] = larger(row[x], (bits_of(access.load(pixels[x] + first)) & INT32_MAX) - discount);
      });
    });
    unrolled<side>([&](int x) MX_INLINE {
      by_pixel[y][x] = row[x];
      by_lane = larger(by_lane, row[x]);
    });
  }
  Magnitude largest = 0;
  for (int lane = 0; lane < lanes; ++lane) largest = by_lane[lane] > largest ? by_lane[lane] : largest;
  if (largest >= winograd_limit) return 0;

  // A lane has room for the bits of three rows.
  const Integers too_small = Integers{} + (largest - (4 * magnitude_octave));
  Integers halves[2]{};
  unrolled<side>([&](auto y) MX_INLINE {
    unrolled<side>([&](int x) MX_INLINE {
      halves[y / 3] |= (by_pixel[y][x] > too_small) & (1 << ((y % 3 * winograd_patch) + x));
    });
  });
  int32_t upper = 0;
  int32_t lower = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    upper |= halves[0][lane];
    lower |= halves[1][lane];
  }
  return static_cast<PixelSet>(upper) | (static_cast<PixelSet>(lower) << (3 * winograd_patch));
}

}  // namespace
}  // namespace mx

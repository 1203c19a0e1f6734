#pragma once

#include "word_tiles.h"

/// \file
/// The transforms along one axis read `at(index)` and call `put(index, value)`.

namespace mx {
namespace {

template <int tile>
MX_INLINE inline void from_pixels(const auto& at, const auto& put) {
  const Shorts b = at(1);
  const Shorts c = at(2);
  const Shorts d = at(3);
  if constexpr (tile == 2) {
    put(0, at(0) - c);
    put(1, b + c);
    put(2, c - b);
    put(3, b - d);
  } else {
    const Shorts e = at(4);
    put(0, ((at(0) - c) << 2) + (e - c));
    put(1, (e - (c << 2)) + (d - (b << 2)));
    put(2, (e - (c << 2)) - (d - (b << 2)));
    put(3, (e - c) + ((d - b) << 1));
    put(4, (e - c) - ((d - b) << 1));
    put(5, (at(5) - d) - ((d - b) << 2));
  }
}

template <int tile>
MX_INLINE inline void to_pixels(const auto& at, const auto& put) {
  const Words even = at(1) + at(2);
  const Words odd = at(1) - at(2);
  if constexpr (tile == 2) {
    put(0, at(0) + even);
    put(1, odd - at(3));
  } else {
    const Words far_even = at(3) + at(4);
    const Words far_odd = (at(3) - at(4)) << 1;
    put(0, at(0) + even + far_even);
    put(1, odd + far_odd);
    put(2, even + (far_even << 2));
    put(3, odd + ((far_odd + at(5)) << 2));
  }
}

/// The weights were scaled by 4, or by 9 * 64. Sums may have wrapped, which the inverse of 9 does not mind.
template <int tile>
MX_INLINE inline Words unscaled(Words sums) {
  constexpr int32_t inverse_of_9 = 0x38e38e39;
  return tile == 2 ? sums >> 2 : (sums * inverse_of_9) >> 6;
}

template <int tile>
void transform_patch(const uint8_t* const* pixels, int64_t channels, uint8_t flip, int32_t* rows,
                     int64_t stride) {
  constexpr int side = tile + 2;
  for_each_piece<2 * lanes>(channels, [&](int64_t first) MX_INLINE {
    Shorts half[side][side];
    for (int y = 0; y < side; ++y) {
      from_pixels<tile>(
          [&](int x) MX_INLINE { return unsigned_shorts(pixels[(side * y) + x] + first) ^ int16_t { flip }; },
          [&](int x, Shorts value) MX_INLINE { half[y][x] = value; });
    }
    for (int x = 0; x < side; ++x) {
      from_pixels<tile>([&](int y) MX_INLINE { return half[y][x]; },
                        [&](int y, Shorts value) MX_INLINE {
                          store(reinterpret_cast<char*>(rows + (((side * y) + x) * stride)) + (2 * first),
                                value);
                        });
    }
  });
}

template <int tile>
void transform_tiles(const int32_t* sums, int64_t stride, int64_t count, int32_t* pixels,
                     int64_t row_stride) {
  constexpr int side = tile + 2;
  for (; count > 0; --count, pixels += tile * task_columns) {
    for (int64_t column = 0; column < word_panel_vectors * lanes; column += lanes, sums += lanes) {
      Words half[side][tile];
      const int32_t* row = sums;
      unrolled<side>([&](int y) MX_INLINE {
        to_pixels<tile>([&](int x) MX_INLINE { return load<Words>(row + (x * stride)); },
                        [&](int x, Words value) MX_INLINE { half[y][x] = value; });
        row = opaque(row + (side * stride));
      });
      unrolled<tile>([&](int x) MX_INLINE {
        to_pixels<tile>([&](int y) MX_INLINE { return half[y][x]; },
                        [&](int y, Words value) MX_INLINE {
                          store(pixels + (y * row_stride) + (x * task_columns) + column,
                                unscaled<tile>(value));
                        });
      });
    }
  }
}

}  // namespace
}  // namespace mx

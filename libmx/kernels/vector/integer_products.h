#pragma once

#include "word_tiles.h"

namespace mx {
namespace {

// With the largest pieces that fit, so that no byte beside the source is read.
template <int64_t size>
void stage_pieces(const TapBytes& source, int64_t pixels, int64_t count, uint8_t flip, uint8_t* to,
                  int64_t stride) {
  if constexpr (size > 1) {
    if (count < size) return stage_pieces<size / 2>(source, pixels, count, flip, to, stride);
  }
  using Piece = VectorOf<uint8_t, size>;
  const uint8_t* from = source.first;
  for (const int64_t step = source.step; pixels > 0; --pixels, from += step, to += stride) {
    for_each_piece<size>(count, [&](int64_t first) MX_INLINE {
      if constexpr (word_terms == 4) {
        store(to + first, load<Piece>(from + first) ^ flip);
      } else if constexpr (size == 2 * lanes) {
        store(to + (2 * first), unsigned_shorts(from + first) ^ int16_t{flip});
      } else {
        store(to + (2 * first),
              __builtin_convertvector(load<Piece>(from + first) ^ flip, VectorOf<int16_t, size>));
      }
    });
  }
}

inline void stage(const TapBytes& source, int64_t pixels, int64_t count, uint8_t flip, int32_t* rows,
                  int64_t stride, int64_t first_term) {
  uint8_t* const to = reinterpret_cast<uint8_t*>(rows) + (first_term * 4 / word_terms);
  stage_pieces<word_terms * lanes>(source, pixels, count, flip, to, 4 * stride);
}

/// Walks along a row of pixels.
struct Columns {
  MX_INLINE const uint8_t* next() {
    const uint8_t* const column = at;
    at = opaque(at + step);
    return column;
  }

  const uint8_t* at;
  int64_t step;
};

/// Takes `width` taps of two rows at a time. Each column of bytes is read once, for all windows that hold it.
template <bool is_signed, int pixels, int width, int stride>
[[gnu::noinline]] void multiply_pixels(const ChannelProduct& product, int64_t first_pixel) {
  const int64_t channels = product.channels;
  int32_t* const to = product.sums + (first_pixel * channels);
  for (int64_t next = 0; next < channels; next += 2 * lanes) {
    const int64_t channel = smaller(next, channels - (2 * lanes));
    Words sums[pixels][2]{};
    const int32_t* weights = product.weights + channel;
    const auto add_taps = [&](const auto& load_column) MX_INLINE {
      unrolled<((pixels - 1) * stride) + width>([&](int column) MX_INLINE {
        Words pairs[2];
        load_column(pairs);
        unrolled<pixels>([&](int pixel) MX_INLINE {
          const int tap = column - (pixel * stride);
          if (tap >= 0 && tap < width) {
            add_each(sums[pixel], [&](int half) MX_INLINE {
              return multiply_pairs(pairs[half], load<Words>(weights + (tap * channels) + (half * lanes)));
            });
          }
        });
      });
      weights += width * channels;
    };
    const auto columns_of = [&](const TapBytes& tap) MX_INLINE {
      return Columns{tap.first + (first_pixel * tap.step) + channel, tap.step >> (stride - 1)};
    };
    const TapBytes* tap = product.taps;
    const int64_t row_taps = width > 1 ? width : product.width;
    for (int64_t row = 1; row < product.rows; row += 2, tap += row_taps) {
      for (const TapBytes* const end = tap + row_taps; tap != end; tap += width) {
        Columns upper = columns_of(*tap);
        Columns lower = columns_of(tap[row_taps]);
        add_taps([&](Words(&pairs)[2])
                     MX_INLINE { load_pairs<is_signed>(upper.next(), lower.next(), pairs); });
      }
    }
    for (const TapBytes* const end = product.taps + (product.rows * row_taps); tap != end; tap += width) {
      Columns only = columns_of(*tap);
      add_taps([&](Words(&pairs)[2]) MX_INLINE {
        const uint8_t* const bytes = only.next();
        unrolled<2>([&](int half) MX_INLINE {
          pairs[half] = unsigned_words(bytes + (half * lanes)) ^ (is_signed ? 0x80 : 0);
        });
      });
    }
    Block<pixels, 2>::for_each([&](int pixel, int half) MX_INLINE {
      store(to + (pixel * channels) + channel + (half * lanes), sums[pixel][half]);
    });
  }
}

template <bool is_signed>
void multiply_run(const ChannelProduct& product) {
  constexpr int tile = 4;
  auto* multiply_tile = multiply_pixels<is_signed, tile, 1, 1>;
  if (product.width == 3 && product.stride == 1) multiply_tile = multiply_pixels<is_signed, tile, 3, 1>;
  if (product.width == 3 && product.stride == 2) multiply_tile = multiply_pixels<is_signed, tile, 3, 2>;
  if (product.width == 5 && product.stride == 1) multiply_tile = multiply_pixels<is_signed, tile, 5, 1>;
  int64_t first = 0;
  // The last tile may overlap the one before.
  for (; product.pixels >= tile && first < product.pixels - 1; first += tile)
    multiply_tile(product, smaller(first, product.pixels - tile));
  for (; first < product.pixels; ++first) multiply_pixels<is_signed, 1, 1, 1>(product, first);
}

inline void multiply_by_channel(const ChannelProduct& product) {
  product.is_signed ? multiply_run<true>(product) : multiply_run<false>(product);
}

}  // namespace
}  // namespace mx

#pragma once

#include "words.h"

namespace mx {
namespace {

inline constexpr int word_panel_vectors = registers / 8;
inline constexpr int most_word_rows = 6;

/// Calls `body(first)` for pieces of `size` that cover `count`, which is no less. The last may overlap.
template <int64_t size, class Body>
MX_INLINE inline void for_each_piece(int64_t count, const Body& body) {
  for (int64_t first = 0; first < count - size; first += size) body(first);
  body(count - size);
}

// With the largest pieces that fit, so that no byte beside the source is read.
template <int64_t size>
void stage_pieces(const Tap& source, int64_t pixels, int64_t count, uint8_t flip, uint8_t* to,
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

inline void stage(const Tap& source, int64_t pixels, int64_t count, uint8_t flip, int32_t* rows,
                  int64_t stride, int64_t first_term) {
  uint8_t* const to = reinterpret_cast<uint8_t*>(rows) + (first_term * 4 / word_terms);
  stage_pieces<word_terms * lanes>(source, pixels, count, flip, to, 4 * stride);
}

/// Each word of the right operand takes `word_bytes` in memory. If that is 2, it is widened as it is read.
template <int word_bytes, int rows, int vectors>
[[gnu::noinline]] void multiply_word_tiles(const WordProduct& product, int64_t first_row, int64_t count,
                                           const char*& lookahead, int64_t ahead_step) {
  constexpr int64_t vector_bytes = lanes * word_bytes;
  const char* ahead = lookahead;
  const int64_t stride = product.left_stride;
  for (; count > 0; --count, first_row += rows) {
    const int32_t* left = product.left + (first_row * stride);
    const char* right = static_cast<const char*>(product.right);
    Words sums[rows][vectors]{};
    const auto add_word = [&](int64_t word) MX_INLINE {
      Words factors[vectors];
      unrolled<vectors>([&](auto vector) MX_INLINE {
        const char* const from = right + (((word * vectors) + vector) * vector_bytes);
        factors[vector] = word_bytes == 2 ? reinterpret_cast<Words>(signed_shorts(from)) : load<Words>(from);
      });
      unrolled<rows>([&](auto row) MX_INLINE {
        add_terms(sums[row], load<int32_t>(left + (row * stride) + word) + Words{}, factors);
      });
    };
    const int32_t* const end = left + product.words;
    for (; end - left >= 4; left += 4, right += 4 * vectors * vector_bytes, ahead += ahead_step) {
      unrolled<4>(add_word);
      __builtin_prefetch(ahead, 0, 2);
    }
    for (; left != end; ++left, right += vectors * vector_bytes) add_word(0);
    int32_t* const to = product.sums + (first_row * product.sums_stride);
    const int64_t sums_stride = product.sums_stride;
    Block<rows, vectors>::for_each([&](auto row, auto vector) MX_INLINE {
      store(to + (row * sums_stride) + (vector * lanes), sums[row][vector]);
    });
  }
  lookahead = ahead;
}

// Tiles are as equal as can be, since one with few rows cannot keep the core busy.
template <int word_bytes>
void multiply_words(const WordProduct& product) {
  const int64_t tiles = (product.rows + most_word_rows - 1) / most_word_rows;
  const int64_t longer_tiles = product.rows % tiles;
  const int64_t length = product.rows / tiles;
  const char* ahead = static_cast<const char*>(product.ahead);
  const int64_t ahead_step = smaller(64, ((4 * product.columns * word_bytes) + tiles - 1) / tiles);
  with_constant<word_panel_vectors>(product.columns / lanes, [&](auto vectors) MX_INLINE {
    const auto run = [&](int64_t first_row, int64_t count, int64_t size) MX_INLINE {
      with_constant<most_word_rows>(size, [&](auto rows) MX_INLINE {
        multiply_word_tiles<word_bytes, rows, vectors>(product, first_row, count, ahead, ahead_step);
      });
    };
    if (longer_tiles > 0) run(0, longer_tiles, length + 1);
    run(longer_tiles * (length + 1), tiles - longer_tiles, length);
  });
}

template <bool is_signed, int pixels>
[[gnu::noinline]] void multiply_pixels(const ChannelProduct& product, int64_t first_pixel) {
  const int64_t channels = product.channels;
  int32_t* const to = product.sums + (first_pixel * channels);
  const Tap* const end = product.taps + (2 * product.tap_pairs);
  for (int64_t next = 0; next < channels; next += 2 * lanes) {
    const int64_t channel = smaller(next, channels - (2 * lanes));
    Words sums[pixels][2]{};
    const int32_t* weights = product.weights + channel;
    for (const Tap* tap = product.taps; tap != end; tap += 2, weights += channels) {
      const Words factors[2] = {load<Words>(weights), load<Words>(weights + lanes)};
      const uint8_t* const first = tap[0].first + (first_pixel * tap[0].step) + channel;
      const uint8_t* const second = tap[1].first + (first_pixel * tap[1].step) + channel;
      unrolled<pixels>([&](auto pixel) MX_INLINE {
        Words pairs[2];
        load_pairs<is_signed>(first + (pixel * tap[0].step), second + (pixel * tap[1].step), pairs);
        unrolled<2>([&](auto half) MX_INLINE { pairs[half] = multiply_pairs(pairs[half], factors[half]); });
        unrolled<2>([&](auto half) MX_INLINE { add_to(sums[pixel][half], pairs[half]); });
      });
    }
    Block<pixels, 2>::for_each([&](auto pixel, auto half) MX_INLINE {
      store(to + (pixel * channels) + channel + (half * lanes), sums[pixel][half]);
    });
  }
}

inline void multiply_by_channel(const ChannelProduct& product) {
  constexpr int most = 4;
  for (int64_t first = 0; first < product.pixels; first += most) {
    with_constant<most>(product.pixels - first, [&](auto pixels) MX_INLINE {
      product.is_signed ? multiply_pixels<true, pixels>(product, first)
                        : multiply_pixels<false, pixels>(product, first);
    });
  }
}

inline void transform_patch(const uint8_t* const* pixels, int64_t channels, uint8_t flip, int32_t* rows,
                            int64_t stride) {
  for_each_piece<2 * lanes>(channels, [&](int64_t first) MX_INLINE {
    const auto transform = [](const auto& at, const auto& put) MX_INLINE {
      const Shorts second = at(1);
      const Shorts third = at(2);
      put(0, at(0) - third);
      put(1, second + third);
      put(2, third - second);
      put(3, second - at(3));
    };
    Shorts half[4][4];
    unrolled<4>([&](auto y) MX_INLINE {
      transform([&](int x)
                    MX_INLINE { return unsigned_shorts(pixels[(4 * y) + x] + first) ^ int16_t { flip }; },
                [&](int x, Shorts value) MX_INLINE { half[y][x] = value; });
    });
    unrolled<4>([&](auto x) MX_INLINE {
      transform([&](int y) MX_INLINE { return half[y][x]; },
                [&](int y, Shorts value) MX_INLINE {
                  store(reinterpret_cast<char*>(rows + (((4 * y) + x) * stride)) + (2 * first), value);
                });
    });
  });
}

inline void transform_tiles(const int32_t* sums, int64_t stride, int64_t count, int32_t* upper,
                            int32_t* lower, int64_t pixel_stride) {
  for (int64_t tile = 0; tile < count; ++tile) {
    for (int64_t column = 0; column < word_panel_vectors * lanes; column += lanes, sums += lanes) {
      Words half[4][2];
      unrolled<4>([&](auto y) MX_INLINE {
        const auto at = [&](int x) MX_INLINE { return load<Words>(sums + (((4 * y) + x) * stride)); };
        half[y][0] = at(0) + at(1) + at(2);
        half[y][1] = at(1) - at(2) - at(3);
      });
      unrolled<2>([&](auto x) MX_INLINE {
        const int64_t offset = (((2 * tile) + x) * pixel_stride) + column;
        store(upper + offset, (half[0][x] + half[1][x] + half[2][x]) >> 2);
        store(lower + offset, (half[1][x] - half[2][x] - half[3][x]) >> 2);
      });
    }
  }
}

}  // namespace
}  // namespace mx

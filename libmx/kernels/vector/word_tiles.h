#pragma once

#include "words.h"

/// \file
/// The loop of a WordProduct. A `Method` says how one step of it multiplies: `read` makes up to two factors
/// for each vector of the right operand, and `add` multiplies those with the words of one left row.

namespace mx {
namespace {

inline constexpr int word_panel_vectors = registers / 8;

struct WholeWords {
  static constexpr int step_words = 1;
  static constexpr int left_words = 1;  ///< For each word on the right.
  static constexpr int most_rows = 6;
  static constexpr int64_t vector_bytes = sizeof(Words);

  MX_INLINE static void read(const char* right, int64_t /*word_bytes*/, Words (&factors)[2]) {
    factors[0] = load<Words>(right);
  }
};

struct ShortProducts : WholeWords {
  template <int vectors>
  MX_INLINE static void add(Words (&sums)[vectors], const int32_t* left, const Words (&factors)[vectors][2]) {
    const Words terms = splat_word(left);
    add_each(sums, [&](int vector) MX_INLINE { return multiply_pairs(terms, factors[vector][0]); });
  }
};

#if defined(MX_HAS_BYTE_PRODUCTS)
struct ByteProducts : WholeWords {
  template <int vectors>
  MX_INLINE static void add(Words (&sums)[vectors], const int32_t* left, const Words (&factors)[vectors][2]) {
    const Words terms = splat_word(left);
    unrolled<vectors>([&](int vector)
                          MX_INLINE { add_byte_products(sums[vector], terms, factors[vector][0]); });
  }
};
#elif !defined(MX_HAS_SHORT_SUMS)
/// The right operand stays small in memory, and is widened as it is read.
struct ByteProducts : ShortProducts {
  static constexpr int64_t vector_bytes = sizeof(Words) / 2;

  MX_INLINE static void read(const char* right, int64_t /*word_bytes*/, Words (&factors)[2]) {
    factors[0] = reinterpret_cast<Words>(signed_shorts(right));
  }
};
#endif

template <class Method, int rows, int vectors>
[[gnu::noinline]] void multiply_word_tiles(const WordProduct& product, int64_t first_row, int64_t count,
                                           const char*& lookahead, int64_t ahead_step) {
  constexpr int64_t word_bytes = vectors * Method::vector_bytes;
  constexpr int step_words = Method::step_words;
  const char* ahead = lookahead;
  const int64_t stride = product.left_stride;
  const int64_t sums_stride = product.sums_stride;
  const int64_t words = product.words;
  const int32_t* next_left = product.left + (first_row * stride);
  int32_t* to = product.sums + (first_row * sums_stride);
  for (; count > 0; --count) {
    const int32_t* left[rows];
    unrolled<rows>([&](int row) MX_INLINE { next_left = opaque((left[row] = next_left) + stride); });
    const char* right = static_cast<const char*>(product.right);
    int64_t done = 0;
    Words sums[rows][vectors]{};
    const auto add_step = [&](int64_t step) MX_INLINE {
      const int64_t word = step * step_words;
      Words factors[vectors][2];
      unrolled<vectors>([&](int vector) MX_INLINE {
        Method::read(right + (word * word_bytes) + (vector * Method::vector_bytes), word_bytes,
                     factors[vector]);
      });
      unrolled<rows>([&](int row) MX_INLINE {
        Method::add(sums[row], left[row] + (Method::left_words * (done + word)), factors);
      });
    };
    for (; done < words - 3; done += 4, right += 4 * word_bytes, ahead += ahead_step) {
      unrolled<4 / step_words>(add_step);
      __builtin_prefetch(ahead, 0, 2);
    }
    for (; done < words; done += step_words, right += step_words * word_bytes) add_step(0);
    unrolled<rows>([&](int row) MX_INLINE {
      unrolled<vectors>([&](int vector) MX_INLINE { store(to + (vector * lanes), sums[row][vector]); });
      to = opaque(to + sums_stride);
    });
  }
  lookahead = ahead;
}

// Tiles are as equal as can be, since one with few rows cannot keep the core busy.
template <class Method>
void multiply_words(const WordProduct& product) {
  const auto rows = static_cast<uint32_t>(product.rows);  // they divide faster
  const uint32_t tiles = (rows + Method::most_rows - 1) / Method::most_rows;
  const uint32_t length = rows / tiles;
  const uint32_t longer_tiles = rows % tiles;
  const char* ahead = static_cast<const char*>(product.ahead);
  with_constant<word_panel_vectors>(product.columns / lanes, [&](auto vectors) MX_INLINE {
    constexpr uint32_t bytes_per_fetch = 4 * vectors * Method::vector_bytes;
    const int64_t ahead_step = smaller(64, (bytes_per_fetch + tiles - 1) / tiles);
    const auto run = [&](int64_t first_row, int64_t count, int64_t size) MX_INLINE {
      with_constant<Method::most_rows>(size, [&](auto tile_rows) MX_INLINE {
        multiply_word_tiles<Method, tile_rows, vectors>(product, first_row, count, ahead, ahead_step);
      });
    };
    if (longer_tiles > 0) run(0, longer_tiles, length + 1);
    run(int64_t{longer_tiles} * (length + 1), tiles - longer_tiles, length);
  });
}

}  // namespace
}  // namespace mx

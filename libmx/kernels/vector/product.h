#pragma once

#include "lanes.h"

namespace mx {
namespace {

// A tile of sums fills the registers, but for one row of the right operand and one left value.
inline constexpr int panel_vectors = registers / 8;
constexpr int most_rows(int vectors) { return vectors == panel_vectors ? 6 : 8; }

inline constexpr int64_t line_bytes = 64;

struct FloatArithmetic {
  MX_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) { return (a * b) + sum; }
};

/// Memory that a tile fetches for later ones, a little with each term.
struct Lookahead {
  const char* next;
  int64_t step;
  int64_t later_rows;
};

template <class Arithmetic, int rows, int vectors>
[[gnu::noinline]] void multiply_tile(const Product& product, const Row* tile, const Lookahead& lookahead) {
  const float* left[rows];
  unrolled<rows>([&](auto row) MX_INLINE {
    left[row] = product.left + tile[row].left;
    const int64_t target = tile[row].target;
    unrolled<vectors * sizeof(Vector) / line_bytes>([&](auto line) MX_INLINE {
      constexpr int64_t offset = line * line_bytes / sizeof(float);
      __builtin_prefetch(product.to.data + (target * product.to.stride) + offset);
      if (product.to.residual != nullptr)
        __builtin_prefetch(product.to.residual + (target * product.to.residual_stride) + offset);
    });
  });

  Block<rows, vectors> sums{};
  const float* const right = product.right;
  const char* ahead = lookahead.next;
  const int64_t ahead_step = lookahead.step;
  const Term* const end = product.terms + product.term_count;
  const auto add_term = [&](const Term* term) MX_INLINE {
    const float* const weights = right + (int64_t{term->right} * vectors * lanes);
    const int64_t offset = term->left;
    Vector factors[vectors];
    unrolled<vectors>([&](auto vector)
                          MX_INLINE { factors[vector] = AllLanes::load(weights + (vector * lanes)); });
    sums.for_each([&](auto row, auto vector) MX_INLINE {
      Vector& sum = sums.values[row][vector];
      sum = Arithmetic::multiply_add(splat(left[row][offset]), factors[vector], sum);
    });
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
  };
  if (lookahead.later_rows == 0) {
    for (const Term* term = product.terms; term != end; ++term) add_term(term);
  } else {
    // The rows of the next tile take turns at being fetched.
    const float* next[8];
    unrolled<8>([&](auto row) MX_INLINE {
      next[row] = product.left + tile[row < lookahead.later_rows ? rows + row : 0].left;
    });
    for (const Term* term = product.terms; term != end; ++term) {
      __builtin_prefetch(next[reinterpret_cast<uintptr_t>(term) / sizeof(Term) % 8] + term->left, 0, 2);
      add_term(term);
    }
  }
  sums.store(
      product.to, 0, [&](int row) MX_INLINE { return tile[row].target; },
      FirstLanes(product.columns - ((vectors - 1) * lanes)));
}

// Tiles are as equal as can be, since one with few rows cannot keep the core busy.
template <class Arithmetic>
void multiply(const Product& product) {
  if (product.row_count == 0) return;
  with_constant<panel_vectors>(padded(product.columns) / lanes, [&](auto vectors) MX_INLINE {
    constexpr int most = most_rows(vectors);
    const int64_t tiles = (product.row_count + most - 1) / most;
    const int64_t shortest = product.row_count / tiles;
    const int64_t longer_tiles = product.row_count % tiles;
    Lookahead lookahead{reinterpret_cast<const char*>(product.right), 0};
    if (product.ahead_count > 0 && product.term_count > 0) {
      const int64_t steps = tiles * product.term_count;
      const int64_t bytes = product.ahead_count * int64_t{sizeof(float)};
      lookahead = {reinterpret_cast<const char*>(product.ahead),
                   smaller(line_bytes, (bytes + steps - 1) / steps)};
    }
    const Row* tile = product.rows;
    for (int64_t index = 0; index < tiles; ++index) {
      const int64_t count = shortest + (index < longer_tiles ? 1 : 0);
      if (product.is_left_cold) lookahead.later_rows = product.rows + product.row_count - (tile + count);
      with_constant<most>(count, [&](auto rows) MX_INLINE {
        multiply_tile<Arithmetic, rows, vectors>(product, tile, lookahead);
      });
      tile += count;
      lookahead.next += lookahead.step * product.term_count;
    }
  });
}

// Row after row, since memory is fastest as a single stream.
inline void dot_rows(const float* vector, const float* rows, int64_t stride, int64_t count, int64_t length,
                     const Destination& to) {
  constexpr int chains = 4;
  for (int64_t index = 0; index < count; ++index, rows += stride) {
    Vector sums[chains]{};
    int64_t done = 0;
    for (; done + (chains * lanes) <= length; done += chains * lanes) {
      unrolled<chains>([&](auto chain) MX_INLINE {
        sums[chain] +=
            AllLanes::load(vector + done + (chain * lanes)) * AllLanes::load(rows + done + (chain * lanes));
      });
    }
    for_each_vector(length - done, [&](int64_t first, const auto& access) MX_INLINE {
      sums[0] += access.load(vector + done + first) * access.load(rows + done + first);
    });
    const Vector by_lane = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    float total = 0;
    unrolled<lanes>([&](auto lane) MX_INLINE { total += by_lane[int{lane}]; });
    Block<1, 1> result{{{splat(total)}}};
    result.store(to, index, [](int /*row*/) MX_INLINE { return 0; }, FirstLanes(1));
  }
}

}  // namespace
}  // namespace mx

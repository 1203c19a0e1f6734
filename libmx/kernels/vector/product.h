#pragma once

#include "lanes.h"

namespace mx {
namespace {

// A tile of sums fills the registers, but for one row of the right operand and one left value.
inline constexpr int panel_vectors = registers / 8;
constexpr int most_rows(int vectors) { return vectors == panel_vectors ? 6 : 8; }

inline constexpr int64_t line_bytes = 64;
inline constexpr int fetches_per_quad = panel_vectors;

struct FloatArithmetic {
  MX_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) { return add_product(a, b, sum); }
};

/// Memory that a tile fetches for later ones, a little with each term.
struct Lookahead {
  const char* next;
  int64_t step;
};

/// Eight rows that include those of the tile at `later`, to fetch during the tile before.
MX_INLINE inline const Row* rows_to_fetch(const Product& product, const Row* later) {
  static constexpr Row none[8] = {};
  if (!product.is_left_cold || product.row_count < 8) return none;
  return later + smaller(0, product.rows + product.row_count - 8 - later);
}

template <class Arithmetic, int rows, int vectors>
[[gnu::noinline]] void multiply_tiles(const Product& product, const Row* tile, int64_t count,
                                      Lookahead& lookahead) {
  constexpr int64_t width = vectors * lanes;
  const char* ahead = lookahead.next;
  const int64_t ahead_step = lookahead.step;
  const auto fetch_ahead = [&]() MX_INLINE {
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
  };
  for (; count > 0; --count, tile += rows) {
    const float* left[rows];
    unrolled<rows>([&](auto row) MX_INLINE { left[row] = product.left + tile[row].left; });
    const auto fetch_targets = [&](const float* data, int64_t stride) MX_INLINE {
      unrolled<rows*(vectors * sizeof(Vector) / line_bytes)>([&](auto line) MX_INLINE {
        __builtin_prefetch(data + (tile[line % rows].target * stride) +
                           (line / rows * line_bytes / sizeof(float)));
      });
    };
    fetch_targets(product.to.data, product.to.stride);
    if (product.to.residual != nullptr) fetch_targets(product.to.residual, product.to.residual_stride);

    Block<rows, vectors> sums{};
    const auto add_term = [&](int64_t offset, const float* weights) MX_INLINE {
      Vector factors[vectors];
      unrolled<vectors>([&](auto vector)
                            MX_INLINE { factors[vector] = AllLanes::load(weights + (vector * lanes)); });
      sums.for_each([&](auto row, auto vector) MX_INLINE {
        Vector& sum = sums.values[row][vector];
        sum = Arithmetic::multiply_add(splat(left[row][offset]), factors[vector], sum);
      });
    };
    const Row* const later = rows_to_fetch(product, tile + rows);
    const Term* term = product.terms.first;
    for (const Term* const end = term + product.terms.quads; term != end; ++term) {
      const int64_t offset = term->left;
      const float* const weights = product.right + (term->right * width);
      // Four quads use up a cache line of each row, so the later rows take turns in pairs. They are fetched
      // from their end: rows that lie a power of two apart would otherwise evict the lines that are in use.
      const float* const mirrored = product.left + (product.terms.first + (end - 1 - term))->left;
      const Row* const due = later + (2 * (reinterpret_cast<uintptr_t>(term) / sizeof(Term) % 4));
      unrolled<4>([&](auto step) MX_INLINE {
        add_term(offset + step, weights + (step * width));
        if constexpr (step < 2) __builtin_prefetch(mirrored + due[step].left, 0, 2);
        if constexpr (step >= 4 - fetches_per_quad) fetch_ahead();
      });
    }
    for (const Term* const end = product.terms.first + product.terms.count; term != end; ++term) {
      add_term(term->left, product.right + (term->right * width));
      fetch_ahead();
    }
    sums.store(
        product.to, 0, [&](int row) MX_INLINE { return tile[row].target; },
        FirstLanes(product.columns - width + lanes));
  }
  lookahead.next = ahead;
}

// Tiles are as equal as can be, since one with few rows cannot keep the core busy.
template <class Arithmetic>
void multiply(const Product& product) {
  if (product.row_count == 0) return;
  with_constant<panel_vectors>(padded(product.columns) / lanes, [&](auto vectors) MX_INLINE {
    constexpr int most = most_rows(vectors);
    const int64_t tiles = (product.row_count + most - 1) / most;
    Lookahead lookahead{reinterpret_cast<const char*>(product.right), 0};
    const int64_t fetches = tiles * (product.terms.count + ((fetches_per_quad - 1) * product.terms.quads));
    if (product.ahead_count > 0 && fetches > 0) {
      const int64_t bytes = product.ahead_count * int64_t{sizeof(float)};
      lookahead = {reinterpret_cast<const char*>(product.ahead),
                   smaller(line_bytes, (bytes + fetches - 1) / fetches)};
    }
    const Row* tile = product.rows;
    const auto run = [&](int64_t count, int64_t length) MX_INLINE {
      if (count == 0) return;
      with_constant<most>(length, [&](auto rows) MX_INLINE {
        multiply_tiles<Arithmetic, rows, vectors>(product, tile, count, lookahead);
      });
      tile += count * length;
    };
    const int64_t longer_tiles = product.row_count % tiles;
    run(longer_tiles, (product.row_count / tiles) + 1);
    run(tiles - longer_tiles, product.row_count / tiles);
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

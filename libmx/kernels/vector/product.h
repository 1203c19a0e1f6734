#pragma once

#include "block.h"

namespace mx {
namespace {

// A tile of sums fills the registers, but for one row of the right operand and one left value.
inline constexpr int panel_vectors = registers / 8;
constexpr int most_rows(int vectors) { return vectors == panel_vectors ? 6 : 8; }

inline constexpr int fetches_per_quad = (panel_vectors * sizeof(Vector) + line_bytes - 1) / line_bytes;

struct FloatArithmetic {
  MX_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) { return add_product(a, b, sum); }
};

MX_INLINE inline int64_t count_fetches(const Terms& terms) {
  if (terms.first == nullptr) return (terms.count / 4 * fetches_per_quad) + (terms.count % 4);
  return terms.count + (((fetches_per_quad * longest_run / 4) - 1) * terms.runs);
}

/// Adds terms to the sums of one tile.
template <class Arithmetic, int rows, int vectors>
struct TileAdder {
  static constexpr int64_t width = vectors * lanes;

  MX_INLINE void add_term(int64_t offset, int step, const float* weights) {
    Vector factors[vectors];
    unrolled<vectors>([&](int vector)
                          MX_INLINE { factors[vector] = AllLanes::load(weights + (vector * lanes)); });
    sums.for_each([&](int row, int vector) MX_INLINE {
      Vector& sum = sums.values[row][vector];
      sum = Arithmetic::multiply_add(splat((left[row] + offset)[step]), factors[vector], sum);
    });
  }

  MX_INLINE void add_even_terms(const Product& product, Lookahead& ahead) {
    const int64_t stride = product.terms.stride;
    const float* weights = product.right;
    const float* const end = weights + (product.terms.count * width);
    int64_t offset = 0;
    const auto add_next = [&](int step) MX_INLINE {
      add_term(offset, 0, weights + (step * width));
      offset = opaque(offset + stride);
      if (step < fetches_per_quad) ahead.fetch();
    };
    for (const float* const quads_end = end - (product.terms.count % 4 * width); weights != quads_end;
         weights = opaque(weights + (4 * width)))
      unrolled<4>(add_next);
    for (; weights != end; weights += width) add_next(0);
  }

  MX_INLINE void add_listed_terms(const Product& product, int64_t to_next_tile, Lookahead& ahead) {
    const auto add_quads = [&](auto quads, int64_t offset, const float* weights) MX_INLINE {
      unrolled<4 * quads>([&](int step) MX_INLINE {
        add_term(offset, step, weights + (step * width));
        if (step % 4 < fetches_per_quad) ahead.fetch();
      });
    };
    const Term* term = product.terms.first;
    for (const Term* mirrored = term + product.terms.runs; mirrored != product.terms.first; ++term) {
      // The next tile's rows are fetched from their end: rows that lie a power of two apart would otherwise
      // evict the lines that are in use.
      const int64_t later = (--mirrored)->left + to_next_tile;
      unrolled<rows>([&](int row) MX_INLINE { __builtin_prefetch(left[row] + later, 0, 2); });
      const float* weights = product.right + (term->right * width);
      int64_t offset = term->left;
      // AVX2's steps are so short that a loop costs a few percent, which the commonest tiles are spared.
      if constexpr (lanes == 8 && rows >= 5 && vectors == panel_vectors) {
        if (term->quads == longest_run / 4) [[likely]] {
          add_quads(std::integral_constant<int, longest_run / 4>(), offset, weights);
          continue;
        }
      }
      for (const int64_t end = offset + (4 * int64_t{term->quads}); offset != end; weights += 4 * width) {
        add_quads(std::integral_constant<int, 1>(), offset, weights);
        offset = opaque(offset + 4);
      }
    }
    for (const Term* const end = product.terms.first + product.terms.count; term != end; ++term) {
      add_term(term->left, 0, product.right + (term->right * width));
      ahead.fetch();
    }
  }

  const float* (&left)[rows];
  Block<rows, vectors>& sums;
};

template <class Arithmetic, int rows, int vectors>
[[gnu::noinline]] void multiply_tiles(const Product& product, const Row* tile, int64_t count,
                                      Lookahead& lookahead) {
  Lookahead ahead = lookahead;
  for (; count > 0; --count, tile += rows) {
    const float* left[rows];
    unrolled<rows>([&](int row) MX_INLINE { left[row] = product.left + tile[row].left; });
    const auto fetch_targets = [&](const float* data, int64_t stride) MX_INLINE {
      unrolled<rows*(vectors * sizeof(Vector) / line_bytes)>([&](int line) MX_INLINE {
        __builtin_prefetch(data + (tile[line % rows].target * stride) + (line / rows * line_floats));
      });
    };
    fetch_targets(product.to.data, product.to.stride);
    if (product.to.residual != nullptr) fetch_targets(product.to.residual, product.to.residual_stride);

    Block<rows, vectors> sums{};
    TileAdder<Arithmetic, rows, vectors> adder{left, sums};
    if (product.terms.first == nullptr) {
      adder.add_even_terms(product, ahead);
    } else {
      // The next tile's rows mostly lie like this one's.
      const bool fetches_rows = product.is_left_cold && tile + rows != product.rows + product.row_count;
      adder.add_listed_terms(product, fetches_rows ? tile[rows].left - tile[0].left : 0, ahead);
    }
    sums.store(
        product.to, 0, [&](int row) MX_INLINE { return tile[row].target; },
        FirstLanes(product.columns - ((vectors - 1) * lanes)));
  }
  lookahead.next = ahead.next;
}

// Tiles are as equal as can be, since one with few rows cannot keep the core busy.
template <class Arithmetic>
void multiply(const Product& product) {
  if (product.row_count == 0) return;
  with_constant<panel_vectors>(padded(product.columns) / lanes, [&](auto vectors) MX_INLINE {
    constexpr int most = most_rows(vectors);
    const int64_t tiles = (product.row_count + most - 1) / most;
    Lookahead lookahead{reinterpret_cast<const char*>(product.right), 0};
    const int64_t fetches = tiles * count_fetches(product.terms);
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
      unrolled<chains>([&](int chain) MX_INLINE {
        sums[chain] +=
            AllLanes::load(vector + done + (chain * lanes)) * AllLanes::load(rows + done + (chain * lanes));
      });
    }
    for_each_vector(length - done, [&](int64_t first, const auto& access) MX_INLINE {
      sums[0] += access.load(vector + done + first) * access.load(rows + done + first);
    });
    const Vector by_lane = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    float total = 0;
    unrolled<lanes>([&](int lane) MX_INLINE { total += by_lane[lane]; });
    Block<1, 1> result{{{splat(total)}}};
    result.store(to, index, [](int /*row*/) MX_INLINE { return 0; }, FirstLanes(1));
  }
}

}  // namespace
}  // namespace mx

#pragma once

#include "block.h"

// Products in which columns do not mix, as in a depthwise convolution.

namespace mx {
namespace {

inline constexpr int column_block_vectors = registers / 8;

/// Calls `body(first, vectors, last)` for blocks of columns, where `last` is the access to a block's last
/// vector.
template <int most = column_block_vectors, class Body>
MX_INLINE inline void for_each_column_block(int64_t columns, const Body& body) {
  constexpr int64_t width = most * lanes;
  int64_t first = 0;
  for (; first + width <= columns; first += width)
    body(first, std::integral_constant<int, most>(), AllLanes());
  if (first == columns) return;
  with_constant<most>(padded(columns - first) / lanes, [&](auto vectors) MX_INLINE {
    body(first, vectors, FirstLanes(columns - first - ((vectors - 1) * lanes)));
  });
}

template <int vectors, class Access>
MX_INLINE inline Vector load_of_block(const float* from, int vector, const Access& last) {
  return vector + 1 == vectors ? last.load(from + (vector * lanes)) : AllLanes::load(from + (vector * lanes));
}

template <int rows>
[[gnu::noinline]] void multiply_rows_by_column(const Product& product, const Row* tile) {
  const int64_t right_stride = padded(product.columns);
  for_each_column_block(product.columns, [&](int64_t first, auto vectors, const auto& last) MX_INLINE {
    Block<rows, vectors> sums{};
    for (const Term* term = product.terms.first; term != product.terms.first + product.terms.count; ++term) {
      const float* const left = opaque(product.left + first + term->left);
      const float* const right = opaque(product.right + first + (term->right * right_stride));
      unrolled<rows>([&](int row) MX_INLINE {
        const float* const own = opaque(left + tile[row].left);
        unrolled<vectors>([&](int vector) MX_INLINE {
          sums.values[row][vector] +=
              load_of_block<vectors>(own, vector, last) * AllLanes::load(right + (vector * lanes));
        });
      });
    }
    sums.store(product.to, first, [&](int row) MX_INLINE { return tile[row].target; }, last);
  });
}

inline void multiply_by_column(const Product& product) {
  constexpr int most = 6;
  for (int64_t row = 0, tiles = (product.row_count + most - 1) / most; tiles > 0; --tiles) {
    const int64_t count = tiles > 2 ? most : (product.row_count - row) / tiles;
    with_constant<most>(
        count, [&](auto rows) MX_INLINE { multiply_rows_by_column<rows>(product, product.rows + row); });
    row += count;
  }
}

inline void combine_rows(const float* vector, const float* rows, int64_t stride, int64_t count,
                         int64_t length, const Destination& to) {
  for_each_column_block<4>(length, [&](int64_t first, auto vectors, const auto& last) MX_INLINE {
    Block<1, vectors> sums{};
    for (int64_t row = 0; row < count; ++row) {
      unrolled<vectors>([&](int index) MX_INLINE {
        sums.values[0][index] +=
            vector[row] * load_of_block<vectors>(rows + (row * stride) + first, index, last);
      });
    }
    sums.store(to, first, [](int /*row*/) MX_INLINE { return 0; }, last);
  });
}

inline void maximum_by_column(const Product& product) {
  for (const Row* row = product.rows; row != product.rows + product.row_count; ++row) {
    for_each_column_block(product.columns, [&](int64_t first, auto vectors, const auto& last) MX_INLINE {
      Block<1, vectors> best{};
      // A window that lies wholly outside the image gives the lowest finite float.
      best.map([&](Vector /*unset*/)
                   MX_INLINE { return splat(product.terms.count == 0 ? -__FLT_MAX__ : -__builtin_inff()); });
      for (const Term* term = product.terms.first; term != product.terms.first + product.terms.count;
           ++term) {
        unrolled<vectors>([&](int vector) MX_INLINE {
          const Vector value =
              load_of_block<vectors>(product.left + row->left + term->left + first, vector, last);
          Vector& so_far = best.values[0][vector];
          so_far =
              value != value ? value : larger_or_second(value, so_far);  // NOLINT(misc-redundant-expression)
        });
      }
      best.store(product.to, first, [&](int /*row*/) MX_INLINE { return row->target; }, last);
    });
  }
}

template <int terms>
[[gnu::noinline]] void sum_terms_by_column(const Product& product, const Term* group, int64_t right_stride,
                                           float* sums, Lookahead ahead) {
  for_each_column_block(product.columns, [&](int64_t first, auto vectors, const auto& last) MX_INLINE {
    Block<terms, vectors> block{};
    for (const Row* row = product.rows; row != product.rows + product.row_count; ++row) {
      const float* const left = product.left + row->left + first;
      const float* const right = product.right + (row->target * right_stride) + first;
      unrolled<((vectors * lanes) + line_floats - 1) / line_floats>([&](int /*line*/)
                                                                        MX_INLINE { ahead.fetch(); });
      unrolled<vectors>([&](int vector) MX_INLINE {
        const Vector factor = load_of_block<vectors>(right, vector, last);
        unrolled<terms>([&](int term) MX_INLINE {
          block.values[term][vector] +=
              load_of_block<vectors>(left + group[term].left, vector, last) * factor;
        });
      });
    }
    const int64_t stride = padded(product.columns);
    block.store(
        {sums, stride, nullptr, sums, stride}, first,
        [&](int term) MX_INLINE { return int64_t{group[term].right}; }, AllLanes());
  });
}

// The hardware does not foresee passes down columns. So the first pass fetches the right rows that follow
// this product's, and the last one the left rows.
inline void sum_by_column(const Product& product, int64_t right_stride, float* sums) {
  constexpr int terms = 3;
  const Row& last = product.rows[product.row_count - 1];
  const int64_t left_step = product.row_count > 1 ? last.left - (&last - 1)->left : 0;
  const int64_t step_bytes = smaller(line_bytes, column_block_vectors * sizeof(Vector));
  const int64_t in_groups = product.terms.count / terms * terms;
  int64_t term = 0;
  for (; term < in_groups; term += terms) {
    const Term* const group = product.terms.first + term;
    const float* const next = term == 0 ? product.right + ((last.target + 1) * right_stride)
                                        : product.left + last.left + left_step + group[terms - 1].left;
    const bool fetches = term == 0 || term + terms == in_groups;
    sum_terms_by_column<terms>(product, group, right_stride, sums,
                               {reinterpret_cast<const char*>(next), fetches ? step_bytes : 0});
  }
  for (; term < product.terms.count; ++term)
    sum_terms_by_column<1>(product, product.terms.first + term, right_stride, sums,
                           {reinterpret_cast<const char*>(sums), 0});
}

}  // namespace
}  // namespace mx

#pragma once

#include "block.h"

// Convolutions whose groups are so narrow that a vector holds whole ones. Each lane multiplies its own
// channel with the weights for every filter of its group, and only the finished sums change lanes.

namespace mx {
namespace {

/// Each lane takes the value of the next one in its group.
template <int group, int... lane>
MX_INLINE inline Vector rotated(Vector x, std::integer_sequence<int, lane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, ((lane / group * group) + ((lane + 1) % group))...);
}

template <int group, int rows>
[[gnu::noinline]] void multiply_rows_in_groups(const Product& product, const Row* tile) {
  constexpr int shifts = group < 4 ? group : 4;
  const int64_t right_stride = padded(product.columns) * group;
  const Term* const end = product.terms.first + product.terms.count;
  const float* pixels[rows];
  unrolled<rows>([&](int row) MX_INLINE { pixels[row] = product.left + tile[row].left; });
  for_each_vector(product.columns, [&](int64_t first, const auto& access) MX_INLINE {
    Block<rows, 1> result{};
    for (int64_t shift = 0; shift < group; shift += shifts) {
      const float* const weights = product.right + (first * group) + (shift * lanes);
      Block<rows, shifts> sums{};
      for (const Term* term = product.terms.first; term != end; ++term) {
        const int64_t offset = opaque(first + term->left);
        const float* const right = weights + (term->right * right_stride);
        Vector values[rows];
        unrolled<rows>([&](int row) MX_INLINE { values[row] = access.load(pixels[row] + offset); });
        unrolled<shifts>([&](int index) MX_INLINE {
          const Vector factor = AllLanes::load(opaque(right) + (index * lanes));
          unrolled<rows>([&](int row) MX_INLINE {
            sums.values[row][index] = add_product(values[row], factor, sums.values[row][index]);
          });
        });
      }
      sums.for_each([&](int row, int index) MX_INLINE {
        Vector& so_far = result.values[row][0];
        so_far = rotated<group>(so_far, std::make_integer_sequence<int, lanes>()) + sums.values[row][index];
      });
    }
    result.store(product.to, first, [&](int row) MX_INLINE { return tile[row].target; }, access);
  });
}

template <int group>
void multiply_in_groups(const Product& product) {
  constexpr int rows = registers == 32 ? 5 : 3;
  int64_t row = 0;
  for (; row + rows <= product.row_count; row += rows)
    multiply_rows_in_groups<group, rows>(product, product.rows + row);
  for (; row + 2 <= product.row_count; row += 2)
    multiply_rows_in_groups<group, 2>(product, product.rows + row);
  if (row < product.row_count) multiply_rows_in_groups<group, 1>(product, product.rows + row);
}

template <int widest = lanes>
ProductKernel group_kernel(int64_t group) {
  if (group == widest) return multiply_in_groups<widest>;
  if constexpr (widest > 2) return group_kernel<widest / 2>(group);
  return nullptr;
}

}  // namespace
}  // namespace mx

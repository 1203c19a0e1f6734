#pragma once

#include "words.h"

namespace mx {
namespace {

inline constexpr int64_t piece_columns = 2 * lanes;

/// Where two rows of two vectors are read and written.
struct Piece {
  const int32_t* sums[2];
  const uint8_t* residual[2];
  uint8_t* target[2];
};

/// A plain plan only scales and rounds to bytes, which is what most layers do.
template <bool is_plain>
MX_INLINE inline void store_piece(const Piece& piece, int64_t column, const StorePlan& plan) {
  const auto sum_at = [&](auto row, auto vector) MX_INLINE {
    return load<Words>(piece.sums[row] + (vector * lanes)) +
           load<Words>(plan.offsets + column + (vector * lanes));
  };
  Block<2, 2> block;
  const auto store_each = [&](const auto& value_at) MX_INLINE {
    block.for_each([&](auto row, auto vector) MX_INLINE {
      store(piece.target[row] + (vector * sizeof(Words)), value_at(row, vector));
    });
  };
  if (!is_plain && plan.dtype == DType::int32) return store_each(sum_at);
  block.for_each([&](auto row, auto vector) MX_INLINE {
    const int64_t first = column + (vector * lanes);
    block.values[row][vector] =
        (__builtin_convertvector(sum_at(row, vector), Vector) * load<Vector>(plan.multipliers + first)) +
        load<Vector>(plan.biases + first);
  });
  if constexpr (!is_plain) {
    if (plan.rounds) {
      block.map([&](Vector x) MX_INLINE {
        return (clamped(x, plan.rounding) + rounder - rounder) * plan.rounding_scale;
      });
    }
    const auto add_residual = [&](const auto& value_at) MX_INLINE {
      block.for_each([&](auto row, auto vector) MX_INLINE {
        block.values[row][vector] += value_at(piece.residual[row], vector * lanes) * plan.residual_scale;
      });
    };
    if (plan.has_byte_residual) {
      add_residual([&](const uint8_t* row, int64_t first) MX_INLINE {
        const ByteCoding coding = plan.residual_coding;
        return __builtin_convertvector((unsigned_words(row + first) ^ coding.flip) - coding.zero, Vector);
      });
    } else if (plan.residual != nullptr) {
      add_residual([](const uint8_t* row, int64_t first)
                       MX_INLINE { return load<Vector>(row + (4 * first)); });
    }
    if (plan.activation.kind != Activation::Kind::none) {
      block.activate(plan.activation);
      block.map([&](Vector x) MX_INLINE { return x * plan.activation_scale; });
    }
    if (plan.dtype == DType::float32)
      return store_each([&](auto row, auto vector) MX_INLINE { return block.values[row][vector]; });
  }
  store_bytes(block, plan.bounds, plan.coding, piece.target);
}

// The copies tell the compiler that no store changes the two structs.
template <bool is_plain, bool is_narrow>
[[gnu::noinline]] void store_rows(const SumBlock block, const StorePlan plan) {
  const int64_t size = !is_plain && (plan.dtype == DType::int32 || plan.dtype == DType::float32) ? 4 : 1;
  const int64_t residual_size = is_plain || plan.residual == nullptr ? 0 : plan.has_byte_residual ? 1 : 4;
  for (int64_t first_row = 0; first_row < block.rows; first_row += 2) {
    Piece rows;
    unrolled<2>([&](auto index) MX_INLINE {
      const int64_t row = smaller(first_row + index, block.rows - 1);
      const auto offset = [&](int64_t stride)
                              MX_INLINE { return ((block.first_row + row) * stride) + block.first_column; };
      rows.sums[index] = block.sums + (row * block.stride);
      rows.residual[index] =
          static_cast<const uint8_t*>(plan.residual) + (offset(plan.residual_stride) * residual_size);
      rows.target[index] = static_cast<uint8_t*>(plan.data) + (offset(plan.stride) * size);
    });
    if constexpr (is_narrow) {
      uint8_t residual[2][4 * piece_columns]{};
      uint8_t target[2][4 * piece_columns];
      for (int row = 0; row < 2 && residual_size > 0; ++row)
        __builtin_memcpy(residual[row], rows.residual[row], block.columns * residual_size);
      store_piece<is_plain>(
          {{rows.sums[0], rows.sums[1]}, {residual[0], residual[1]}, {target[0], target[1]}},
          block.first_column, plan);
      for (int row = 0; row < 2; ++row) __builtin_memcpy(rows.target[row], target[row], block.columns * size);
    } else {
      for (int64_t next = 0; next < block.columns; next += piece_columns) {
        const int64_t column = smaller(next, block.columns - piece_columns);
        Piece piece = rows;
        unrolled<2>([&](auto row) MX_INLINE {
          piece.sums[row] += column;
          piece.residual[row] += column * residual_size;
          piece.target[row] += column * size;
        });
        store_piece<is_plain>(piece, block.first_column + column, plan);
      }
    }
  }
}

inline void store_sums(const SumBlock& block, const StorePlan& plan) {
  if (block.columns < piece_columns) return store_rows<false, true>(block, plan);
  const bool is_plain = (plan.dtype == DType::uint8 || plan.dtype == DType::int8) && !plan.rounds &&
                        plan.residual == nullptr && plan.activation.kind == Activation::Kind::none;
  is_plain ? store_rows<true, false>(block, plan) : store_rows<false, false>(block, plan);
}

}  // namespace
}  // namespace mx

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
  int64_t rows[2];
};

/// What the plan has for those columns.
struct PieceFactors {
  MX_INLINE PieceFactors(const StorePlan& plan, int64_t column) {
    unrolled<2>([&](int vector) MX_INLINE {
      offsets[vector] = load<Words>(plan.offsets + column + (vector * lanes));
      multipliers[vector] = load<Vector>(plan.multipliers + column + (vector * lanes));
      biases[vector] = load<Vector>(plan.biases + column + (vector * lanes));
    });
  }

  Words offsets[2];
  Vector multipliers[2];
  Vector biases[2];
};

/// The plans that most layers have get loops without branches.
enum class StoreKind : uint8_t { bytes, bytes_rounded_twice, bytes_with_residual, any };

template <StoreKind kind>
MX_INLINE inline void store_piece(const Piece& piece, const PieceFactors& factors, const StorePlan& plan) {
  constexpr bool is_any = kind == StoreKind::any;
  const auto sum_at = [&](int row, int vector) MX_INLINE {
    return load<Words>(piece.sums[row] + (vector * lanes)) + factors.offsets[vector];
  };
  Block<2, 2> block;
  const auto store_each = [&](const auto& value_at) MX_INLINE {
    block.for_each([&](int row, int vector) MX_INLINE {
      store(piece.target[row] + (vector * sizeof(Words)), value_at(row, vector));
    });
  };
  if (is_any && plan.dtype == DType::int32) return store_each(sum_at);
  block.for_each([&](int row, int vector) MX_INLINE {
    block.values[row][vector] = __builtin_convertvector(sum_at(row, vector), Vector);
  });
  if (is_any && plan.row_multipliers != nullptr)
    block.for_each([&](int row, int vector)
                       MX_INLINE { block.values[row][vector] *= plan.row_multipliers[piece.rows[row]]; });
  block.for_each([&](int row, int vector) MX_INLINE {
    block.values[row][vector] =
        (block.values[row][vector] * factors.multipliers[vector]) + factors.biases[vector];
  });
  if (kind != StoreKind::bytes && plan.rounds) {
    block.map([&](Vector x) MX_INLINE {
      return (clamped(x, plan.rounding) + math::rounder - math::rounder) * plan.rounding_scale;
    });
  }
  const auto add_residual = [&](const auto& value_at) MX_INLINE {
    block.for_each([&](int row, int vector) MX_INLINE {
      block.values[row][vector] += value_at(piece.residual[row], vector * lanes) * plan.residual_scale;
    });
  };
  if (is_any ? plan.has_byte_residual : kind == StoreKind::bytes_with_residual) {
    add_residual([&](const uint8_t* row, int64_t first) MX_INLINE {
      const ByteCoding coding = plan.residual_coding;
      return __builtin_convertvector((unsigned_words(row + first) ^ coding.flip) - coding.zero, Vector);
    });
  } else if (is_any && plan.residual != nullptr) {
    add_residual([](const uint8_t* row, int64_t first) MX_INLINE { return load<Vector>(row + (4 * first)); });
  }
  if (is_any && plan.activation.kind != Activation::Kind::none) {
    block.activate(plan.activation);
    block.map([&](Vector x) MX_INLINE { return x * plan.activation_scale; });
  }
  if (is_any && plan.dtype == DType::float32)
    return store_each([&](int row, int vector) MX_INLINE { return block.values[row][vector]; });
  store_bytes(block, plan.bounds, plan.coding, piece.target);
}

/// The bytes of an element, and of a row.
struct StoreSizes {
  MX_INLINE explicit StoreSizes(const StorePlan& plan)
      : target(plan.dtype == DType::int32 || plan.dtype == DType::float32 ? 4 : 1),
        residual(plan.residual == nullptr ? 0
                 : plan.has_byte_residual ? 1
                                          : 4),
        target_row(target * plan.stride),
        residual_row(residual * plan.residual_stride) {}

  int64_t target;
  int64_t residual;
  int64_t target_row;
  int64_t residual_row;
};

/// Of the rows `first` and `second` of a block, which may be the same.
MX_INLINE inline Piece piece_at(const SumBlock& block, const StorePlan& plan, int64_t first, int64_t second,
                                int64_t column) {
  const StoreSizes sizes(plan);
  Piece piece;
  unrolled<2>([&](int index) MX_INLINE {
    const int64_t row = index == 0 ? first : second;
    piece.rows[index] = block.first_row + row;
    piece.sums[index] = block.sums + (row * block.stride) + column;
    piece.residual[index] = static_cast<const uint8_t*>(plan.residual) +
                            ((block.first_row + row) * sizes.residual_row) +
                            ((block.first_column + column) * sizes.residual);
    piece.target[index] = static_cast<uint8_t*>(plan.data) + ((block.first_row + row) * sizes.target_row) +
                          ((block.first_column + column) * sizes.target);
  });
  return piece;
}

// The copies tell the compiler that no store changes the two structs. The block's upper half goes with its
// lower one, and a middle row or the last columns may be written twice.
template <StoreKind kind>
[[gnu::noinline]] void store_rows(const SumBlock block, const StorePlan plan) {
  const StoreSizes sizes(plan);
  const Piece corner = piece_at(block, plan, 0, block.rows / 2, 0);
  for (int64_t next = 0; next < block.columns; next += piece_columns) {
    const int64_t column = smaller(next, block.columns - piece_columns);
    const PieceFactors factors(plan, block.first_column + column);
    Piece piece = corner;
    const auto move = [&](int64_t sums, int64_t residual, int64_t target) MX_INLINE {
      unrolled<2>([&](int row) MX_INLINE {
        piece.sums[row] += sums;
        piece.residual[row] += residual;
        piece.target[row] += target;
      });
    };
    move(column, column * sizes.residual, column * sizes.target);
    for (int64_t left = (block.rows + 1) / 2; left > 0; --left) {
      store_piece<kind>(piece, factors, plan);
      move(block.stride, sizes.residual_row, sizes.target_row);
      for (int64_t& row : piece.rows) ++row;
    }
  }
}

[[gnu::noinline]] inline void store_narrow_rows(const SumBlock& block, const StorePlan& plan) {
  const StoreSizes sizes(plan);
  const PieceFactors factors(plan, block.first_column);
  uint8_t residual[2][4 * piece_columns]{};
  uint8_t target[2][4 * piece_columns];
  for (int64_t first = 0; first < block.rows; first += 2) {
    const Piece rows = piece_at(block, plan, first, smaller(first + 1, block.rows - 1), 0);
    for (int row = 0; row < 2 && sizes.residual > 0; ++row)
      __builtin_memcpy(residual[row], rows.residual[row], block.columns * sizes.residual);
    store_piece<StoreKind::any>({{rows.sums[0], rows.sums[1]},
                                 {residual[0], residual[1]},
                                 {target[0], target[1]},
                                 {rows.rows[0], rows.rows[1]}},
                                factors, plan);
    for (int row = 0; row < 2; ++row)
      __builtin_memcpy(rows.target[row], target[row], block.columns * sizes.target);
  }
}

inline void store_sums(const SumBlock& block, const StorePlan& plan) {
  if (block.columns < piece_columns) return store_narrow_rows(block, plan);
  const StoreSizes sizes(plan);
  auto* store_part = store_rows<StoreKind::any>;
  if (sizes.target == 1 && plan.activation.kind == Activation::Kind::none &&
      plan.row_multipliers == nullptr) {
    if (plan.has_byte_residual) store_part = store_rows<StoreKind::bytes_with_residual>;
    if (plan.residual == nullptr)
      store_part = plan.rounds ? store_rows<StoreKind::bytes_rounded_twice> : store_rows<StoreKind::bytes>;
  }
  // Rows that lie a power of two apart share a few places in the cache.
  const int64_t most_rows = sizes.target_row % 512 == 0 ? 12 : block.rows;
  for (int64_t row = 0; row < block.rows; row += most_rows) {
    store_part({block.sums + (row * block.stride), block.stride, block.first_row + row,
                smaller(most_rows, block.rows - row), block.first_column, block.columns},
               plan);
  }
}

}  // namespace
}  // namespace mx

#pragma once

#include "block.h"

namespace mx {
namespace {

/// Exchanges the odd runs of `run` lanes in `a` with the even ones in `b`.
template <int run, int... lane>
MX_INLINE inline void exchange_runs(Vector& a, Vector& b, std::integer_sequence<int, lane...> /*lanes*/) {
  const Vector evens = __builtin_shufflevector(a, b, ((lane & run) == 0 ? lane : lanes + lane - run)...);
  b = __builtin_shufflevector(a, b, ((lane & run) == 0 ? lane + run : lanes + lane)...);
  a = evens;
}

template <int run = lanes / 2>
MX_INLINE inline void transpose_square(Block<lanes, 1>& square) {
  unrolled<lanes>([&](auto row) MX_INLINE {
    if constexpr ((row & run) == 0)
      exchange_runs<run>(square.values[row][0], square.values[row + run][0],
                         std::make_integer_sequence<int, lanes>());
  });
  if constexpr (run > 1) transpose_square<run / 2>(square);
}

[[gnu::noinline]] inline void transpose_edge(const float* from, int64_t stride, int64_t first_row,
                                             int64_t rows, int64_t first_column, int64_t columns,
                                             const Destination& to) {
  Block<lanes, 1> square;
  const FirstLanes source(columns);
  unrolled<lanes>([&](int row) MX_INLINE {
    square.values[row][0] = row < rows ? source.load(from + (row * stride)) : Vector{};
  });
  transpose_square(square);
  const Destination own = to;
  unrolled<lanes>([&](int column) MX_INLINE {
    Block<1, 1> line{{{square.values[column][0]}}};
    if (column < columns)
      line.store(
          own, first_row, [&](int /*row*/) MX_INLINE { return first_column + column; }, FirstLanes(rows));
  });
}

MX_INLINE inline void fetch_square(const float* corner, int64_t stride) {
  unrolled<lanes>([&](int /*line*/) MX_INLINE {
    __builtin_prefetch(corner);
    corner = opaque(corner + stride);
  });
}

inline void transpose(const float* from, int64_t stride, int64_t rows, int64_t columns,
                      const Destination& to) {
  // A few squares' worth of rows at a time: both sides then stay within few enough streams to prefetch.
  constexpr int64_t band = 64;
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t column = 0; column < columns; column += lanes) {
      for (int64_t row = first; row < smaller(rows, first + band); row += lanes) {
        const float* const corner = from + (row * stride) + column;
        if (row + lanes > rows || column + lanes > columns) {
          transpose_edge(corner, stride, row, smaller(lanes, rows - row), column,
                         smaller(lanes, columns - column), to);
          continue;
        }
        // The source of the next band, and the target two squares on, unless that is a narrow panel.
        if (column % line_floats == 0 && row + band < rows) fetch_square(corner + (band * stride), stride);
        if (row % line_floats == 0 && to.stride > band) {
          const int64_t later = column + (2 * lanes);
          fetch_square(to.data + (later * to.stride) + row, to.stride);
          if (to.residual != nullptr)
            fetch_square(to.residual + (later * to.residual_stride) + row, to.residual_stride);
        }
        Block<lanes, 1> square;
        const float* next = corner;
        unrolled<lanes>([&](int line) MX_INLINE {
          square.values[line][0] = AllLanes::load(next);
          next = opaque(next + stride);
        });
        transpose_square(square);
        square.store(to, row, [&](int line) MX_INLINE { return column + line; }, AllLanes());
      }
    }
  }
}

/// The last panel's rows are a multiple of `unit` long.
template <int64_t panel, int64_t unit>
void pack_rows(const SourceRows& rows, int64_t columns, float* packed) {
  const auto start_of = [rows](int64_t row) MX_INLINE {
    return rows.data + ((rows.table == nullptr ? row : rows.table[row].*rows.number) * rows.stride);
  };
  const int64_t count = rows.count;
  const int64_t in_panels = columns / panel * panel;
  const int64_t rest_width = (columns - in_panels + unit - 1) & -unit;
  // The hardware does not foresee short pieces of rows.
  const int64_t rows_ahead = 1 + (32 * line_floats / columns);
  for (int64_t row = 0; row < count; ++row) {
    const float* const source = start_of(row);
    const float* const later = start_of(smaller(row + rows_ahead, count - 1));
    for (int64_t column = 0; column < columns; column += line_floats) __builtin_prefetch(later + column);
    for (int64_t column = 0; column < in_panels; column += panel) {
      float* const target = packed + (column * count) + (row * panel);
      unrolled<panel / lanes>([&](int vector) MX_INLINE {
        AllLanes::store(target + (vector * lanes), AllLanes::load(source + column + (vector * lanes)));
      });
    }
    float* const rest = packed + (in_panels * count) + (row * rest_width);
    for_each_vector(columns - in_panels, [&](int64_t first, const auto& access) MX_INLINE {
      AllLanes::store(rest + first, access.load(source + in_panels + first));
    });
  }
}

}  // namespace
}  // namespace mx

#pragma once

#include <array>

#include "mx/kernels/convert.h"

/// \file
/// Reading a large array in another dtype, without a copy of it.

namespace mx {

inline constexpr int64_t tile_capacity = 2048;

template <class T>
using PerTile = std::array<T, tile_capacity>;

/// `count` neighbouring elements of `array`, as a vector.
inline View part_of(const View& array, int64_t first, int64_t count) {
  return {array.as<char>() + (first * size_of(array.dtype)), {count}, array.dtype};
}

/// Elements as `T`: borrowed if they already are, otherwise converted into `room`, which must hold them.
template <class T>
const T* read_tile(const View& array, int64_t first, int64_t count, PerTile<T>& room) {
  if (array.dtype == dtype_of<T>) return array.as<T>() + first;
  convert_elements(array.as<char>() + (first * size_of(array.dtype)), array.dtype, room.data(), dtype_of<T>,
                   count);
  return room.data();
}

/// Calls `visit(index, element as T)` for each element in turn.
template <class T, class Visitor>
void for_each_as(const View& array, const Visitor& visit) {
  const int64_t elements = array.elements();
  PerTile<T> room;
  for (int64_t first = 0; first < elements; first += tile_capacity) {
    const int64_t count = std::min(tile_capacity, elements - first);
    const T* tile = read_tile(array, first, count, room);
    for (int64_t index = 0; index < count; ++index) visit(first + index, tile[index]);
  }
}

/// Cuts an array that is not empty into tiles, for work along some of its axes. A line is the
/// elements that differ on those axes alone. The tiles of one group hold the same lines, step by step.
class Tiling {
 public:
  /// A small matrix, whose lines are its rows or its columns.
  struct Tile {
    int64_t first = 0;  ///< Its first element, in the array.
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t row_stride = 0;  ///< In the array.
    bool lines_are_rows = false;
    int64_t first_line = 0;      ///< Among all lines of the array.
    int64_t first_position = 0;  ///< Along the last of the axes.

    int64_t elements() const { return rows * columns; }
    int64_t lines() const { return lines_are_rows ? rows : columns; }

    /// Calls `visit(index in the tile, line in the tile, position)` for each element in turn.
    template <class Visitor>
    void each(const Visitor& visit) const {
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t start = row * columns;
        if (lines_are_rows) {
          for (int64_t column = 0; column < columns; ++column)
            visit(start + column, row, first_position + column);
        } else {
          for (int64_t column = 0; column < columns; ++column)
            visit(start + column, column, first_position + row);
        }
      }
    }
  };

  /// The axes to work along are those on which `kept`, of the same rank, has size one. No tile has more rows
  /// or columns than `tile_capacity`, whatever its `most_elements`. Up to that many, tiles are contiguous.
  Tiling(Shape shape, Shape kept, int64_t most_elements = tile_capacity);
  explicit Tiling(AxisSplit split)
      : Tiling({split.outer, split.size, split.inner}, {split.outer, 1, split.inner}) {}

  int64_t groups() const { return groups_; }
  int64_t steps() const { return steps_; }
  Tile at(int64_t group, int64_t step) const;

 private:
  struct Axis {
    int64_t size;
    int64_t tile_size;
    int64_t tiles;
    int64_t stride;
    int64_t line_stride;  ///< Zero on the axes to work along.
  };

  SmallVector<Axis> axes_;  ///< The last one first; at least two.
  int64_t groups_ = 1;
  int64_t steps_ = 1;
};

}  // namespace mx

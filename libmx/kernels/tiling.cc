#include "mx/kernels/tiling.h"

namespace mx {
namespace {

// Joins neighbouring axes that are both reduced or both kept.
void merge_alike_axes(Shape& input, Shape& output) {
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    if (input[axis] == 1) {
      input.erase_at(axis);
      output.erase_at(axis);
    } else if (axis + 1 < input.rank() && (output[axis] == 1) == (output[axis + 1] == 1)) {
      input = input.with(axis, input[axis] * input[axis + 1]).without(axis + 1);
      output = output.with(axis, output[axis] * output[axis + 1]).without(axis + 1);
    }
  }
}

}  // namespace

Tiling::Tiling(Shape shape, Shape kept, int64_t most_elements) {
  merge_alike_axes(shape, kept);
  // From here on, kept axes and the others take turns.
  bool is_kept = !kept.empty() && kept.back() > 1;
  while (shape.rank() < 2) shape.insert_at(0, 1);
  int64_t stride = 1;
  int64_t lines = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis, is_kept = !is_kept) {
    const int64_t size = shape[axis];
    // Parts of long rows are stacked only where that adds to the same lines.
    const bool may_grow = axes_.size() < 2 && (stride <= tile_capacity || !is_kept);
    const int64_t room = most_elements / std::min(stride, tile_capacity);
    const int64_t tile_size = may_grow ? std::min({room, tile_capacity, size}) : 1;
    axes_.push_back({size, tile_size, ceil_div(size, tile_size), stride, is_kept ? lines : 0});
    (is_kept ? groups_ : steps_) *= axes_.back().tiles;
    stride *= size;
    if (is_kept) lines *= size;
  }
}

Tiling::Tile Tiling::at(int64_t group, int64_t step) const {
  Tile tile{.row_stride = axes_[1].stride, .lines_are_rows = axes_[0].line_stride == 0};
  for (size_t index = 0; index < axes_.size(); ++index) {
    const Axis& axis = axes_[index];
    int64_t& rest = axis.line_stride == 0 ? step : group;
    const int64_t begin = rest % axis.tiles * axis.tile_size;
    rest /= axis.tiles;
    tile.first += begin * axis.stride;
    tile.first_line += begin * axis.line_stride;
    if (index >= 2) continue;
    (index == 0 ? tile.columns : tile.rows) = std::min(axis.tile_size, axis.size - begin);
    if (axis.line_stride == 0) tile.first_position = begin;
  }
  return tile;
}

}  // namespace mx

#pragma once

#include "mx/autograd/indexing.h"
#include "mx/operator/gather.h"
#include "mx/operator/window.h"

namespace mx::autograd {

/// The elements that a key selects from an array of some shape.
class Selection {
 public:
  Selection(const Shape& array, std::span<const IndexItem> key);

  /// The shape of the result, by NumPy's rules.
  const Shape& shape() const { return shape_; }
  bool has_arrays() const { return !arrays_.empty(); }

  /// Without arrays: the window that is selected.
  const Window& window() const { return window_; }
  /// Without arrays: the offset of the first element, if all are adjacent and in order.
  std::optional<int64_t> adjacent_from() const;
  /// Without arrays: a shape that broadcasts to `shape()`, as one that broadcasts to the window.
  Shape on_window_axes(const Shape& values) const;

  /// With arrays: the gather that selects the elements, and its indices.
  std::pair<Gather, NDArray> gather() const;

 private:
  /// Distances, in elements, from the start of the array.
  struct Offsets {
    Shape shape;
    std::vector<int64_t> values;
  };

  static constexpr int64_t no_axis = -1;

  void add(const IndexItem& item, int ellipsis_axes);
  void keep_axis(const Range& range);
  void add_indices(const NDArray& indices);
  void refuse_possible_mask(const NDArray& indices, std::span<const IndexItem> key) const;
  void add_mask(const NDArray& mask);
  int64_t checked_index(int64_t index) const;
  void broadcast_arrays();
  std::vector<int64_t> point_offsets() const;
  bool keeps_whole(int64_t axis) const;

  Shape array_;
  Dims strides_;
  Window window_;
  int next_axis_ = 0;
  bool follows_ellipsis_ = false;
  Shape shape_;
  Dims sources_;  // For each axis of the result that no array makes, its axis in the array or `no_axis`.
  std::vector<Offsets> arrays_;
  Shape points_;          // What the arrays broadcast to.
  int points_place_ = 0;  // How many of `sources_` come before those axes.
};

}  // namespace mx::autograd

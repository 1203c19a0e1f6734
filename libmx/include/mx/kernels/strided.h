#pragma once

#include "mx/common/tensor.h"

namespace mx {

/// A window on an array with any step along each axis. Transposing, slicing, flipping, tiling and
/// broadcasting are all a `copy_strided` between two of these.
struct Strided {
  Strided(const View& view)
      : data(view.as<char>()), shape(view.shape), strides(view.shape.strides()), dtype(view.dtype) {}

  /// Keeps `count` entries of `axis`, from `begin` on in steps of `step`.
  Strided sliced(int axis, int64_t begin, int64_t count, int64_t step = 1) const;
  /// Axis `i` of the result is axis `order[i]` of this.
  Strided permuted(const Dims& order) const;
  /// Repeats axes of size one, and adds leading axes, to reach `target`.
  Strided broadcast_to(const Shape& target) const;

  char* data;
  Shape shape;
  Dims strides;  ///< In elements; zero repeats, negative runs backwards.
  DType dtype;
};

/// Copies between windows of one shape and dtype that do not overlap. Threaded.
void copy_strided(const Strided& source, const Strided& target);

}  // namespace mx

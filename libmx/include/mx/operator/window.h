#pragma once

#include "mx/common/range.h"
#include "mx/graph/value.h"
#include "mx/kernels/strided.h"

namespace mx {

/// A Range on every axis of an array of shape `whole`. Its three operators are each other's gradients.
struct Window {
  Window() = default;
  /// All of an array of this shape.
  explicit Window(const Shape& shape)
      : whole(shape), begin(shape.size(), 0), count(shape), step(shape.size(), 1) {}

  /// Keeps only `range` of `axis`.
  Window& narrow(int axis, const Range& range);
  bool is_whole() const;

  /// The settings of "_internal_slice", "_internal_unslice" and "_internal_assign".
  Attributes attributes() const;
  Strided of(const View& array) const;

  Value take(const Value& array) const;
  /// Zeros, with `values` in the window.
  Value embed(const Value& values) const;
  /// `array`, with `values` broadcast over the window.
  Value assign(const Value& array, const Value& values) const;

  Dims whole;
  Dims begin;
  Dims count;
  Dims step;
};

}  // namespace mx

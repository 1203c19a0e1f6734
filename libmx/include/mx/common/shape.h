#pragma once

#include <cstdint>
#include <string>

#include "mx/common/small_vector.h"

namespace mx {

/// A short list of integers: sizes, axes or strides.
using Dims = SmallVector<int64_t, 6>;

/// A size that inference has not found yet. Zero is a real size.
inline constexpr int64_t unknown_size = -1;

/// The most axes that an array may have.
inline constexpr int max_rank = 32;

/// The sizes of an array's axes. During inference the rank, or single sizes, may be unknown.
class Shape : public Dims {
 public:
  using Dims::Dims;
  Shape() = default;
  Shape(const Dims& dims) : Dims(dims) {}

  /// A shape of which not even the rank is known.
  static Shape unknown();
  /// A shape with `rank` axes of unknown size.
  static Shape of_rank(int rank) { return Dims(rank, unknown_size); }

  bool has_rank() const { return has_rank_; }
  int rank() const { return static_cast<int>(size()); }
  bool is_known() const;

  /// The product of the sizes of axes [first, last); `unknown_size` if one is unknown.
  /// Fails where the product overflows.
  int64_t product(int first, int last) const;
  int64_t elements() const { return product(0, rank()); }

  /// `axis` counted from the front; negative values count from the back. Fails if out of range.
  int axis(int64_t axis) const;

  /// The axes [first, last).
  Shape part(int first, int last) const { return {begin() + first, begin() + last}; }
  Shape with(int axis, int64_t size) const;
  Shape without(int axis) const;
  Shape with_inserted(int axis, int64_t size) const;
  /// The shape whose axis `i` is this one's axis `order[i]`.
  Shape permuted(const Dims& order) const;

  /// Row-major strides, in elements.
  Dims strides() const;

  /// Adds what `other` knows. Returns false, and changes nothing, if the two disagree.
  bool merge(const Shape& other);

  friend bool operator==(const Shape& a, const Shape& b) {
    return a.has_rank_ == b.has_rank_ && static_cast<const Dims&>(a) == static_cast<const Dims&>(b);
  }

 private:
  bool has_rank_ = true;
};

/// The axes of `a`, then those of `b`.
Shape join(const Shape& a, const Shape& b);

/// An array seen as three axes around one of its own.
struct AxisSplit {
  AxisSplit(const Shape& shape, int axis)
      : outer(shape.product(0, axis)), size(shape[axis]), inner(shape.product(axis + 1, shape.rank())) {}

  int64_t outer;
  int64_t size;
  int64_t inner;
};

/// `axis` in [0, rank); negative values count from the back. Fails if out of range.
int normalize_axis(int64_t axis, int rank);

/// The shape that `a` and `b` broadcast to, by NumPy's rules. Fails if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Whether an array of one shape can stand for one of the other, as (4,) for (4, 1).
bool differ_only_in_unit_axes(const Shape& a, const Shape& b);

/// 0, 1, ... rank - 1, without `left_out`.
Dims other_axes(int rank, const Dims& left_out = {});

/// The order that undoes the permutation `order`.
Dims inverse_order(const Dims& order);

/// (0, 2, 3, ..., 1), which moves the channels of a feature map to the last axis, and its inverse.
Dims channels_last_order(int rank);
inline Dims channels_first_order(int rank) { return inverse_order(channels_last_order(rank)); }

/// `a * b`; fails where the product overflows.
int64_t checked_product(int64_t a, int64_t b);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

void append_text(std::string& out, const Dims& dims);
void append_text(std::string& out, const Shape& shape);

}  // namespace mx

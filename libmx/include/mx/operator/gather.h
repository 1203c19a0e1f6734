#pragma once

#include "mx/graph/value.h"

namespace mx {

/// What becomes of an index that is not in [0, size).
enum class IndexMode : uint8_t { clip, wrap, raise };

/// A choice of entries along one axis, by indices of any dtype. Arrays of any shape are read as if
/// they had the three axes below. Taking and adding are each other's gradients.
struct Gather {
  /// `count` indices, each of which chooses a whole slice of `shape`.
  static Gather slices(const Shape& shape, int axis, int64_t count, IndexMode mode = IndexMode::raise);
  /// `count` indices for each position on the other axes, laid out like the elements that they choose.
  static Gather elements(const Shape& shape, int axis, int64_t count, IndexMode mode = IndexMode::raise);

  /// (outer, count, inner)
  Shape chosen() const { return whole.with(1, layout[1]); }
  /// The settings of "_internal_gather" and "_internal_put".
  Attributes attributes() const;

  void take(const View& array, const View& indices, const View& values) const;
  /// `result` is `array`, which it may be, with the chosen entries replaced. Of equal indices the last
  /// counts.
  void put(const View& array, const View& values, const View& indices, const View& result) const;

  /// The chosen entries of `array`, under `shape`.
  Value take(const Value& array, const Value& indices, const Shape& shape) const;
  /// Zeros of `shape`, with `values` added to the chosen entries.
  Value add(const Value& values, const Value& indices, const Shape& shape) const;
  Value put(const Value& array, const Value& values, const Value& indices) const;
  /// The gradients of `put` for the array and for values of `shape`.
  std::pair<Value, Value> put_gradients(const Value& dy, const Value& indices, const Shape& shape) const;

  Shape whole;   ///< (outer, size, inner)
  Shape layout;  ///< Of the indices: (1, count, 1) or (outer, count, inner).
  IndexMode mode = IndexMode::raise;
};

/// 0, 1, ... count - 1 as int64.
Value iota(Graph& graph, int64_t count);

}  // namespace mx

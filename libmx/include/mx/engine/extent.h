#pragma once

#include <cstdint>

#include "mx/common/small_vector.h"

namespace mx::engine {

/// The bytes [begin, end) of a variable; by default, all of them.
struct Extent {
  size_t begin = 0;
  size_t end = SIZE_MAX;

  bool is_empty() const { return begin >= end; }
  bool overlaps(Extent other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
  /// Without `part` if that covers one of its ends.
  Extent trimmed(Extent part) const;
};

inline constexpr Extent no_bytes{0, 0};

/// Some bytes of a variable. Ending a task must not fail, so without memory the set stays too large instead.
class ByteSet {
 public:
  bool is_empty() const { return extents_.empty(); }
  void add(Extent extent) noexcept;
  void remove(Extent extent) noexcept;

 private:
  SmallVector<Extent, 1> extents_;
};

}  // namespace mx::engine

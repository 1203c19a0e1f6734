#pragma once

#include <algorithm>
#include <unordered_map>

#include "mx/ndarray/ndarray.h"

namespace mx {

/// Tells whether an array shares memory with any of many, without going over all of them.
class ArraySet {
 public:
  /// None arrays are left out.
  void add(const NDArray& array) {
    if (!array.is_none()) by_storage_.emplace(array.variable(), array);
  }

  bool overlaps(const NDArray& array) const {
    if (by_storage_.empty()) return false;
    const auto [first, last] = by_storage_.equal_range(array.variable());
    return std::any_of(first, last, [&](const auto& entry) { return entry.second.overlaps(array); });
  }

 private:
  std::unordered_multimap<const engine::Variable*, NDArray> by_storage_;
};

}  // namespace mx

#pragma once

#include "mx/ndarray/ndarray.h"

namespace mx {

/// Tells later whether an array still has the values that it has now.
class Stamp {
 public:
  Stamp() = default;
  /// Goes by the version of the storage. An exposed array is waited for and hashed instead, since outsiders
  /// write without changing that. So is a part of its storage if it `ignores_other_parts`.
  explicit Stamp(const NDArray& array, bool ignores_other_parts = false);

  bool matches(const NDArray& array) const;

 private:
  std::pair<uint64_t, size_t> location_;
  uint64_t version_ = 0;
  std::optional<size_t> hash_;
};

/// Waits for both dense arrays, and compares their types and bytes.
bool are_identical(const NDArray& a, const NDArray& b);

}  // namespace mx

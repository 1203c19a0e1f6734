#pragma once

#include "mx/ndarray/ndarray.h"

namespace mx {

/// Tells later whether an array still has the values that it has now.
class Stamp {
 public:
  Stamp() = default;
  /// Waits for an exposed array and reads it, since outsiders write without changing its version.
  explicit Stamp(const NDArray& array);

  bool matches(const NDArray& array) const;

 private:
  std::pair<uint64_t, size_t> location_;
  uint64_t version_ = 0;
  std::optional<size_t> hash_;
};

/// Waits for both dense arrays, and compares their types and bytes.
bool are_identical(const NDArray& a, const NDArray& b);

}  // namespace mx

#pragma once

#include <cstdint>
#include <optional>

namespace mx {

/// The entries begin, begin + step, ... of one axis.
struct Range {
  int64_t begin = 0;
  int64_t count = 0;
  int64_t step = 1;

  /// What Python's `[begin:end:step]` selects from `size` entries. Fails on a step of zero.
  static Range of_slice(std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step, int64_t size);
};

}  // namespace mx

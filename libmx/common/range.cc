#include "mx/common/range.h"

#include <algorithm>

#include "mx/common/error.h"

namespace mx {

Range Range::of_slice(std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step, int64_t size) {
  require(step != 0, "the step of a slice cannot be zero");
  const bool ascends = step > 0;
  const int64_t lowest = ascends ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto place = [&](int64_t bound) {
    return std::clamp(bound < 0 ? bound + size : bound, lowest, highest);
  };
  int64_t first = ascends ? lowest : highest;
  int64_t stop = ascends ? highest : lowest;
  if (begin) first = place(*begin);
  if (end) stop = place(*end);
  if (ascends ? first >= stop : first <= stop) return {};
  const int64_t count = ((stop - first - (ascends ? 1 : -1)) / step) + 1;
  return {first, count, count == 1 ? 1 : step};
}

}  // namespace mx

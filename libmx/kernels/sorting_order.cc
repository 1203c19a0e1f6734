#include "mx/kernels/sorting_order.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace mx {

// A radix sort, since this is most of the work in a gradient with narrow rows.
std::vector<int64_t> sorting_order(std::span<const int64_t> keys) {
  constexpr int digit_bits = 11;
  constexpr int64_t digits = 1 << digit_bits;
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::is_sorted(keys)) return order;
  std::vector<int64_t> next(keys.size());
  const int64_t largest = std::ranges::max(keys);
  for (int shift = 0; shift < 63 && (largest >> shift) != 0; shift += digit_bits) {
    const auto digit_of = [shift](int64_t key) { return (key >> shift) & (digits - 1); };
    std::array<int64_t, digits> starts{};
    for (const int64_t key : keys) ++starts[digit_of(key)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (const int64_t slot : order) next[starts[digit_of(keys[slot])]++] = slot;
    order.swap(next);
  }
  return order;
}

}  // namespace mx

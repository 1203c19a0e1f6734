#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace mx {

/// The most terms that are added up in float. Past this, rounding errors would reach the sixth digit.
inline constexpr int64_t most_float_terms = 64;

/// Sets the `width` elements of `sum` to a weighted sum of at most `count` rows, which `list(add)` names by
/// calling `add(row, weight)`. Long sums are made in double, a band of columns at a time.
template <class T, class List>
void add_rows(T* sum, int64_t width, int64_t count, const List& list) {
  const auto add_band = [&]<class Total>(Total* totals, int64_t first, int64_t columns) {
    std::fill_n(totals, columns, Total{0});
    // Two rows at a time halve the reads and writes of the totals.
    const T* waiting = nullptr;
    Total waiting_weight = 0;
    list([&](const T* row, auto weight) {
      if (waiting == nullptr) {
        waiting = row + first;
        waiting_weight = static_cast<Total>(weight);
        return;
      }
      const T* a = std::exchange(waiting, nullptr);
      const T* b = row + first;
      const Total of_a = waiting_weight;
      const auto of_b = static_cast<Total>(weight);
#pragma omp simd
      for (int64_t column = 0; column < columns; ++column)
        totals[column] += (of_a * a[column]) + (of_b * b[column]);
    });
    if (waiting == nullptr) return;
#pragma omp simd
    for (int64_t column = 0; column < columns; ++column) totals[column] += waiting_weight * waiting[column];
  };
  if (sizeof(T) == sizeof(double) || count <= most_float_terms) return add_band(sum, 0, width);
  std::array<double, 512> totals;
  for (int64_t first = 0; first < width; first += std::ssize(totals)) {
    const int64_t columns = std::min(std::ssize(totals), width - first);
    add_band(totals.data(), first, columns);
    std::copy_n(totals.begin(), columns, sum + first);
  }
}

}  // namespace mx

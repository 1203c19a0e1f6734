#pragma once

#include <array>

#include "mx/common/parallel.h"
#include "mx/common/shape.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/vectorize.h"

/// \file
/// Kernels that work on each line along one axis are written once, against `Row` and `Band`, and vectorise
/// whichever axis that is. Their callbacks get, for each element, its index in the array, its position along
/// its line, and the number of that line among those at hand. Folds combine short pieces as floats, and the
/// pieces as doubles.

namespace mx {

/// One line whose elements are neighbours in memory.
struct Row {
  template <class T>
  using PerLine = std::array<T, 1>;
  static constexpr int64_t count = 1;

  int64_t first_line;
  int64_t size;

  template <class Visit>
  void each(Visit visit) const {
    const int64_t start = first_line * size;
    const int64_t end = size;
#pragma omp simd
    for (int64_t position = 0; position < end; ++position) visit(start + position, position, 0);
  }

  template <class T, class Term, class Combine>
  PerLine<T> fold(T neutral, Term term, Combine combine) const {
    constexpr int64_t lanes = 16;
    constexpr int64_t piece = most_float_terms * lanes;
    const int64_t start = first_line * size;
    double total = neutral;
    int64_t done = 0;
    while (done + lanes <= size) {
      std::array<T, lanes> partial;
      partial.fill(neutral);
      for (const int64_t end = std::min(size, done + piece); done + lanes <= end; done += lanes) {
#pragma omp simd
        for (int64_t lane = 0; lane < lanes; ++lane)
          partial[lane] = combine(partial[lane], term(start + done + lane, done + lane, 0));
      }
#pragma GCC unroll 4
      for (int64_t width = lanes / 2; width > 0; width /= 2) {
#pragma omp simd
        for (int64_t lane = 0; lane < width; ++lane)
          partial[lane] = combine(partial[lane], partial[lane + width]);
      }
      total = combine(total, double{partial[0]});
    }
    auto result = static_cast<T>(total);
    for (; done < size; ++done) result = combine(result, term(start + done, done, 0));
    return {result};
  }
};

/// Neighbouring lines whose elements lie `stride` apart.
struct Band {
  static constexpr int64_t most = 128;
  template <class T>
  struct alignas(64) PerLine : std::array<T, most> {};

  int64_t first_line;
  int64_t size;
  int64_t count;
  int64_t start;
  int64_t stride;

  template <class Visit>
  void each(Visit visit) const {
    each_between(0, size, visit);
  }

  template <class Visit>
  void each_between(int64_t first_position, int64_t end_position, Visit visit) const {
    const int64_t end = count;
    for (int64_t position = first_position; position < end_position; ++position) {
      const int64_t first = start + (position * stride);
#pragma omp simd
      for (int64_t line = 0; line < end; ++line) visit(first + line, position, line);
    }
  }

  template <class T, class Term, class Combine>
  PerLine<T> fold(T neutral, Term term, Combine combine) const {
    constexpr int64_t piece = most_float_terms;
    PerLine<T> partial;
    PerLine<double> totals;
    const int64_t lines = count;
    for (int64_t done = 0; done < std::max<int64_t>(size, 1); done += piece) {
      partial.fill(neutral);
      each_between(done, std::min(size, done + piece), [&](int64_t at, int64_t position, int64_t line) {
        partial[line] = combine(partial[line], term(at, position, line));
      });
      if (size <= piece) return partial;
      if (done == 0) totals.fill(neutral);
#pragma omp simd
      for (int64_t line = 0; line < lines; ++line)
        totals[line] = combine(totals[line], double{partial[line]});
    }
#pragma omp simd
    for (int64_t line = 0; line < lines; ++line) partial[line] = static_cast<T>(totals[line]);
    return partial;
  }
};

/// The sum of `term` over each of the lines.
template <class T, class Lines, class Term>
auto sum_lines(const Lines& lines, Term term) {
  return lines.fold(T{0}, term, [](auto a, auto b) { return a + b; });
}

/// Calls `kernel(lines)` with Rows or Bands that cover the array. Threaded. Capture by value.
template <class T, class Kernel>
void for_lines(AxisSplit split, Kernel kernel) {
  constexpr int64_t passes = 4;
  if (split.inner == 1) {
    return parallel_for(split.outer, passes * split.size, [&](int64_t begin, int64_t end) {
      vectorized_for<T>([=] {
        for (int64_t row = begin; row < end; ++row) kernel(Row{row, split.size});
      });
    });
  }
  const int64_t bands = ceil_div(split.inner, Band::most);
  const int64_t cost = passes * split.size * std::min(Band::most, split.inner);
  parallel_for(split.outer * bands, cost, [&](int64_t begin, int64_t end) {
    vectorized_for<T>([=] {
      for (int64_t band = begin; band < end; ++band) {
        const int64_t before = band / bands * split.inner;
        const int64_t column = band % bands * Band::most;
        kernel(Band{before + column, split.size, std::min(Band::most, split.inner - column),
                    (before * split.size) + column, split.inner});
      }
    });
  });
}

}  // namespace mx

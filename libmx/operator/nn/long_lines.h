#pragma once

#include <vector>

#include "lines.h"

namespace mx {

/// A `Row` or a `Band` whose lines are so long that threads share them, piece by piece.
template <class Lines, class T>
class SharedLines {
 public:
  explicit SharedLines(const Lines& lines)
      : count(lines.count), lines_(lines), piece_(ceil_div(1 << 14, count)) {}

  template <class Visit>
  void each(Visit visit) const {
    for_pieces(visit, [](int64_t /*index*/, const Lines& piece, auto shifted) { piece.each(shifted); });
  }

  template <class Term, class Combine>
  auto fold(T neutral, Term term, Combine combine) const {
    std::vector<typename Lines::template PerLine<T>> parts(ceil_div(lines_.size, piece_));
    for_pieces(term, [=, parts = parts.data()](int64_t index, const Lines& piece, auto shifted) {
      parts[index] = piece.fold(neutral, shifted, combine);
    });
    for (int64_t line = 0; line < count; ++line) {
      double total = neutral;
      for (const auto& part : parts) total = combine(total, double{part[line]});
      parts[0][line] = static_cast<T>(total);
    }
    return parts[0];
  }

  int64_t count;

 private:
  /// Calls `body(index, piece, callback)`, where the callback hands the places in the whole on to `visit`.
  template <class Visit, class Body>
  void for_pieces(Visit visit, Body body) const {
    parallel_each(ceil_div(lines_.size, piece_), 4 * piece_ * count, [&](int64_t index) {
      const int64_t first = index * piece_;
      Lines piece = lines_;
      piece.first_line = 0;
      piece.size = std::min(piece_, lines_.size - first);
      int64_t offset = (lines_.first_line * lines_.size) + first;
      if constexpr (std::is_same_v<Lines, Band>) offset = first * lines_.stride;
      vectorized_for<T>([=] {
        body(index, piece, [=](int64_t at, int64_t position, int64_t line) {
          return visit(offset + at, first + position, line);
        });
      });
    });
  }

  Lines lines_;
  int64_t piece_;
};

/// Like `for_lines`, but also splits within lines where they are too few for the threads.
template <class T, class Kernel>
void for_long_lines(AxisSplit split, Kernel kernel) {
  const int64_t width = std::min(Band::most, split.inner);
  const int threads = threads_for(static_cast<double>(split.size) * static_cast<double>(width) / 4);
  if (split.outer * ceil_div(split.inner, Band::most) >= threads) return for_lines<T>(split, kernel);
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    const int64_t before = outer * split.inner;
    if (split.inner == 1) kernel(SharedLines<Row, T>({outer, split.size}));
    for (int64_t column = 0; column < split.inner && split.inner > 1; column += width) {
      kernel(SharedLines<Band, T>({before + column, split.size, std::min(width, split.inner - column),
                                   (before * split.size) + column, split.inner}));
    }
  }
}

}  // namespace mx

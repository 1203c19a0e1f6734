#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "mx/operator/declare.h"

namespace mx {

/// How four numbers describe a box: (left, top, right, bottom), or (x, y, width, height).
enum class BoxFormat : uint8_t { corner, center };

inline void format_field(Fields& f, const char* name, BoxFormat& format, const char* doc) {
  f.choice(name, format, {"corner", "center"}, doc);
}

template <class T>
struct Box {
  static Box around(T x, T y, T width, T height) {
    return {x - (width / 2), y - (height / 2), x + (width / 2), y + (height / 2)};
  }

  static Box read(const T* values, BoxFormat format = BoxFormat::corner) {
    if (format == BoxFormat::center) return around(values[0], values[1], values[2], values[3]);
    return {values[0], values[1], values[2], values[3]};
  }

  void write(T* values) const { std::ranges::copy(std::array{left, top, right, bottom}, values); }

  T width() const { return right - left; }
  T height() const { return bottom - top; }
  T x() const { return (left + right) / 2; }
  T y() const { return (top + bottom) / 2; }
  T area() const { return std::max<T>(width(), 0) * std::max<T>(height(), 0); }

  Box shifted(T dx, T dy) const { return {left + dx, top + dy, right + dx, bottom + dy}; }
  Box grown(T margin) const { return {left - margin, top - margin, right + margin, bottom + margin}; }

  /// Cut to lie between the origin and (`x_limit`, `y_limit`).
  Box clipped(T x_limit, T y_limit) const {
    const auto clip = [](T value, T limit) { return std::max<T>(std::min(value, limit), 0); };
    return {clip(left, x_limit), clip(top, y_limit), clip(right, x_limit), clip(bottom, y_limit)};
  }

  /// Intersection over union; zero if the two do not meet.
  T overlap(const Box& other) const {
    const T shared = Box{std::max(left, other.left), std::max(top, other.top), std::min(right, other.right),
                         std::min(bottom, other.bottom)}
                         .area();
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }

  T left;
  T top;
  T right;
  T bottom;
};

/// A position in some list, with the score that it is ranked by.
struct Ranked {
  double score;
  int64_t index;
};

/// Keeps the best `limit` entries, or all if it is negative, best first. Ties keep their order and
/// NaN comes last.
void keep_best(std::vector<Ranked>& entries, int64_t limit = -1);

/// Greedy non-maximum suppression: offer it boxes, best first.
template <class T>
class Suppressor {
 public:
  explicit Suppressor(T most_overlap) : most_overlap_(most_overlap) {}

  /// Keeps `box` unless it overlaps too much with a kept one of the same group.
  bool keeps(const Box<T>& box, T group = 0) {
    const auto hides = [&](const Kept& kept) {
      return kept.group == group && kept.box.overlap(box) > most_overlap_;
    };
    if (std::ranges::any_of(kept_, hides)) return false;
    kept_.push_back({box, group});
    return true;
  }

 private:
  struct Kept {
    Box<T> box;
    T group;
  };

  T most_overlap_;
  std::vector<Kept> kept_;
};

/// Boxes along the last axis of a value, in another format.
Value convert_boxes(const Value& boxes, BoxFormat from, BoxFormat to);

/// Rows of a matrix by int64 `rows`, whose shape replaces the first axis. Row -1 is filled with `missing`.
Value rows_or(const Value& matrix, const Value& rows, double missing);

}  // namespace mx

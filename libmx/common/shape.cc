#include "mx/common/shape.h"

#include <ranges>

#include "mx/common/error.h"

namespace mx {

Shape Shape::unknown() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

bool Shape::is_known() const {
  return has_rank_ && std::all_of(begin(), end(), [](int64_t size) { return size >= 0; });
}

int64_t Shape::product(int first, int last) const {
  int64_t result = 1;
  for (int axis = first; axis < last; ++axis) {
    if ((*this)[axis] < 0) return unknown_size;
    require(!__builtin_mul_overflow(result, (*this)[axis], &result), "shape ", *this,
            " has more than 2^63 elements");
  }
  return result;
}

int Shape::axis(int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "axis ", axis, " is out of range for shape ", *this);
  return normalize_axis(axis, rank());
}

Shape Shape::with(int axis, int64_t size) const {
  Shape result = *this;
  result[axis] = size;
  return result;
}

Shape Shape::without(int axis) const {
  Shape result = *this;
  result.erase_at(axis);
  return result;
}

Shape Shape::with_inserted(int axis, int64_t size) const {
  Shape result = *this;
  result.insert_at(axis, size);
  return result;
}

Shape Shape::permuted(const Dims& order) const {
  Shape result;
  for (const int64_t axis : order) result.push_back((*this)[axis]);
  return result;
}

Dims Shape::strides() const {
  Dims result(size(), 1);
  for (int axis = rank() - 1; axis > 0; --axis) result[axis - 1] = result[axis] * (*this)[axis];
  return result;
}

bool Shape::merge(const Shape& other) {
  if (!other.has_rank_) return true;
  if (!has_rank_) {
    *this = other;
    return true;
  }
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == unknown_size || b == unknown_size; };
  if (!std::equal(begin(), end(), other.begin(), other.end(), agree)) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if ((*this)[axis] == unknown_size) (*this)[axis] = other[axis];
  }
  return true;
}

Shape join(const Shape& a, const Shape& b) {
  Shape result = a;
  result.append(b.begin(), b.end());
  return result;
}

int normalize_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for ", rank, " axes");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const bool a_is_longer = a.rank() >= b.rank();
  Shape result = a_is_longer ? a : b;
  const Shape& shorter = a_is_longer ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = result[result.rank() - shorter.rank() + axis];
    const int64_t other = shorter[axis];
    if (other == 1 || other == size) continue;
    if (size == 1 || size == unknown_size) {
      size = other;
    } else {
      require(other == unknown_size, "shapes ", a, " and ", b, " cannot be broadcast together");
    }
  }
  return result;
}

bool differ_only_in_unit_axes(const Shape& a, const Shape& b) {
  const auto long_axes = std::views::filter([](int64_t size) { return size != 1; });
  return std::ranges::equal(a | long_axes, b | long_axes);
}

Dims other_axes(int rank, const Dims& left_out) {
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(left_out, axis) == 0) axes.push_back(axis);
  }
  return axes;
}

Dims inverse_order(const Dims& order) {
  Dims inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = static_cast<int64_t>(axis);
  return inverse;
}

Dims channels_last_order(int rank) {
  Dims order = {0};
  for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
  order.push_back(1);
  return order;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  require(!__builtin_mul_overflow(a, b, &result), "the size ", a, " x ", b, " is larger than 2^63");
  return result;
}

void append_text(std::string& out, const Dims& dims) { append_tuple(out, dims); }

void append_text(std::string& out, const Shape& shape) {
  if (!shape.has_rank()) {
    out += "unknown";
    return;
  }
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(size == unknown_size ? "?" : text(size));
  append_tuple(out, sizes);
  if (shape.rank() == 1) out.insert(out.size() - 1, ",");
}

}  // namespace mx

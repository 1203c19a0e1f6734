#include "selection.h"

#include <cmath>

#include "mx/common/error.h"
#include "mx/common/error_kind.h"
#include "mx/kernels/tiling.h"
#include "mx/ndarray/invoke.h"

namespace mx::autograd {
namespace {

template <class... Parts>
void require_fit(bool condition, const Parts&... parts) {
  require(condition, index_error, parts...);
}

bool is_mask(const NDArray& index) {
  return index.dtype() == DType::boolean || index.meaning() == Meaning::mask;
}

// Calls `visit(position, value)` for each element, converting a few at a time.
template <class Visit>
void for_each_number(const NDArray& array, const Visit& visit) {
  array.read([&](const View& values) { for_each_as<double>(values, visit); });
}

int axes_used_by(const IndexItem& item) {
  if (const auto* array = std::get_if<NDArray>(&item)) return is_mask(*array) ? array->shape().rank() : 1;
  return std::holds_alternative<int64_t>(item) || std::holds_alternative<Slice>(item) ? 1 : 0;
}

// Beside an array, an integer counts as an array too.
bool names_points(const IndexItem& item) {
  return std::holds_alternative<NDArray>(item) || std::holds_alternative<int64_t>(item);
}

// As in `scores[arange(n), labels]`, where the few elements that a mask selects would not pair with the rows.
bool has_points_of_shape(std::span<const IndexItem> key, const Shape& shape) {
  return std::ranges::any_of(key, [&](const IndexItem& item) {
    const auto* array = std::get_if<NDArray>(&item);
    return array != nullptr && array->meaning() == Meaning::integers && array->shape() == shape;
  });
}

// Every sum of one of `slow` and one of `fast`, in row-major order.
std::vector<int64_t> outer_sum(std::span<const int64_t> slow, std::span<const int64_t> fast) {
  std::vector<int64_t> sums;
  sums.reserve(slow.size() * fast.size());
  for (const int64_t first : slow) {
    for (const int64_t second : fast) sums.push_back(first + second);
  }
  return sums;
}

}  // namespace

Selection::Selection(const Shape& array, std::span<const IndexItem> key)
    : array_(array), strides_(array.strides()), window_(array) {
  int64_t used = 0;
  for (const IndexItem& item : key) used += axes_used_by(item);
  require_fit(used <= array.rank(), "too many indices: the key uses ", used,
              " axes, but the array has shape ", array);
  const auto is_ellipsis = [](const IndexItem& item) { return std::holds_alternative<Ellipsis>(item); };
  require_fit(std::ranges::count_if(key, is_ellipsis) <= 1, "a key may have only one ellipsis");

  // The points stand where the key names them, or first if it does so in several places.
  int runs = 0;
  for (size_t place = 0; place < key.size(); ++place) {
    if (names_points(key[place]) && (place == 0 || !names_points(key[place - 1])))
      points_place_ = ++runs == 1 ? shape_.rank() : 0;
    if (const auto* item = std::get_if<NDArray>(&key[place]); item && item->meaning() == Meaning::unknown)
      refuse_possible_mask(*item, key);
    add(key[place], array.rank() - static_cast<int>(used));
  }
  while (next_axis_ < array.rank()) keep_axis({0, array[next_axis_]});
  broadcast_arrays();
  require_fit(shape_.rank() <= max_rank, "the key gives ", shape_.rank(), " axes; the limit is ", max_rank);
}

void Selection::add(const IndexItem& item, int ellipsis_axes) {
  if (const auto* index = std::get_if<int64_t>(&item)) {
    window_.narrow(next_axis_, {checked_index(*index), 1});
    ++next_axis_;
  } else if (const auto* slice = std::get_if<Slice>(&item)) {
    keep_axis(Range::of_slice(slice->begin, slice->end, slice->step, array_[next_axis_]));
  } else if (const auto* array = std::get_if<NDArray>(&item)) {
    is_mask(*array) ? add_mask(*array) : add_indices(*array);
  } else if (std::holds_alternative<NewAxis>(item)) {
    shape_.push_back(1);
    sources_.push_back(no_axis);
  } else {
    follows_ellipsis_ = true;
    for (int kept = 0; kept < ellipsis_axes; ++kept) keep_axis({0, array_[next_axis_]});
  }
}

void Selection::keep_axis(const Range& range) {
  window_.narrow(next_axis_, range);
  shape_.push_back(range.count);
  sources_.push_back(next_axis_++);
}

int64_t Selection::checked_index(int64_t index) const {
  const int64_t size = array_[next_axis_];
  require_fit(index >= -size && index < size, "index ", index, " is out of range for axis ", next_axis_,
              " of shape ", array_);
  return index < 0 ? index + size : index;
}

void Selection::add_indices(const NDArray& indices) {
  if (is_floating(indices.dtype())) {
    for_each_number(indices, [](int64_t /*position*/, double index) {
      require_fit(std::isfinite(index) && index == std::trunc(index), "an index must be a whole number, not ",
                  index);
    });
  }
  std::vector<int64_t> offsets = numbers_in<int64_t>(indices);
  for (int64_t& offset : offsets) offset = checked_index(offset) * strides_[next_axis_];
  arrays_.push_back({indices.shape(), std::move(offsets)});
  ++next_axis_;
}

void Selection::refuse_possible_mask(const NDArray& indices, std::span<const IndexItem> key) const {
  const Shape& shape = indices.shape();
  if (is_mask(indices) || shape.empty() || shape.elements() == 0 || has_points_of_shape(key, shape)) return;
  // After an ellipsis, a mask of several axes would end at this one.
  const int first = follows_ellipsis_ ? next_axis_ + 1 - shape.rank() : next_axis_;
  if (first < 0 || first + shape.rank() > array_.rank() || array_.part(first, first + shape.rank()) != shape)
    return;
  bool may_be_mask = true;
  for_each_number(indices,
                  [&](int64_t /*position*/, double index) { may_be_mask &= index == 0 || index == 1; });
  require_fit(!may_be_mask, "the index of shape ", shape,
              " holds only 0 and 1, and could be a mask or positions for shape ", array_,
              "; say which with astype('bool') or astype('int64')");
}

void Selection::add_mask(const NDArray& mask) {
  const int end = next_axis_ + mask.shape().rank();
  require_fit(mask.shape() == array_.part(next_axis_, end), "a mask of shape ", mask.shape(),
              " does not match the axes ", array_.part(next_axis_, end), " of shape ", array_);
  const int64_t stride = array_.product(end, array_.rank());
  std::vector<int64_t> offsets;
  const bool is_boolean = mask.dtype() == DType::boolean;
  for_each_number(mask, [&](int64_t position, double flag) {
    if (flag == 0) return;
    require_fit(is_boolean || flag == 1, "a mask must hold only 0 and 1, not ", flag,
                "; for positions use astype('int64')");
    offsets.push_back(position * stride);
  });
  arrays_.push_back({{std::ssize(offsets)}, std::move(offsets)});
  next_axis_ = end;
}

void Selection::broadcast_arrays() {
  try {
    for (const Offsets& offsets : arrays_) points_ = broadcast_shapes(points_, offsets.shape);
  } catch (const Error& error) {
    fail(index_error, "among the arrays of the key, ", error.what());
  }
  shape_ = join(join(shape_.part(0, points_place_), points_), shape_.part(points_place_, shape_.rank()));
}

bool Selection::keeps_whole(int64_t axis) const {
  return window_.count[axis] == array_[axis] && window_.step[axis] == 1;
}

std::optional<int64_t> Selection::adjacent_from() const {
  int64_t first = 0;
  bool has_long_axis = false;
  for (int axis = 0; axis < array_.rank(); ++axis) {
    if (window_.count[axis] == 0 || window_.step[axis] != 1 || (has_long_axis && !keeps_whole(axis)))
      return std::nullopt;
    has_long_axis = has_long_axis || window_.count[axis] > 1;
    first += window_.begin[axis] * strides_[axis];
  }
  return first;
}

Shape Selection::on_window_axes(const Shape& values) const {
  Shape result = Dims(array_.size(), 1);
  for (int axis = 0; axis < values.rank(); ++axis) {
    const int64_t source = sources_[shape_.rank() - values.rank() + axis];
    if (source != no_axis) result[source] = values[axis];
  }
  return result;
}

std::vector<int64_t> Selection::point_offsets() const {
  std::vector<int64_t> sums(points_.elements());
  std::vector<int64_t> terms(sums.size());
  for (const Offsets& offsets : arrays_) {
    copy_strided(Strided(view_of(offsets.values.data(), offsets.shape)).broadcast_to(points_),
                 view_of(terms.data(), points_));
    std::ranges::transform(sums, terms, sums.begin(), std::plus());
  }
  return sums;
}

std::pair<Gather, NDArray> Selection::gather() const {
  if (shape_.elements() == 0)
    return {Gather::slices({array_.elements()}, 0, 0), NDArray({{0}, DType::int64})};

  // The axes of the array in the order of the result, with `no_axis` for the points.
  Dims order;
  for (int place = 0; place <= std::ssize(sources_); ++place) {
    if (place == points_place_) order.push_back(no_axis);
    if (place < std::ssize(sources_) && sources_[place] != no_axis) order.push_back(sources_[place]);
  }
  // Axes that stay whole at either end need no indices.
  int first = 0;
  int end = array_.rank();
  while (order[first] == first && keeps_whole(first)) ++first;
  for (; order.back() != no_axis && order.back() == end - 1 && keeps_whole(end - 1); --end) order.pop_back();

  std::vector<int64_t> offsets = {0};
  for (int axis = first; axis < end; ++axis) offsets[0] += window_.begin[axis] * strides_[axis];
  for (const int64_t axis : std::span(order).subspan(first)) {
    std::vector<int64_t> terms = axis == no_axis ? point_offsets() : std::vector<int64_t>();
    for (int64_t entry = 0; axis != no_axis && entry < window_.count[axis]; ++entry)
      terms.push_back(entry * window_.step[axis] * strides_[axis]);
    offsets = outer_sum(offsets, terms);
  }

  const Shape whole{array_.product(0, first), array_.product(first, end), array_.product(end, array_.rank())};
  const NDArray indices({{std::ssize(offsets)}, DType::int64});
  std::ranges::transform(offsets, indices.view().as<int64_t>(),
                         [&](int64_t offset) { return offset / whole[2]; });
  return {Gather::slices(whole, 1, std::ssize(offsets)), indices};
}

}  // namespace mx::autograd

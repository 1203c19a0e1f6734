#include "mx/kernels/checked_copy.h"

#include <cmath>

#include "mx/common/error.h"
#include "mx/kernels/tiling.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

int64_t lowest_of(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::boolean ? 0 : -largest_exact_integer(dtype) - 1;
}

template <class Number>
[[noreturn]] void fail_on_result(DType dtype, Number value) {
  fail("dtype ", dtype, " cannot hold the result ", value, "; convert the data to ",
       dtype == DType::int64 ? "float64" : "a wider dtype", " first");
}

/// Whether all elements, read as `T`, lie in [low, high]. Far quicker than finding one that does not.
template <class T>
bool are_all_between(const View& array, T low, T high) {
  PerTile<T> room;
  int64_t outside = 0;
  for (int64_t first = 0, elements = array.elements(); first < elements; first += tile_capacity) {
    const int64_t count = std::min(tile_capacity, elements - first);
    vectorized([=, &outside, tile = read_tile(array, first, count, room)] {
      std::conditional_t<sizeof(T) == sizeof(float), int32_t, int64_t> inside = 0;
      for (int64_t at = 0; at < count; ++at) inside += (tile[at] >= low) & (tile[at] <= high);
      outside += count - inside;
    });
  }
  return outside == 0;
}

// False also for some values at the very ends of the range.
bool surely_fit(const View& source, DType dtype) {
  const int64_t low = lowest_of(dtype);
  const int64_t high = largest_exact_integer(dtype);
  if (!is_floating(source.dtype)) return are_all_between(source, low, high);
  const auto top = static_cast<double>(high - (high >> 20));  // so that rounding cannot take it out of range
  if (source.dtype == DType::float64) return are_all_between<double>(source, low, top);
  return are_all_between<float>(source, low, top);
}

}  // namespace

int64_t largest_exact_integer(DType dtype) {
  switch (dtype) {
    case DType::boolean: return 1;
    case DType::int8: return std::numeric_limits<int8_t>::max();
    case DType::uint8: return std::numeric_limits<uint8_t>::max();
    case DType::int32: return std::numeric_limits<int32_t>::max();
    case DType::bfloat16: return 1 << 8;
    case DType::float16: return 1 << 11;
    case DType::float32: return 1 << 24;
    case DType::float64: return int64_t{1} << 53;
    default: return std::numeric_limits<int64_t>::max();
  }
}

bool is_in_range(DType dtype, double value) {
  if (is_floating(dtype)) return true;
  if (dtype == DType::int64) return value >= -0x1p63 && value < 0x1p63;
  return value > static_cast<double>(lowest_of(dtype) - 1) &&
         value < static_cast<double>(largest_exact_integer(dtype) + 1);
}

int64_t narrowed(WideInteger total) {
  const auto narrow = static_cast<int64_t>(total);
  require(narrow == total, "dtype int64 cannot hold the result; convert the data to float64 first");
  return narrow;
}

void copy_results(const View& source, const View& target) {
  const DType dtype = target.dtype;
  if (!is_floating(dtype) && source.dtype != dtype && !surely_fit(source, dtype)) {
    if (is_floating(source.dtype)) {
      for_each_as<double>(source, [dtype](int64_t /*index*/, double value) {
        if (!is_in_range(dtype, value)) fail_on_result(dtype, value);
      });
    } else {
      for_each_as<int64_t>(source, [dtype, low = lowest_of(dtype), high = largest_exact_integer(dtype)](
                                       int64_t /*index*/, int64_t value) {
        if (value < low || value > high) fail_on_result(dtype, value);
      });
    }
  }
  copy(source, target);
}

void copy_positions(const View& source, const View& target) {
  copy(source, target);
  if (are_all_between<int64_t>(source, 0, largest_exact_integer(target.dtype))) return;
  // Only the positions at hand count, since many a long axis has them within the dtype's reach.
  for_each_as<int64_t>(target, [&](int64_t index, int64_t stored) {
    const int64_t position = source.as<int64_t>()[index];
    require(stored == position, "dtype ", target.dtype, " cannot hold the position ", position,
            "; convert the data to a wider dtype first");
  });
}

void require_no_nan(const View& indices, const char* what) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (!is_floating(indices.dtype) || are_all_between(indices, -infinity, infinity)) return;
  for_each_as<float>(indices, [what](int64_t index, float value) {
    require(!std::isnan(value), what, " is NaN (element ", index, "), but must be a whole number");
  });
}

double checked_magnitude(const View& integers) {
  const int64_t limit = largest_exact_integer(DType::float64);
  int64_t largest = 0;
  for_each_as<int64_t>(integers, [&](int64_t /*index*/, int64_t value) {
    require(value >= -limit && value <= limit, "it computes in float64, which cannot hold the integer ",
            value, "; convert the data to float64 first if it may be rounded");
    largest = std::max(largest, std::abs(value));
  });
  return static_cast<double>(largest);
}

void require_exact_sum(double terms, double magnitude) {
  require(terms * magnitude < 0x1p53,
          "it computes in float64, which cannot hold sums of integers as large as ", magnitude,
          "; convert the data to float64 first if they may be rounded");
}

}  // namespace mx

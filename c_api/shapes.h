#pragma once

#include <map>

#include "boundary.h"
#include "mx/common/shape_mode.h"

/// \file
/// Shapes cross the ABI as 32-bit unsigned, 32-bit signed and 64-bit integers.

namespace mx {

template <class Size>
Dims read_dims(const Size* sizes, int64_t rank, const char* name) {
  require(rank <= max_rank, "a shape may have ", max_rank, " axes, not ", rank);
  const std::span<const Size> list = read_list(sizes, rank, name);
  return {list.begin(), list.end()};
}

/// `count` possibly incomplete shapes; shape `i` is `sizes[starts[i]]` up to `sizes[starts[i + 1]]`.
template <class Offset, class Size>
std::vector<Shape> read_shapes(uint32_t count, const Offset* starts, const Size* sizes) {
  std::vector<Shape> shapes;
  for (uint32_t index = 0; index < count; ++index) {
    deref(starts, "shape offsets");
    const int64_t rank = int64_t{starts[index + 1]} - starts[index];
    shapes.push_back(
        shape_from_user(read_dims(sizes == nullptr ? sizes : sizes + starts[index], rank, "shape data")));
  }
  return shapes;
}

template <class Size>
std::map<std::string, Shape> read_named_shapes(uint32_t count, const char* const* names,
                                               const uint32_t* starts, const Size* sizes) {
  const std::vector<std::string> keys = read_texts(names, count, "shape names");
  const std::vector<Shape> shapes = read_shapes(count, starts, sizes);
  std::map<std::string, Shape> named;
  for (uint32_t index = 0; index < count; ++index) named[keys[index]] = shapes[index];
  return named;
}

/// Codes of -1 are left out.
inline std::map<std::string, DType> read_named_dtypes(uint32_t count, const char* const* names,
                                                      const int* codes) {
  const std::vector<std::string> keys = read_texts(names, count, "dtype names");
  const std::span<const int> list = read_list(codes, count, "dtypes");
  std::map<std::string, DType> named;
  for (uint32_t index = 0; index < count; ++index) {
    if (list[index] != -1) named[keys[index]] = dtype_from_code(list[index]);
  }
  return named;
}

/// The rank as the current shape mode spells it.
inline int rank_to_user(const Shape& shape) {
  if (shape.has_rank()) return shape.rank();
  return is_numpy_shape() ? -1 : 0;
}

/// Stores `dims` in `storage`, and returns its data, which is never NULL.
template <class Size>
Size* give_dims(const Dims& dims, std::vector<Size>& storage) {
  storage.clear();
  storage.reserve(dims.size() + 1);
  for (const int64_t size : dims)
    storage.push_back(narrow<Size>(std::is_signed_v<Size> ? size : std::max<int64_t>(size, 0)));
  return storage.data();
}

}  // namespace mx

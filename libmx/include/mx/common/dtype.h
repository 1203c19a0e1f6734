#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mx {

/// Element types, numbered as in the C ABI and in files.
enum class DType : int8_t {
  unknown = -1,
  float32 = 0,
  float64 = 1,
  float16 = 2,
  uint8 = 3,
  int32 = 4,
  int8 = 5,
  int64 = 6,
  boolean = 7,
  bfloat16 = 12,
};

/// Every element type, sorted by name.
inline constexpr std::array all_dtypes = {DType::bfloat16, DType::boolean, DType::float16,
                                          DType::float32,  DType::float64, DType::int32,
                                          DType::int64,    DType::int8,    DType::uint8};

constexpr size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::float64:
    case DType::int64: return 8;
    case DType::float32:
    case DType::int32: return 4;
    case DType::float16:
    case DType::bfloat16: return 2;
    default: return 1;
  }
}

constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || dtype == DType::float16 ||
         dtype == DType::bfloat16;
}

/// The type in which arithmetic on `dtype` is done: float32, float64 or int64.
constexpr DType compute_dtype(DType dtype) {
  if (!is_floating(dtype)) return DType::int64;
  return dtype == DType::float64 ? DType::float64 : DType::float32;
}

template <class T>
inline constexpr DType dtype_of = DType::unknown;
template <>
inline constexpr DType dtype_of<float> = DType::float32;
template <>
inline constexpr DType dtype_of<double> = DType::float64;
template <>
inline constexpr DType dtype_of<int64_t> = DType::int64;
template <>
inline constexpr DType dtype_of<int32_t> = DType::int32;
template <>
inline constexpr DType dtype_of<uint8_t> = DType::uint8;

std::string_view name_of(DType dtype);
std::optional<DType> dtype_from_name(std::string_view name);

/// The type with this ABI code; fails if there is none.
DType dtype_from_code(int64_t code);

void append_text(std::string& out, DType dtype);

}  // namespace mx

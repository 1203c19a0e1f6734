#include "mx/kernels/convert.h"

#include <cstring>

#include "half.h"
#include "mx/common/error.h"
#include "mx/common/parallel.h"
#include "mx/kernels/math.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

// A file may hold any byte in a bool array, which a C++ bool may not.
struct Boolean {
  uint8_t byte;
};

template <class T>
concept Half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class To, class From>
To converted(From value) {
  if constexpr (Half<From>) {
    return converted<To>(value.to_float());
  } else if constexpr (std::is_same_v<From, Boolean>) {
    return converted<To>(int32_t{value.byte != 0});
  } else if constexpr (Half<To>) {
    return To::from(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {value != 0};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(math::to_integer(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class Visitor>
void with_element_type(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    case DType::float16: return visit(Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::uint8: return visit(uint8_t{});
    case DType::int8: return visit(int8_t{});
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::boolean: return visit(Boolean{});
    case DType::unknown: fail("an array has no dtype");
  }
}

template <class From, class To>
void convert_typed(const From* source, To* target, int64_t count) {
  const auto loop = [=] {
    for (int64_t index = 0; index < count; ++index) target[index] = converted<To>(source[index]);
  };
  if constexpr (std::is_same_v<To, float> || (std::is_same_v<From, float> && Half<To>)) {
    vectorized(loop);
  } else {
    loop();
  }
}

}  // namespace

void convert_elements(const void* source, DType from, void* target, DType to, int64_t count) {
  if (from == to) {
    if (source != target && count > 0) std::memcpy(target, source, count * size_of(to));
    return;
  }
  with_element_type(from, [&]<class From>(From) {
    with_element_type(to, [&]<class To>(To) {
      convert_typed(static_cast<const From*>(source), static_cast<To*>(target), count);
    });
  });
}

void copy(const View& source, const View& target) {
  parallel_for(target.elements(), 1, [&](int64_t begin, int64_t end) {
    convert_elements(source.as<char>() + (begin * size_of(source.dtype)), source.dtype,
                     target.as<char>() + (begin * size_of(target.dtype)), target.dtype, end - begin);
  });
}

void fill(const View& target, double value) {
  with_element_type(target.dtype, [&]<class T>(T) {
    const T element = converted<T>(value);
    parallel_for(target.elements(), 1, [&](int64_t begin, int64_t end) {
      std::fill(target.as<T>() + begin, target.as<T>() + end, element);
    });
  });
}

}  // namespace mx

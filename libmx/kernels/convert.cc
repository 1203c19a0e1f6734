#include "mx/kernels/convert.h"

#include <cstring>
#ifdef MX_HAS_AVX2
#include <immintrin.h>
#endif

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

/// Converts a leading part with instructions that the compiler would not find, and returns its length.
template <class From, class To>
int64_t convert_directly(const From* source, To* target, int64_t count) {
  int64_t done = 0;
  if constexpr (std::is_same_v<From, float> && std::is_integral_v<To>) {
    // Vectors convert only to int32, which is enough until a value is large or NaN.
    constexpr int64_t block = 64;
    vectorized([=, &done] {
      for (; done + block <= count; done += block) {
        const float* from = source + done;
        To* to = target + done;
        int large = 0;
        for (int64_t at = 0; at < block; ++at) large |= std::abs(from[at]) < 0x1p31F ? 0 : 1;
        if (large != 0) return;
        for (int64_t at = 0; at < block; ++at) to[at] = static_cast<To>(static_cast<int32_t>(from[at]));
      }
    });
  }
  return done;
}

#ifdef MX_HAS_AVX2
[[gnu::target("avx2,f16c")]] int64_t convert_directly(const Float16* source, float* target, int64_t count) {
#pragma GCC unroll 4
  for (int64_t at = 0; at + 8 <= count; at += 8)
    _mm256_storeu_ps(target + at,
                     _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source + at))));
  return count / 8 * 8;
}

[[gnu::target("avx2,f16c")]] int64_t convert_directly(const float* source, Float16* target, int64_t count) {
#pragma GCC unroll 4
  for (int64_t at = 0; at + 8 <= count; at += 8) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target + at),
                     _mm256_cvtps_ph(_mm256_loadu_ps(source + at), _MM_FROUND_TO_NEAREST_INT));
  }
  return count / 8 * 8;
}
#endif

template <class From, class To>
void convert_typed(const From* source, To* target, int64_t count) {
  const bool is_wide = instruction_set() != InstructionSet::baseline;
  const auto loop = [=, done = is_wide ? convert_directly(source, target, count) : 0] {
    for (int64_t index = done; index < count; ++index) target[index] = converted<To>(source[index]);
  };
  // Only the ways to and from the dtypes of arithmetic pay for the extra copies of the loop.
  if constexpr (std::is_same_v<To, float> || std::is_same_v<From, float> ||
                (std::is_same_v<To, int64_t> && !Half<From>) ||
                (std::is_same_v<From, int64_t> && !Half<To>)) {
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

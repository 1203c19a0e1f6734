#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include <utility>

#include "vector_kernels.h"

// Everything in this folder has internal linkage and calls no inline function from outside. Otherwise the
// linker could give a copy that was compiled for one instruction set to callers on another.

#define MX_INLINE __attribute__((always_inline))

namespace mx {
namespace {

#if defined(__AVX512F__)
inline constexpr int64_t lanes = 16;
inline constexpr int registers = 32;
#elif defined(__AVX2__)
inline constexpr int64_t lanes = 8;
inline constexpr int registers = 16;
#elif defined(__aarch64__)
inline constexpr int64_t lanes = 4;
inline constexpr int registers = 32;
#else
inline constexpr int64_t lanes = 4;
inline constexpr int registers = 16;
#endif

using Vector [[gnu::vector_size(lanes * sizeof(float))]] = float;
using UnalignedVector [[gnu::vector_size(lanes * sizeof(float)), gnu::aligned(sizeof(float))]] = float;

MX_INLINE inline Vector splat(float value) { return value - Vector{}; }
MX_INLINE inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
MX_INLINE inline int64_t padded(int64_t count) { return (count + lanes - 1) & -lanes; }

// Compilers do not find the single instruction for these comparisons by themselves.
#if defined(__AVX512F__)
MX_INLINE inline Vector larger_or_second(Vector a, Vector b) { return _mm512_maskz_max_ps(0xffff, a, b); }
MX_INLINE inline Vector smaller_or_second(Vector a, Vector b) { return _mm512_maskz_min_ps(0xffff, a, b); }
#elif defined(__AVX2__)
MX_INLINE inline Vector larger_or_second(Vector a, Vector b) { return _mm256_max_ps(a, b); }
MX_INLINE inline Vector smaller_or_second(Vector a, Vector b) { return _mm256_min_ps(a, b); }
#else
MX_INLINE inline Vector larger_or_second(Vector a, Vector b) { return a > b ? a : b; }
MX_INLINE inline Vector smaller_or_second(Vector a, Vector b) { return a < b ? a : b; }
#endif

/// `a * b + sum`, in the register of `sum`. Left to choose, compilers move sums about and spill some.
MX_INLINE inline Vector add_product(Vector a, Vector b, Vector sum) {
#if defined(__AVX2__)
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return (a * b) + sum;
#endif
}

/// Calls `body(index)` with each of 0 to `count - 1` as a constant, so that arrays of vectors stay in
/// registers.
template <int count, class Body>
MX_INLINE inline void unrolled(const Body& body) {
  [&]<int... index>(std::integer_sequence<int, index...>) MX_INLINE {
    (body(std::integral_constant<int, index>()), ...);
  }(std::make_integer_sequence<int, count>());
}

/// Calls `body(count)` with a count from 1 to `most` as a constant.
template <int most, class Body>
MX_INLINE inline void with_constant(int64_t count, const Body& body) {
  if constexpr (most > 1) {
    if (count < most) return with_constant<most - 1>(count, body);
  }
  body(std::integral_constant<int, most>());
}

/// Access to whole vectors.
struct AllLanes {
  MX_INLINE static Vector load(const float* from) { return *reinterpret_cast<const UnalignedVector*>(from); }
  MX_INLINE static void store(float* to, Vector value) { *reinterpret_cast<UnalignedVector*>(to) = value; }
};

/// Access to the first lanes alone. The others load as zero.
class FirstLanes {
 public:
  MX_INLINE explicit FirstLanes(int64_t count) : count_(static_cast<int>(count)) {}

#if defined(__AVX512F__)
  MX_INLINE Vector load(const float* from) const { return _mm512_maskz_loadu_ps(mask(), from); }
  MX_INLINE void store(float* to, Vector value) const { _mm512_mask_storeu_ps(to, mask(), value); }

 private:
  MX_INLINE __mmask16 mask() const { return (1U << count_) - 1; }
#elif defined(__AVX2__)
  MX_INLINE Vector load(const float* from) const { return _mm256_maskload_ps(from, mask()); }
  // A masked store is slow on AMD's cores.
  MX_INLINE void store(float* to, Vector value) const {
    if (count_ == lanes) return AllLanes::store(to, value);
    __m128 rest = _mm256_castps256_ps128(value);
    if ((count_ & 4) != 0) {
      _mm_storeu_ps(to, rest);
      rest = _mm256_extractf128_ps(value, 1);
      to += 4;
    }
    if ((count_ & 2) != 0) {
      _mm_storel_pi(reinterpret_cast<__m64*>(to), rest);
      rest = _mm_movehl_ps(rest, rest);
      to += 2;
    }
    if ((count_ & 1) != 0) _mm_store_ss(to, rest);
  }

 private:
  MX_INLINE __m256i mask() const {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count_), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
#else
  MX_INLINE Vector load(const float* from) const {
    if (count_ == lanes) return AllLanes::load(from);
    return Vector{from[0], count_ > 1 ? from[1] : 0, count_ > 2 ? from[2] : 0, 0};
  }
  MX_INLINE void store(float* to, Vector value) const {
    if (count_ == lanes) return AllLanes::store(to, value);
    to[0] = value[0];
    if (count_ > 1) to[1] = value[1];
    if (count_ > 2) to[2] = value[2];
  }

 private:
#endif
  int count_;
};

/// Calls `body(first, access)` for each vector of `count` elements.
template <class Body>
MX_INLINE inline void for_each_vector(int64_t count, const Body& body) {
  int64_t first = 0;
  for (; first + lanes <= count; first += lanes) body(first, AllLanes());
  if (first < count) body(first, FirstLanes(count - first));
}

/// Vectors on their way to a Destination.
template <int rows, int vectors>
struct Block {
  Vector values[rows][vectors];

  template <class Body>
  MX_INLINE static void for_each(const Body& body) {
    unrolled<rows>([&](auto row)
                       MX_INLINE { unrolled<vectors>([&](auto vector) MX_INLINE { body(row, vector); }); });
  }

  template <class Function>
  MX_INLINE void map(const Function& function) {
    for_each([&](auto row, auto vector) MX_INLINE { values[row][vector] = function(values[row][vector]); });
  }

  // The comparisons let NaN through.
  MX_INLINE void activate(const Activation& activation) {
    const Vector alpha = splat(activation.alpha);
    const Vector beta = splat(activation.beta);
    switch (activation.kind) {
      case Activation::Kind::none: break;
      case Activation::Kind::relu:
        map([](Vector x) MX_INLINE { return larger_or_second(Vector{}, x); });
        break;
      case Activation::Kind::leaky_relu:
        map([&](Vector x) MX_INLINE { return x > 0 ? x : x * alpha; });
        break;
      case Activation::Kind::clip:
        map([&](Vector x) MX_INLINE { return smaller_or_second(beta, larger_or_second(alpha, x)); });
        break;
      case Activation::Kind::hard_swish:
        map([&](Vector x) MX_INLINE {
          const Vector gate =
              smaller_or_second(splat(1), larger_or_second(Vector{}, (x * (1.0F / 6)) + 0.5F));
          return (x * alpha * gate) + beta;
        });
        break;
    }
  }

  /// `target_of(row)` numbers the rows in `to`, and `last` is the access to each row's last vector.
  template <class Targets, class Access>
  MX_INLINE void store(const Destination& to, int64_t column, const Targets& target_of, const Access& last) {
    const auto load = [&](const float* from, auto vector) MX_INLINE {
      from += column + (vector * lanes);
      return vector + 1 == vectors ? last.load(from) : AllLanes::load(from);
    };
    if (const float* bias = to.bias)
      for_each([&](auto row, auto vector) MX_INLINE { values[row][vector] += load(bias, vector); });
    if (const float* residual = to.residual) {
      for_each([&](auto row, auto vector) MX_INLINE {
        values[row][vector] += load(residual + (target_of(row) * to.residual_stride), vector);
      });
    }
    activate(to.activation);
    float* const data = to.data + column;
    const int64_t stride = to.stride;
    unrolled<rows>([&](auto row) MX_INLINE {
      float* const target = data + (target_of(row) * stride);
      unrolled<vectors - 1>(
          [&](auto vector) MX_INLINE { AllLanes::store(target + (vector * lanes), values[row][vector]); });
      last.store(target + ((vectors - 1) * lanes), values[row][vectors - 1]);
    });
  }
};

}  // namespace
}  // namespace mx

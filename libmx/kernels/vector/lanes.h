#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include <utility>

#include "vector_kernels.h"

// Everything in this folder has internal linkage, and calls an inline function from outside only if that is
// always inlined. Otherwise the linker could give a copy that was compiled for one instruction set to callers
// on another.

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

inline constexpr int64_t line_bytes = 64;
inline constexpr int64_t line_floats = line_bytes / sizeof(float);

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

/// Hides how an address or an offset came about. Compilers otherwise derive more of them than they have
/// registers for.
template <class T>
MX_INLINE inline T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <class Body, int... index>
MX_INLINE inline void call_with_each(const Body& body, std::integer_sequence<int, index...> /*indices*/) {
  (body(std::integral_constant<int, index>()), ...);
}

/// Calls `body(index)` with each of 0 to `count - 1` as a constant, so that arrays of vectors stay in
/// registers. A body that takes an `int` is compiled only once, which is much quicker than with `auto`.
template <int count, class Body>
MX_INLINE inline void unrolled(const Body& body) {
  call_with_each(body, std::make_integer_sequence<int, count>());
}

/// Calls `body(count)` with a count from 1 to `most` as a constant.
template <int most, class Body>
MX_INLINE inline void with_constant(int64_t count, const Body& body) {
  if constexpr (most > 1) {
    if (count < most) return with_constant<most - 1>(count, body);
  }
  body(std::integral_constant<int, most>());
}

/// Memory that a kernel fetches for later, a little at a time.
struct Lookahead {
  MX_INLINE void fetch() {
    __builtin_prefetch(next, 0, 2);
    next += step;
  }

  const char* next;
  int64_t step;
};

/// Access to whole vectors.
struct AllLanes {
  MX_INLINE static Vector load(const float* from) { return *reinterpret_cast<const UnalignedVector*>(from); }
  MX_INLINE static void store(float* to, Vector value) { *reinterpret_cast<UnalignedVector*>(to) = value; }

  template <class Body>
  MX_INLINE void simplified(const Body& body) const {
    body(*this);
  }
};

/// Access to the first lanes alone. The others load as zero.
class FirstLanes {
 public:
  MX_INLINE explicit FirstLanes(int64_t count) : count_(static_cast<int>(count)) {}

  /// Calls `body(access)` with the cheapest access that does the same. AVX-512's masks cost nothing.
  template <class Body>
  MX_INLINE void simplified(const Body& body) const {
    if constexpr (lanes < 16) {
      if (count_ == lanes) [[likely]]
        return body(AllLanes());
    }
    body(*this);
  }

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

}  // namespace
}  // namespace mx

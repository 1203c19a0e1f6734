#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "integer_kernels.h"
#include "lanes.h"

/// \file
/// Vectors of integers. All that differs between the instruction sets is here.

namespace mx {
namespace {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define MX_HAS_BYTE_PRODUCTS
inline constexpr int64_t word_terms = 4;
#else
inline constexpr int64_t word_terms = 2;
#endif

template <class T, int64_t count>
using VectorOf [[gnu::vector_size(count * sizeof(T))]] = T;

using Words = VectorOf<int32_t, lanes>;
using Shorts = VectorOf<int16_t, 2 * lanes>;

template <class T>
MX_INLINE inline T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
MX_INLINE inline void store(void* to, const T& value) {
  __builtin_memcpy(to, &value, sizeof(T));
}

// Compilers make several instructions of these three conversions.
#if defined(__AVX512F__)
MX_INLINE inline Shorts signed_shorts(const void* bytes) {
  return reinterpret_cast<Shorts>(_mm512_cvtepi8_epi16(load<__m256i>(bytes)));
}
MX_INLINE inline Shorts unsigned_shorts(const void* bytes) {
  return reinterpret_cast<Shorts>(_mm512_cvtepu8_epi16(load<__m256i>(bytes)));
}
MX_INLINE inline Words unsigned_words(const void* bytes) {
  return reinterpret_cast<Words>(_mm512_maskz_cvtepu8_epi32(0xffff, load<__m128i>(bytes)));
}
#elif defined(__AVX2__)
MX_INLINE inline Shorts signed_shorts(const void* bytes) {
  return reinterpret_cast<Shorts>(_mm256_cvtepi8_epi16(load<__m128i>(bytes)));
}
MX_INLINE inline Shorts unsigned_shorts(const void* bytes) {
  return reinterpret_cast<Shorts>(_mm256_cvtepu8_epi16(load<__m128i>(bytes)));
}
MX_INLINE inline Words unsigned_words(const void* bytes) {
  return reinterpret_cast<Words>(_mm256_cvtepu8_epi32(_mm_loadu_si64(bytes)));
}
#else
MX_INLINE inline Shorts signed_shorts(const void* bytes) {
  return __builtin_convertvector(load<VectorOf<int8_t, 2 * lanes> >(bytes), Shorts);
}
MX_INLINE inline Shorts unsigned_shorts(const void* bytes) {
  return __builtin_convertvector(load<VectorOf<uint8_t, 2 * lanes> >(bytes), Shorts);
}
MX_INLINE inline Words unsigned_words(const void* bytes) {
  return __builtin_convertvector(load<VectorOf<uint8_t, lanes> >(bytes), Words);
}
#endif

/// In each word, the sum of the two products of its int16. Assembly keeps these in the order written.
MX_INLINE inline Words multiply_pairs(Words a, Words b) {
#if defined(__AVX2__)
  Words products;
  asm volatile("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(a), "v"(b));
  return products;
#elif defined(__x86_64__)
  return reinterpret_cast<Words>(_mm_madd_epi16(reinterpret_cast<__m128i>(a), reinterpret_cast<__m128i>(b)));
#elif defined(__aarch64__)
  const int16x8_t left = vreinterpretq_s16_s32(a);
  const int16x8_t right = vreinterpretq_s16_s32(b);
  return vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right));
#else
  return ((a >> 16) * (b >> 16)) + ((a << 16 >> 16) * (b << 16 >> 16));
#endif
}

/// In the register of `sum`, as with `add_product`.
MX_INLINE inline void add_to(Words& sum, Words term) {
#if defined(__AVX2__)
  asm volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(term));
#else
  sum += term;
#endif
}

/// Adds to each of `sums` the products of the terms in `left` and in its vector of `right`.
template <int vectors>
MX_INLINE inline void add_terms(Words (&sums)[vectors], Words left, const Words (&right)[vectors]) {
#if defined(__AVX512VNNI__)
  for (int index = 0; index < vectors; ++index)
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums[index]) : "v"(left), "v"(right[index]));
#elif defined(__AVXVNNI__)
  for (int index = 0; index < vectors; ++index)
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums[index]) : "x"(left), "x"(right[index]));
#elif defined(__ARM_FEATURE_DOTPROD)
  for (int index = 0; index < vectors; ++index)
    sums[index] = vdotq_s32(sums[index], vreinterpretq_s8_s32(left), vreinterpretq_s8_s32(right[index]));
#else
  // Two products and then two sums are a seventh faster on AMD's cores than taking turns.
  Words products[vectors];
  unrolled<(vectors + 1) / 2>([&](auto pair) MX_INLINE {
    constexpr int first = 2 * pair;
    constexpr int count = first + 1 < vectors ? 2 : 1;
    unrolled<count>([&](auto i) MX_INLINE { products[first + i] = multiply_pairs(left, right[first + i]); });
    unrolled<count>([&](auto i) MX_INLINE { add_to(sums[first + i], products[first + i]); });
  });
#endif
}

/// Two vectors of words, each with a byte of `first` and the same byte of `second` as its two int16.
template <bool is_flipped>
MX_INLINE inline void load_pairs(const uint8_t* first, const uint8_t* second, Words (&pairs)[2]) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  const __m256i a = _mm256_broadcastsi128_si256(load<__m128i>(first));
  const __m256i b = _mm256_broadcastsi128_si256(load<__m128i>(second));
  const __m256i spread = _mm256_setr_epi16(-256, -255, -254, -253, -252, -251, -250, -249, -248, -247, -246,
                                           -245, -244, -243, -242, -241);  // each byte, and a zero
  pairs[0] = reinterpret_cast<Words>(_mm256_shuffle_epi8(_mm256_unpacklo_epi8(a, b), spread));
  pairs[1] = reinterpret_cast<Words>(_mm256_shuffle_epi8(_mm256_unpackhi_epi8(a, b), spread));
#else
  pairs[0] = unsigned_words(first) | unsigned_words(second) << 16;
  pairs[1] = unsigned_words(first + lanes) | unsigned_words(second + lanes) << 16;
#endif
  if constexpr (is_flipped) unrolled<2>([&](auto half) MX_INLINE { pairs[half] ^= 0x800080; });
}

/// Adding this leaves a small float rounded, halves to even, in the low bits.
inline constexpr float rounder = 0x1.8p23F;

MX_INLINE inline Vector clamped(Vector x, const StorePlan::Bounds& bounds) {
  return smaller_or_second(larger_or_second(x, splat(bounds.low)), splat(bounds.high));
}

/// Rounds two rows of two vectors to bytes. NaN gives the lower bound.
MX_INLINE inline void store_bytes(const Block<2, 2>& block, const StorePlan::Bounds& bounds,
                                  ByteCoding coding, uint8_t* const (&rows)[2]) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  const auto shorts = [&](const Vector(&row)[2]) MX_INLINE {
    const auto rounded = [&](Vector x) MX_INLINE {
      return _mm256_cvtps_epi32(smaller_or_second(splat(bounds.high), x));
    };
    return _mm256_adds_epi16(_mm256_packs_epi32(rounded(row[0]), rounded(row[1])),
                             _mm256_set1_epi16(coding.zero));
  };
  const __m256i lowest = _mm256_set1_epi8(static_cast<char>(static_cast<int>(bounds.low) + coding.zero));
  const __m256i mixed =
      _mm256_max_epu8(_mm256_packus_epi16(shorts(block.values[0]), shorts(block.values[1])), lowest);
  const __m256i bytes = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)) ^
                        _mm256_set1_epi8(static_cast<char>(coding.flip));
  store(rows[0], _mm256_castsi256_si128(bytes));
  store(rows[1], _mm256_extracti128_si256(bytes, 1));
#else
  Block<2, 2>::for_each([&](auto row, auto vector) MX_INLINE {
    const auto rounded = reinterpret_cast<Words>(clamped(block.values[row][vector], bounds) + rounder);
    store(rows[row] + (vector * lanes),
          __builtin_convertvector(rounded + (coding.zero ^ coding.flip), VectorOf<uint8_t, lanes>));
  });
#endif
}

}  // namespace
}  // namespace mx

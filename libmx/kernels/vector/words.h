#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "block.h"
#include "integer_kernels.h"
#include "mx/kernels/math.h"

/// \file
/// Vectors of integers. All that differs between the instruction sets is here.

namespace mx {
namespace {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define MX_HAS_BYTE_PRODUCTS
inline constexpr int64_t word_terms = 4;
#elif defined(__AVX2__)
#define MX_HAS_SHORT_SUMS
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

/// Calls `body(first)` for pieces of `size` that cover `count`, which is no less. The last may overlap.
template <int64_t size, class Body>
MX_INLINE inline void for_each_piece(int64_t count, const Body& body) {
  for (int64_t first = 0; first < count - size; first += size) body(first);
  body(count - size);
}

// Compilers make several instructions of these conversions.
#if defined(__AVX512F__)
MX_INLINE inline Shorts unsigned_shorts(const void* bytes) {
  return reinterpret_cast<Shorts>(_mm512_cvtepu8_epi16(load<__m256i>(bytes)));
}
MX_INLINE inline Words unsigned_words(const void* bytes) {
  return reinterpret_cast<Words>(_mm512_maskz_cvtepu8_epi32(0xffff, load<__m128i>(bytes)));
}
#elif defined(__AVX2__)
MX_INLINE inline Shorts unsigned_shorts(const void* bytes) {
  return reinterpret_cast<Shorts>(_mm256_cvtepu8_epi16(load<__m128i>(bytes)));
}
MX_INLINE inline Words unsigned_words(const void* bytes) {
  return reinterpret_cast<Words>(_mm256_cvtepu8_epi32(_mm_loadu_si64(bytes)));
}
#elif defined(__x86_64__)
MX_INLINE inline Shorts signed_shorts(const void* bytes) {
  const __m128i low = _mm_loadu_si64(bytes);
  return reinterpret_cast<Shorts>(_mm_unpacklo_epi8(low, low)) >> 8;
}
MX_INLINE inline Shorts unsigned_shorts(const void* bytes) {
  return reinterpret_cast<Shorts>(_mm_unpacklo_epi8(_mm_loadu_si64(bytes), __m128i{}));
}
MX_INLINE inline Words unsigned_words(const void* bytes) {
  const __m128i shorts = _mm_unpacklo_epi8(_mm_cvtsi32_si128(load<int32_t>(bytes)), __m128i{});
  return reinterpret_cast<Words>(_mm_unpacklo_epi16(shorts, __m128i{}));
}
#elif defined(__aarch64__)
MX_INLINE inline Shorts signed_shorts(const void* bytes) { return vmovl_s8(load<int8x8_t>(bytes)); }
MX_INLINE inline Shorts unsigned_shorts(const void* bytes) {
  return vreinterpretq_s16_u16(vmovl_u8(load<uint8x8_t>(bytes)));
}
MX_INLINE inline Words unsigned_words(const void* bytes) {
  const uint8x8_t low = vreinterpret_u8_u32(vdup_n_u32(load<uint32_t>(bytes)));
  return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(low))));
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

// Given the choice, clang would always go through memory.
#if defined(__clang__)
#define MX_VECTOR_OR_MEMORY "v"
#else
#define MX_VECTOR_OR_MEMORY "vm"
#endif

/// In each word, the sum of the two products of its int16. Assembly keeps these in the order written.
MX_INLINE inline Words multiply_pairs(Words a, Words b) {
#if defined(__AVX2__)
  Words products;
  asm volatile("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(a), MX_VECTOR_OR_MEMORY(b));
  return products;
#elif defined(__x86_64__)
  asm volatile("pmaddwd %1, %0" : "+x"(a) : "x"(b));
  return a;
#elif defined(__aarch64__)
  Words low;
  Words high;
  asm volatile("smull %0.4s, %2.4h, %3.4h\nsmull2 %1.4s, %2.8h, %3.8h\naddp %0.4s, %0.4s, %1.4s"
               : "=&w"(low), "=w"(high)
               : "w"(a), "w"(b));
  return low;
#else
  return ((a >> 16) * (b >> 16)) + ((a << 16 >> 16) * (b << 16 >> 16));
#endif
}

/// In the register of `sum`, as with `add_product`.
MX_INLINE inline void add_to(Words& sum, Words term) {
#if defined(__AVX2__)
  asm volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(term));
#elif defined(__x86_64__)
  asm volatile("paddd %1, %0" : "+x"(sum) : "x"(term));
#elif defined(__aarch64__)
  asm volatile("add %0.4s, %0.4s, %1.4s" : "+w"(sum) : "w"(term));
#else
  sum += term;
#endif
}

#if defined(MX_HAS_BYTE_PRODUCTS)
MX_INLINE inline void add_byte_products(Words& sum, Words left, Words right) {
#if defined(__AVX512VNNI__)
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
#elif defined(__AVXVNNI__)
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right));
#else
  asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(left), "w"(right));
#endif
}
#endif

/// Adds `term(index)` to each of `sums`. Two products and then two sums are a seventh faster on AMD's cores
/// than taking turns.
template <int vectors, class Term>
MX_INLINE inline void add_each(Words (&sums)[vectors], const Term& term) {
  unrolled<(vectors + 1) / 2>([&](auto pair) MX_INLINE {
    constexpr int first = 2 * pair;
    constexpr int count = first + 1 < vectors ? 2 : 1;
    Words terms[count];
    unrolled<count>([&](int index) MX_INLINE { terms[index] = term(first + index); });
    unrolled<count>([&](int index) MX_INLINE { add_to(sums[first + index], terms[index]); });
  });
}

MX_INLINE inline Words splat_word(const int32_t* word) { return load<int32_t>(word) + Words{}; }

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
  if constexpr (is_flipped) unrolled<2>([&](int half) MX_INLINE { pairs[half] ^= 0x800080; });
}

MX_INLINE inline Vector clamped(Vector x, const StorePlan::Bounds& bounds) {
  return smaller_or_second(larger_or_second(x, splat(bounds.low)), splat(bounds.high));
}

MX_INLINE inline void store_low_bytes(uint8_t* to, Words words) {
#if defined(__aarch64__)
  const int16x4_t shorts = vmovn_s32(words);
  store(to, vreinterpret_s32_s8(vmovn_s16(vcombine_s16(shorts, shorts)))[0]);
#elif defined(__x86_64__) && !defined(__AVX2__)
  const __m128i shorts = _mm_packs_epi32(reinterpret_cast<__m128i>(words & 255), __m128i{});
  store(to, _mm_cvtsi128_si32(_mm_packus_epi16(shorts, shorts)));
#else
  store(to, __builtin_convertvector(words, VectorOf<uint8_t, lanes>));
#endif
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
  Block<2, 2>::for_each([&](int row, int vector) MX_INLINE {
    const auto rounded = reinterpret_cast<Words>(clamped(block.values[row][vector], bounds) + math::rounder);
    store_low_bytes(rows[row] + (vector * lanes), rounded + (coding.zero ^ coding.flip));
  });
#endif
}

}  // namespace
}  // namespace mx

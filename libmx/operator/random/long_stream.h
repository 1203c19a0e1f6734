#pragma once

#include <algorithm>
#include <cstring>
#ifdef MX_HAS_WIDE_KERNELS
#include <immintrin.h>
#endif

#include "mx/kernels/vectorize.h"
#include "mx/resource/random.h"

namespace mx {

/// The numbers of a `RandomStream`, made many at a time in vectors.
class LongStream {
 public:
  LongStream(RandomKey key, uint64_t index) : key_(key), index_(index) {}

  uint32_t bits32() {
    if (next_ == std::ssize(words_)) refill();
    return words_[next_++];
  }
  uint64_t bits64() {
    const uint64_t high = bits32();
    return (high << 32) | bits32();
  }
  /// Uniform in [0, 1).
  float uniform_float() { return static_cast<float>(bits32() >> 8) * 0x1p-24F; }
  double uniform() { return static_cast<double>(bits64() >> 11) * 0x1p-53; }

 private:
  static constexpr int64_t counters = 16;

  [[gnu::noinline]] void refill() {
    next_ = 0;
#ifdef MX_HAS_WIDE_KERNELS
    if (instruction_set() != InstructionSet::baseline) return refill_with_avx2();
#endif
    for (int64_t at = 0; at < counters; ++at)
      std::ranges::copy(philox(key_, index_, counter_++), &words_[4 * at]);
  }

#ifdef MX_HAS_WIDE_KERNELS
  // `philox` of four counters at once. Each word is the low half of a lane, whatever the high half holds.
  [[gnu::target("avx2")]] void refill_with_avx2() {
    using Lanes = uint64_t __attribute__((vector_size(32)));
    for (int64_t at = 0; at < counters; at += 4, counter_ += 4) {
      Lanes first = Lanes{0, 1, 2, 3} + counter_;
      Lanes second = first >> 32;
      Lanes third = Lanes{} + index_;
      Lanes fourth = third >> 32;
#pragma GCC unroll 10
      for (uint64_t round = 0; round < 10; ++round) {
        const auto left = Lanes(_mm256_mul_epu32(__m256i(first), _mm256_set1_epi64x(0xD2511F53)));
        const auto right = Lanes(_mm256_mul_epu32(__m256i(third), _mm256_set1_epi64x(0xCD9E8D57)));
        first = (right >> 32) ^ second ^ (key_.bits + (round * 0x9E3779B9));
        second = right;
        third = (left >> 32) ^ fourth ^ ((key_.bits >> 32) + (round * 0xBB67AE85));
        fourth = left;
      }
      const Lanes front = (first & 0xFFFFFFFF) | (second << 32);
      const Lanes back = (third & 0xFFFFFFFF) | (fourth << 32);
      const Lanes early = {front[0], back[0], front[1], back[1]};
      const Lanes late = {front[2], back[2], front[3], back[3]};
      std::memcpy(&words_[4 * at], &early, sizeof(Lanes));
      std::memcpy(&words_[(4 * at) + 8], &late, sizeof(Lanes));
    }
  }
#endif

  RandomKey key_;
  uint64_t index_;
  uint64_t counter_ = 0;
  int64_t next_ = 4 * counters;
  std::array<uint32_t, 4 * counters> words_;
};

}  // namespace mx

#pragma once

#include <algorithm>
#include <cstring>
#include <utility>
#ifdef MX_HAS_AVX2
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
    if (next_ + 2 <= std::ssize(words_)) {
      next_ += 2;
      return (uint64_t{words_[next_ - 2]} << 32) | words_[next_ - 1];
    }
    const uint64_t high = bits32();
    return (high << 32) | bits32();
  }
  /// Uniform in [0, 1).
  float uniform_float() { return static_cast<float>(bits32() >> 8) * 0x1p-24F; }
  double uniform() { return static_cast<double>(bits64() >> 11) * 0x1p-53; }

 private:
  static constexpr int64_t counters = 12;

  [[gnu::noinline]] void refill() {
    next_ = 0;
#ifdef MX_HAS_AVX2
    if (instruction_set() != InstructionSet::baseline) return refill_with_avx2();
#endif
    for (int64_t at = 0; at < counters; ++at)
      std::ranges::copy(philox(key_, index_, counter_++), &words_[4 * at]);
  }

#ifdef MX_HAS_AVX2
  // `philox` of four counters in each vector. Each word is the low half of a lane, whatever the high half
  // holds.
  [[gnu::target("avx2")]] void refill_with_avx2() {
    using Lanes = uint64_t __attribute__((vector_size(32)));
    std::array<std::array<Lanes, 4>, counters / 4> states;
#pragma GCC unroll 4
    for (auto& state : states) {
      const Lanes low = Lanes{0, 1, 2, 3} + std::exchange(counter_, counter_ + 4);
      state = {low, low >> 32, Lanes{} + index_, Lanes{} + (index_ >> 32)};
    }
    Lanes key0 = Lanes{} + key_.bits;
    Lanes key1 = key0 >> 32;
    for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
#pragma GCC unroll 4
      for (auto& state : states) {
        const auto left = Lanes(_mm256_mul_epu32(__m256i(state[0]), _mm256_set1_epi64x(0xD2511F53)));
        const auto right = Lanes(_mm256_mul_epu32(__m256i(state[2]), _mm256_set1_epi64x(0xCD9E8D57)));
        state = {(right >> 32) ^ state[1] ^ key0, right, (left >> 32) ^ state[3] ^ key1, left};
      }
    }
    uint32_t* words = words_.data();
#pragma GCC unroll 4
    for (const auto& state : states) {
      const Lanes front = (state[0] & 0xFFFFFFFF) | (state[1] << 32);
      const Lanes back = (state[2] & 0xFFFFFFFF) | (state[3] << 32);
      const Lanes early = {front[0], back[0], front[1], back[1]};
      const Lanes late = {front[2], back[2], front[3], back[3]};
      std::memcpy(words, &early, sizeof(Lanes));
      std::memcpy(words + 8, &late, sizeof(Lanes));
      words += 16;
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

#pragma once

#include <array>
#include <cstdint>

/// \file
/// Counter-based random numbers (Philox 4x32-10). A value depends only on the seed, on how many
/// random calls were pushed before, and on its position: never on threads or timing.

namespace mx {

/// The identity of one random call.
struct RandomKey {
  uint64_t bits = 0;

  /// An independent key, the same for the same `index`.
  RandomKey derive(uint64_t index) const;
};

void seed_random(uint64_t seed);

/// The key for the next random call. Take it when pushing, not when running.
RandomKey next_random_key();

/// 128 random bits for each `(key, high, low)`.
inline std::array<uint32_t, 4> philox(RandomKey key, uint64_t high, uint64_t low) {
  const auto upper = [](uint64_t word) { return static_cast<uint32_t>(word >> 32); };
  const auto lower = [](uint64_t word) { return static_cast<uint32_t>(word); };
  std::array<uint32_t, 4> state = {lower(low), upper(low), lower(high), upper(high)};
  uint32_t key0 = lower(key.bits);
  uint32_t key1 = upper(key.bits);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * state[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * state[2];
    state = {upper(second) ^ state[1] ^ key0, lower(second), upper(first) ^ state[3] ^ key1, lower(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return state;
}

/// Draws from [0, bound) without bias, with the bits of any stream.
class DrawBelow {
 public:
  explicit DrawBelow(uint64_t bound) : bound_(bound), uneven_(-bound % bound) {}

  uint64_t operator()(auto& stream) const {
    uint64_t draw = stream.bits64();
    while (draw < uneven_) draw = stream.bits64();
    return draw % bound_;
  }

 private:
  uint64_t bound_;
  uint64_t uneven_;  ///< 2^64 mod bound: the draws that would favour low values.
};

/// An endless sequence of random numbers. Give each element, or each fixed block, its own `index`.
class RandomStream {
 public:
  RandomStream(RandomKey key, uint64_t index) : key_(key), index_(index) {}

  uint32_t bits32() {
    if (drawn_ % 4 == 0) block_ = philox(key_, index_, drawn_ / 4);
    return block_[drawn_++ % 4];
  }
  uint64_t bits64() {
    const uint64_t high = bits32();
    return (high << 32) | bits32();
  }
  /// Uniform in [0, 1).
  float uniform_float() { return static_cast<float>(bits32() >> 8) * 0x1p-24F; }
  double uniform() { return static_cast<double>(bits64() >> 11) * 0x1p-53; }
  /// Uniform in [0, bound), without bias.
  uint64_t below(uint64_t bound) { return bound <= 1 ? 0 : DrawBelow(bound)(*this); }
  /// Standard normal.
  double normal();

 private:
  RandomKey key_;
  uint64_t index_;
  uint64_t drawn_ = 0;
  std::array<uint32_t, 4> block_{};
};

}  // namespace mx

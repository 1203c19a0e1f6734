#include "mx/resource/random.h"

#include <atomic>
#include <cmath>
#include <numbers>
#include <random>

namespace mx {
namespace {

// Unseeded programs differ from run to run, as users of NumPy and MXNet expect.
std::atomic<uint64_t>& current_seed() {
  static std::atomic<uint64_t> seed = std::random_device()();
  return seed;
}

std::atomic<uint64_t> calls_since_seeding = 0;

}  // namespace

RandomKey RandomKey::derive(uint64_t index) const {
  // Streams never reach this counter, so keys and drawn values are independent.
  const std::array<uint32_t, 4> block = philox(*this, index, ~uint64_t{0});
  return {(uint64_t{block[0]} << 32) | block[1]};
}

void seed_random(uint64_t seed) {
  current_seed() = seed;
  calls_since_seeding = 0;
}

RandomKey next_random_key() { return RandomKey{current_seed()}.derive(calls_since_seeding++); }

uint64_t RandomStream::below(uint64_t bound) {
  if (bound <= 1) return 0;
  const uint64_t uneven = -bound % bound;  // 2^64 mod bound: the draws that would favour low values
  uint64_t draw = bits64();
  while (draw < uneven) draw = bits64();
  return draw % bound;
}

double RandomStream::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

}  // namespace mx

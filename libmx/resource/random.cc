#include "mx/resource/random.h"

#include <pthread.h>

#include <atomic>
#include <cmath>
#include <random>

namespace mx {
namespace {

// Unseeded programs differ from run to run, as users of NumPy and MXNet expect.
std::atomic<uint64_t>& current_seed() {
  static std::atomic<uint64_t> seed = std::random_device()();
  return seed;
}

std::atomic<uint64_t> calls_since_seeding = 0;
std::atomic<uint64_t> forks_since_seeding = 0;
/// Tells a forked child from its parent and its siblings, until it is seeded itself.
std::atomic<uint64_t> lineage = 0;
constinit thread_local uint64_t number_of_fork = 0;

[[maybe_unused]] const int parts_from_children =
    pthread_atfork([] { number_of_fork = ++forks_since_seeding; }, nullptr,
                   [] { lineage = RandomKey{lineage}.derive(number_of_fork).bits; });

/// Covers the bell curve with a stack of equally large layers, so that most draws need no logarithm.
class Ziggurat {
 public:
  Ziggurat() {
    widths_[0] = layer_area / height_at(tail_start);
    widths_[1] = tail_start;
    for (int layer = 2; layer < layers; ++layer) {
      const double below = widths_[layer - 1];
      widths_[layer] = std::sqrt(-2 * std::log((layer_area / below) + height_at(below)));
    }
  }

  double draw(RandomStream& stream) const {
    while (true) {
      const uint64_t bits = stream.bits64();
      const uint64_t layer = bits % layers;
      const double x = static_cast<double>(static_cast<int64_t>(bits) >> 11) * 0x1p-52 * widths_[layer];
      if (std::abs(x) < widths_[layer + 1]) return x;
      if (layer == 0) return std::copysign(draw_tail(stream), x);
      const double y = std::lerp(height_at(widths_[layer]), height_at(widths_[layer + 1]), stream.uniform());
      if (y < height_at(x)) return x;
    }
  }

 private:
  // With these the last layer ends at the top of the curve.
  static constexpr int layers = 128;
  static constexpr double tail_start = 3.442619855899;
  static constexpr double layer_area = 9.91256303526217e-3;

  static double height_at(double x) { return std::exp(-x * x / 2); }

  static double draw_tail(RandomStream& stream) {
    while (true) {
      const double excess = -std::log(1 - stream.uniform()) / tail_start;
      if (stream.uniform() < height_at(excess)) return tail_start + excess;
    }
  }

  std::array<double, layers + 1> widths_{};
};

}  // namespace

RandomKey RandomKey::derive(uint64_t index) const {
  // Streams never reach this counter, so keys and drawn values are independent.
  const std::array<uint32_t, 4> block = philox(*this, index, ~uint64_t{0});
  return {(uint64_t{block[0]} << 32) | block[1]};
}

void seed_random(uint64_t seed) {
  current_seed() = seed;
  calls_since_seeding = 0;
  forks_since_seeding = 0;
  lineage = 0;
}

RandomKey next_random_key() { return RandomKey{current_seed() ^ lineage}.derive(calls_since_seeding++); }

uint64_t RandomStream::below(uint64_t bound) {
  if (bound <= 1) return 0;
  const uint64_t uneven = -bound % bound;  // 2^64 mod bound: the draws that would favour low values
  uint64_t draw = bits64();
  while (draw < uneven) draw = bits64();
  return draw % bound;
}

double RandomStream::normal() {
  static const Ziggurat ziggurat;
  return ziggurat.draw(*this);
}

}  // namespace mx

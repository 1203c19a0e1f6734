#include "mx/resource/random.h"

#include <pthread.h>

#include <atomic>
#include <random>

#include "mx/resource/ziggurat.h"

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

double RandomStream::normal() { return Ziggurat::get().draw(*this); }

}  // namespace mx

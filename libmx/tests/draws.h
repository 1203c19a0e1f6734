#pragma once

#include <random>
#include <vector>

#include "mx/common/parallel.h"

namespace mx::test {

class Draws {
 public:
  explicit Draws(unsigned seed) : engine_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  int64_t one_of(std::initializer_list<int64_t> choices) {
    return choices.begin()[engine_() % choices.size()];
  }

  std::vector<double> numbers(int64_t count) {
    std::vector<double> values(count);
    for (double& value : values) value = static_cast<double>(between(-1000, 1000)) / 1024;
    return values;
  }

 private:
  std::mt19937 engine_;
};

template <class Body>
void for_each_seed(unsigned count, const Body& body) {
  const TeamScope team;
  const int threads = team_size();
  for (unsigned seed = 0; seed < count; ++seed) {
    Draws draws(seed);
    set_team_size(static_cast<int>(draws.one_of({1, 2, 3, 16, 31})));
    body(draws, seed);
  }
  set_team_size(threads);
}

}  // namespace mx::test

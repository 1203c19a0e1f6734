#include <array>
#include <future>
#include <random>
#include <thread>

#include "check.h"
#include "mx/engine/engine.h"

namespace mx::test {
namespace {

constexpr size_t cell_count = 12;
using Cells = std::array<uint64_t, cell_count>;

/// Mixes the cells that it reads into those that it writes, so that any change of order shows.
struct RandomTask {
  std::vector<size_t> reads;
  std::vector<size_t> writes;
  uint64_t salt;

  explicit RandomTask(std::mt19937_64& random) : reads(random() % 4), writes(random() % 3), salt(random()) {
    for (size_t& cell : reads) cell = random() % cell_count;
    for (size_t& cell : writes) cell = random() % cell_count;
  }

  uint64_t run(Cells& cells) const {
    uint64_t mixed = salt;
    for (const size_t cell : reads) mixed = (mixed * 6364136223846793005U) + cells[cell];
    if (salt % 8 == 0) std::this_thread::yield();  // gives a wrongly admitted task time to interfere
    for (const size_t cell : writes) cells[cell] = (cells[cell] * 31) + mixed;
    return mixed;
  }
};

// Returns whether the engine gave every task the inputs, and every cell the result, of running in order.
bool matches_running_in_order(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<RandomTask> tasks;
  while (tasks.size() < 3000) tasks.emplace_back(random);
  Cells expected_cells{};
  std::vector<uint64_t> expected_seen;
  for (const RandomTask& task : tasks) expected_seen.push_back(task.run(expected_cells));

  Cells cells{};
  std::vector<uint64_t> seen(tasks.size());
  std::array<engine::Variable, cell_count> variables;
  for (size_t index = 0; index < tasks.size(); ++index) {
    engine::Access access;
    for (const size_t cell : tasks[index].reads) access.reads.push_back(&variables[cell]);
    for (const size_t cell : tasks[index].writes) access.writes.push_back(&variables[cell]);
    const auto work = [&, index] { seen[index] = tasks[index].run(cells); };
    const uint64_t way = random() % 40;
    if (way == 0) {
      engine::run_here(work, access);
    } else if (way > 10 || !engine::try_run_here(work, access)) {
      engine::push(work, access, way % 3 == 0 ? engine::Lane::team : engine::Lane::serial);
    }
  }
  engine::wait_all();
  return cells == expected_cells && seen == expected_seen;
}

const Test one_pusher("random tasks give the results of running in order", [] {
  for (uint64_t seed = 0; seed < 20; ++seed) check(matches_running_in_order(seed));
});

const Test many_pushers("and do so while other threads push theirs", [] {
  std::array<bool, 4> matches{};
  std::vector<std::jthread> threads;
  for (size_t index = 0; index < matches.size(); ++index) {
    threads.emplace_back([&, index] { matches[index] = matches_running_in_order(100 + index); });
  }
  threads.clear();
  check(matches == std::array{true, true, true, true});
});

const Test failures("a failure reaches what depends on it, and lasts until that is overwritten", [] {
  engine::Variable failed;
  engine::Variable derived;
  engine::Variable unrelated;
  bool ran_dependent = false;
  bool ran_unrelated = false;
  engine::push([] { fail("broken kernel"); }, {{}, {&failed}});
  engine::push([&] { ran_dependent = true; }, {{&failed}, {&derived}});
  engine::push([&] { ran_unrelated = true; }, {{}, {&unrelated}});
  engine::run_here([] {}, {{&unrelated}, {}});
  check_fails("broken kernel", [&] { engine::run_here([] {}, {{&derived}, {}}); });
  check_fails("broken kernel", [&] { engine::run_here([] {}, {{&failed}, {}}); });
  engine::push([] {}, {{}, {{&failed, {0, 8}}}});
  check_fails("broken kernel", [&] { engine::run_here([] {}, {{&failed}, {}}); });
  engine::push([] {}, {{}, {{&failed, {8}}}});
  engine::run_here([] {}, {{&failed}, {}});
  engine::wait_all();
  check(ran_unrelated && !ran_dependent);
});

const Test unobserved_failure("waiting for all raises a failure that nothing reads", [] {
  engine::Variable variable;
  engine::push([] { fail("unseen"); }, {{}, {&variable}});
  check_fails("unseen", [] { engine::wait_all(); });
  engine::wait_all();
});

const Test asynchronous("an asynchronous task holds its variables, but no lane, until it is completed", [] {
  std::array<engine::Variable, 64> written;
  std::array<std::promise<engine::Completion>, 64> started;
  for (size_t index = 0; index < written.size(); ++index) {
    engine::push_async([&, index](const engine::Completion& complete,
                                  bool /*has_failed_input*/) { started[index].set_value(complete); },
                       {{}, {&written[index]}});
  }
  std::vector<engine::Completion> completions;
  for (auto& start : started) completions.push_back(start.get_future().get());
  check(!engine::try_run_here([] {}, {{written.data()}, {}}));
  completions[0](std::make_exception_ptr(Error("lost message")));
  for (size_t index = 1; index < written.size(); ++index) completions[index](nullptr);

  bool saw_failure = false;
  const auto pass_on = [&](const engine::Completion& complete, bool has_failed_input) {
    saw_failure = has_failed_input;
    complete(nullptr);
  };
  engine::push_async(pass_on, {{written.data()}, {&written[1]}});
  check_fails("lost message", [&] { engine::run_here([] {}, {{&written[1]}, {}}); });
  engine::wait_all();
  check(saw_failure);
});

}  // namespace
}  // namespace mx::test

#include <latch>
#include <mutex>
#include <set>
#include <thread>

#include "check.h"
#include "mx/common/parallel.h"
#include "mx/engine/engine.h"

// A task that waited for the team where it should not would hang these tests.

namespace mx::test {
namespace {

const engine::Demand cheap(engine::Lane::team, size_t{1} << 20);
const engine::Demand costly(engine::Lane::team, size_t{1} << 30);

class TeamOfThree {
 public:
  TeamOfThree() {
    engine::drain();
    set_team_size(3);
  }
  ~TeamOfThree() {
    engine::drain();
    set_team_size(former_size_);
  }

 private:
  int former_size_ = team_size();
};

/// A task that keeps the team from its start until `finish`.
class LongTask {
 public:
  explicit LongTask(engine::Demand demand, bool has_other_caller = true) {
    const auto work = [this] {
      has_started_.count_down();
      may_end_.wait();
    };
    const auto push = [&] { engine::push(work, {{}, {&variable_}}, demand); };
    has_other_caller ? std::thread(push).join() : push();
  }

  void wait_for_start() { has_started_.wait(); }
  void finish() {
    may_end_.count_down();
    engine::run_here([] {}, {{&variable_}, {}});
  }

 private:
  engine::Variable variable_;
  std::latch has_started_{1};
  std::latch may_end_{1};
};

const Test passing("cheap tasks pass another caller's costly one, with the team's parts on one thread", [] {
  const TeamOfThree team;
  engine::Variable variable;
  std::mutex mutex;
  std::set<std::pair<int64_t, int64_t>> parts;
  std::set<std::thread::id> threads;
  const auto work = [&] {
    parts.clear();
    threads.clear();
    parallel_for(1 << 20, 1, [&](int64_t begin, int64_t end) {
      const std::lock_guard lock(mutex);
      parts.emplace(begin, end);
      threads.insert(std::this_thread::get_id());
    });
  };
  check(engine::try_run_here(work, {{}, {&variable}}, cheap));
  const auto parts_of_team = std::exchange(parts, {});
  check(parts_of_team.size() == 3);

  LongTask large(costly);
  large.wait_for_start();
  const bool ran_at_once = engine::try_run_here(work, {{}, {&variable}}, cheap) && parts == parts_of_team;
  for (int link = 0; link < 3; ++link) engine::push(work, {{}, {&variable}}, cheap);
  engine::run_here([] {}, {{&variable}, {}});
  large.finish();
  check(ran_at_once && parts == parts_of_team && threads.size() == 1);
});

const Test passing_later("a cheap task in the queue passes a costly one that starts before it", [] {
  const TeamOfThree team;
  LongTask first(cheap);
  first.wait_for_start();
  LongTask second(costly);
  engine::Variable variable;
  engine::push([] {}, {{}, {&variable}}, cheap);
  first.finish();
  engine::run_here([] {}, {{&variable}, {}});
  second.finish();
});

const Test taking_turns("tasks of like cost, and those of one caller, take turns with the team", [] {
  const TeamOfThree team;
  for (const bool has_other_caller : {true, false}) {
    LongTask running(costly, has_other_caller);
    running.wait_for_start();
    const bool has_passed = engine::try_run_here([] {}, {}, has_other_caller ? costly : cheap);
    running.finish();
    check(!has_passed);
  }
});

}  // namespace
}  // namespace mx::test

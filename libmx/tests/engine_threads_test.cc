#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "check.h"
#include "mx/common/parallel.h"
#include "mx/engine/engine.h"

namespace mx::test {
namespace {

// Each task waits for the other, so this ends only if they run at the same time.
const Test side_by_side("tasks that only read a variable together run side by side", [] {
  engine::Variable shared;
  std::array<engine::Variable, 2> results;
  std::latch both_running(2);
  std::array<std::thread::id, 2> threads;
  for (size_t index = 0; index < 2; ++index) {
    const auto work = [&, index] {
      threads[index] = std::this_thread::get_id();
      both_running.arrive_and_wait();
    };
    engine::push(work, {{&shared}, {&results[index]}});
  }
  engine::wait_all();
  check(threads[0] != threads[1]);
});

const Test one_team("the team serves one task at a time, whichever thread runs it", [] {
  const int former_size = team_size();
  set_team_size(2);
  std::atomic<int> inside = 0;
  std::atomic<int> faults = 0;
  const auto work = [&] {
    if (++inside != 1 || available_threads() != 2) ++faults;
    std::this_thread::yield();
    --inside;
  };
  const auto call_often = [&] {
    engine::Variable variable;
    for (int round = 0; round < 300; ++round) {
      if (round % 3 == 0 || !engine::try_run_here(work, {{}, {&variable}}, engine::Lane::team))
        engine::push(work, {{}, {&variable}}, engine::Lane::team);
      if (round % 2 == 1) engine::run_here([] {}, {{&variable}, {}});
    }
  };
  {
    const std::array callers = {std::jthread(call_often), std::jthread(call_often), std::jthread(call_often)};
  }
  engine::wait_all();
  set_team_size(former_size);
  check(faults == 0);
});

// The first task ends only after the wait, so this hangs if the waiting thread takes it.
const Test helping("a waiting thread takes no task that it does not wait for", [] {
  for (int round = 0; round < 100; ++round) {
    engine::Variable unrelated;
    engine::Variable wanted;
    std::latch has_waited(1);
    engine::push([&] { has_waited.wait(); }, {{}, {&unrelated}});
    engine::push([] {}, {{}, {&wanted}});
    engine::run_here([] {}, {{&wanted}, {}});
    has_waited.count_down();
    engine::wait_all();
  }
});

int64_t threaded_sum() {
  engine::Variable variable;
  std::atomic<int64_t> total = 0;
  const auto work = [&] {
    parallel_for(1 << 20, 1, [&](int64_t begin, int64_t end) { total += end - begin; });
  };
  engine::push(work, {{}, {&variable}}, engine::Lane::team);
  engine::run_here([] {}, {{&variable}, {}});
  return total;
}

const Test forking("a child can compute, though other threads were computing at the fork", [] {
  std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) threaded_sum();
  });
  for (int round = 0; round < 10; ++round) {
    check(threaded_sum() == 1 << 20);
    const pid_t child = fork();
    if (child == 0) _exit(threaded_sum() == 1 << 20 ? 0 : 1);
    int status = -1;
    check(waitpid(child, &status, 0) == child && status == 0);
  }
});

}  // namespace
}  // namespace mx::test

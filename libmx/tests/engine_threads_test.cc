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

const Test held_back("a caller is held back while the queue holds too much memory", [] {
  engine::Variable variable;
  std::atomic<int> finished = 0;
  for (int pushed = 1; pushed <= 50; ++pushed) {
    const auto work = [&] {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      ++finished;
    };
    engine::push(work, {{}, {&variable}}, engine::Lane::serial, size_t{64} << 20);
    check(pushed - finished <= 2);
  }
  engine::wait_all();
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

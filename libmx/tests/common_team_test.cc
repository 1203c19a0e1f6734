#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "check.h"
#include "mx/common/parallel.h"

namespace mx::test {
namespace {

void check_each_task_runs_once(int64_t tasks, int threads) {
  std::vector<int> runs(tasks);
  std::vector<int64_t> by_member(threads);
  parallel_tasks(tasks, threads, [&](int64_t task, int member) {
    ++runs[task];
    ++by_member.at(member);
  });
  check(std::ranges::count(runs, 1) == tasks);
}

const Test once("each task runs once, whatever the size of the team", [] {
  for (int round = 0; round < 2000; ++round) {
    check_each_task_runs_once(round % 50, 1 + (round / 100 % 5));
    if (round % 333 == 0) release_team();
  }
});

const Test smaller("a small job takes only some of a large team", [] {
  const TeamScope team;
  const int threads = team_size();
  set_team_size(8);
  check(threads_for(1e3) == 1 && threads_for(5e4) == 3 && threads_for(1e9) == 8);
  for (int round = 0; round < 200; ++round) check_each_task_runs_once(20, 2 + (round % 7));
  set_team_size(threads);
});

const Test shared("two callers can want the team at once", [] {
  const auto work = [] {
    for (int round = 0; round < 500; ++round) check_each_task_runs_once(20, 3);
  };
  const std::jthread other(work);
  work();
});

const Test failure("a failure reaches the caller, and leaves the team usable", [] {
  for (const int64_t bad : {0, 7, 19}) {
    check_fails("task", [&] {
      parallel_tasks(20, 3, [&](int64_t task, int /*member*/) { require(task != bad, "task ", task); });
    });
    check_each_task_runs_once(20, 3);
  }
});

const Test alone("kernels inside a task work alone", [] {
  const TeamScope team;
  std::atomic<int> threads = 0;
  parallel_tasks(8, 2, [&](int64_t /*task*/, int /*member*/) { threads += available_threads(); });
  check(threads == 8 && available_threads() == team_size());
});

}  // namespace
}  // namespace mx::test

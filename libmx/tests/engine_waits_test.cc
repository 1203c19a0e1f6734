#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "check.h"
#include "mx/common/interrupt.h"
#include "mx/engine/engine.h"
#include "mx/storage/buffer.h"

namespace mx::test {
namespace {

/// A task that holds a variable until this object goes.
class Blocker {
 public:
  explicit Blocker(engine::Variable& variable) {
    std::latch has_started(1);
    const auto start = [&](engine::Completion complete, bool /*has_failed_input*/) {
      complete_ = std::move(complete);
      has_started.count_down();
    };
    engine::push_async(start, {{}, {&variable}});
    has_started.wait();
  }
  ~Blocker() { complete_(nullptr); }

 private:
  engine::Completion complete_;
};

const Test interrupts("an interrupted wait leaves no claim behind", [] {
  engine::Variable variable;
  {
    const Blocker blocker(variable);
    // It lets the first check pass, which comes before the wait.
    set_interrupt_check([] {
      static int checks = 0;
      require(++checks == 1, "stop");
    });
    check_fails("stop", [&] { engine::run_here([] {}, {{}, {&variable}}); });
    check_fails("stop", [] { engine::wait_all(); });
    check_fails("stop", [&] {
      while (true) engine::push([] {}, {{&variable}, {}});
    });
    set_interrupt_check(nullptr);
  }
  engine::wait_all();
  check(engine::try_run_here([] {}, {{}, {&variable}}));
});

// Each task of the other thread ends only once the next is queued.
const Test busy_queue("waiting for all tasks ends, though the queue is never empty", [] {
  std::latch is_busy(1);
  std::array<engine::Variable, 2> variables;
  std::jthread other([&](const std::stop_token& stop) {
    auto held = std::make_unique<Blocker>(variables[0]);
    is_busy.count_down();
    for (int turn = 1; !stop.stop_requested(); turn = 1 - turn)
      held = std::make_unique<Blocker>(variables[turn]);
  });
  is_busy.wait();
  engine::wait_all();
});

/// The most tasks that were unfinished at once, if none ends before the caller has had to wait for room.
int longest_queue(size_t result_bytes, size_t input_bytes) {
  static std::atomic<bool> may_end;
  const auto let_tasks_end = [] {
    may_end = true;
    may_end.notify_all();
  };
  may_end = false;
  set_interrupt_check(let_tasks_end);  // a push makes the check only while it waits
  engine::Variable variable;
  std::atomic<int> finished = 0;
  int longest = 0;
  for (int pushed = 1; pushed <= 50; ++pushed) {
    const auto work = [&, input = std::make_shared<Buffer>(input_bytes, Context())] {
      may_end.wait(false);
      ++finished;
    };
    engine::push(work, {{}, {&variable}}, engine::Lane::serial, result_bytes);
    longest = std::max(longest, pushed - finished);
  }
  set_interrupt_check(nullptr);
  let_tasks_end();
  engine::wait_all();
  return longest;
}

const Test held_results("a caller is held back while the queue holds too much memory",
                        [] { check(longest_queue(size_t{64} << 20, 0) == 2); });

const Test held_inputs("a caller is held back while queued tasks keep too many inputs alive",
                       [] { check(longest_queue(0, size_t{32} << 20) <= 6); });

const Test failing_start("a task whose start throws has failed", [] {
  engine::Variable variable;
  engine::push_async([](const engine::Completion&, bool) { fail("no start"); }, {{}, {&variable}});
  check_fails("no start", [&] { engine::run_here([] {}, {{&variable}, {}}); });
});

const Test late_dependent("raising the failure of an update does not set off what was queued on it", [] {
  engine::Variable failed;
  engine::Variable busy;
  bool has_run = false;
  {
    const Blocker blocker(busy);
    engine::push([] { fail("broken kernel"); }, {{&failed}, {&failed}});
    engine::push([&] { has_run = true; }, {{&failed}, {&busy}});
    check_fails("broken kernel", [&] { engine::run_here([] {}, {{&failed}, {}}); });
  }
  engine::wait_all();
  check(!has_run && !engine::is_whole(busy));
  engine::push([&] { has_run = true; }, {{&failed}, {&busy}});
  engine::wait_all();
  check(has_run);
});

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

const Test fork_in_task("a task may fork, and its child is told that it cannot compute", [] {
  engine::Variable variable;
  int status = -1;
  const auto work = [&] {
    if (const pid_t child = fork(); child != 0) {
      status = status_of(child);
      return;
    }
    check_fails("forked from inside a kernel", [] { engine::run_here([] {}, {}); });
    _exit(0);
  };
  engine::push(work, {{}, {&variable}});
  engine::push([] {}, {{&variable}, {}});
  engine::wait_all();
  check(status == 0);
});

}  // namespace
}  // namespace mx::test

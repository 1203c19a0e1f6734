#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <latch>
#include <thread>

#include "check.h"
#include "mx/common/fork.h"
#include "mx/common/threads.h"

namespace mx::test {
namespace {

bool is_asleep(pid_t thread) {
  std::string status;
  std::getline(std::ifstream(text("/proc/self/task/", thread, "/status")), status, '\0');
  require(!status.empty(), "cannot read the state of thread ", thread);
  return status.find("S (sleeping)") != std::string::npos;
}

/// Whether `in_child` ends and is true, after a fork that began while another thread was inside `hold`.
bool holds_in_child(FunctionRef<void(FunctionRef<void()>)> hold, FunctionRef<bool()> in_child) {
  const pid_t forker = thread_id();
  std::latch is_inside(1);
  std::atomic<bool> is_forking = false;
  const std::jthread holder([&] {
    hold([&] {
      is_inside.count_down();
      // The forker sleeps once it waits for this thread, or, if it did not, for its child.
      while (!is_forking || !is_asleep(forker)) std::this_thread::yield();
    });
  });
  is_inside.wait();
  is_forking = true;
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(in_child() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

const Test mutexes("a child finds a mutex free, and what it guards whole", [] {
  Mutex mutex;
  bool is_whole = true;
  const auto change = [&](FunctionRef<void()> linger) {
    const std::lock_guard lock(mutex);
    is_whole = false;
    linger();
    is_whole = true;
  };
  check(holds_in_child(change, [&] {
    const std::lock_guard lock(mutex);
    return is_whole;
  }));
});

int made_once(FunctionRef<void()> linger) {
  static const int value = (linger(), 7);
  return value;
}

const Test statics("a child finds no function-local static half made", [] {
  check(holds_in_child([](FunctionRef<void()> linger) { made_once(linger); },
                       [] { return made_once([] {}) == 7; }));
});

const Test call_mutexes("a child takes a CallMutex from a thread that it lacks", [] {
  CallMutex mutex;
  const auto hold = [&](FunctionRef<void()> linger) {
    const std::lock_guard outer(mutex);
    const std::lock_guard inner(mutex);
    linger();
  };
  check(holds_in_child(hold, [&] {
    hold([] {});
    return true;
  }));
});

}  // namespace
}  // namespace mx::test

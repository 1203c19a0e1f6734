#include "mx/engine/engine.h"

#include <unistd.h>

#include <cstdlib>

#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/common/fork.h"
#include "mx/common/threads.h"
#include "scheduler.h"

/// \file
/// The one scheduler of the process, and what becomes of it at a fork and at exit.

namespace mx::engine {
namespace {

// Never destroyed: finalizers use arrays while the process exits.
Scheduler* const instance = new Scheduler;

const ForkHandlers fork_handlers(
    ForkStage::engine, [] { instance->pause(); }, [] { instance->resume(); },
    [] { instance->resume_in_child(); });

// Workers must not run while the process destroys its globals. Later tasks run on their caller.
void shut_down() {
  instance->pause();
  instance->run_in_order();
  instance->resume();
}

// Exit handlers may still join threads that compute. Threads that nobody has joined by now must keep out of
// the libraries that are finalised next: OpenBLAS frees its buffers.
[[gnu::destructor]] void stop_remaining_threads() { instance->close_to_other_threads(); }

// An exit handler runs only after the globals made since it was registered are destroyed, and queued
// work may use those. The exiting thread's thread_local objects go before all of them.
struct ExitWatch {
  ~ExitWatch() {
    if (thread_id() == getpid()) shut_down();
  }
};

bool watch_for_exit() {
  constinit thread_local bool was_here = false;
  if (!std::exchange(was_here, true) && thread_id() == getpid()) {
    thread_local const ExitWatch watch;
  }
  return true;
}

// The thread that loads the library is usually the main one, even if others do all the pushing.
[[maybe_unused]] const bool loading_thread_watches = watch_for_exit();

bool wants_naive_engine() {
  const std::string type = environment_text("MXNET_ENGINE_TYPE");
  require(
      type.empty() || type == "NaiveEngine" || type == "ThreadedEngine" || type == "ThreadedEnginePerDevice",
      "MXNET_ENGINE_TYPE is '", type, "'; it must be NaiveEngine, ThreadedEngine or ThreadedEnginePerDevice");
  return type == "NaiveEngine";
}

// Set up on first use, since programs choose the engine after loading the library.
Scheduler& scheduler() {
  [[maybe_unused]] static const bool is_set_up = [] {
    if (wants_naive_engine()) instance->run_in_order();
    return std::atexit(shut_down) == 0;
  }();
  return *instance;
}

}  // namespace

void push(std::function<void()> work, const Access& access, Demand demand, size_t bytes) {
  watch_for_exit();
  scheduler().push(std::move(work), access, demand, bytes);
}

void push_async(AsyncStart start, const Access& access, size_t bytes) {
  watch_for_exit();
  scheduler().push_async(std::move(start), access, bytes);
}

bool try_run_here(FunctionRef<void()> work, const Access& access, Demand demand) {
  return scheduler().try_run_here(work, access, demand);
}

void run_here(FunctionRef<void()> work, const Access& access) { scheduler().run_here(work, access); }

void mark_failed(const std::exception_ptr& error, const Access& access) {
  scheduler().mark_failed(error, access);
}

void raise_if_failed(const Variable& variable) { scheduler().raise_if_failed(variable); }

void wait_all() { scheduler().wait_all(); }

void drain() { scheduler().drain(); }

uint64_t raised_failures() { return scheduler().raised_failures(); }

bool is_whole(const Variable& variable) { return scheduler().is_whole(variable); }

}  // namespace mx::engine

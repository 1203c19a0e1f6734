#include "mx/common/fork.h"

#include <pthread.h>

#include <array>
#include <ranges>

namespace mx {
namespace {

constinit thread_local int delay_depth = 0;
alignas(64) constinit std::atomic<int> delaying_threads = 0;
constinit std::atomic<int> is_forking = 0;  // an int, since waiting on one takes no lock

constinit std::mutex one_fork_at_a_time;
constinit thread_local int turn_depth = 0;
constinit std::array<const ForkHandlers*, 3> stages{};

constinit std::atomic<uint32_t> last_thread_number = 0;
constinit uint32_t last_inherited_number = 0;
constinit uint32_t forking_thread_number = 0;

uint32_t thread_number() {
  constinit thread_local uint32_t number = 0;
  return number != 0 ? number : number = ++last_thread_number;
}

bool is_in_this_process(uint32_t thread) {
  return thread > last_inherited_number || (thread != 0 && thread == forking_thread_number);
}

void stop_delaying() {
  --delaying_threads;
  if (is_forking != 0) delaying_threads.notify_all();
}

// Not a recursive_mutex: a child cannot unlock that, since its thread has another id.
void take_turn() {
  if (turn_depth++ == 0) one_fork_at_a_time.lock();
}

void end_turn() {
  if (--turn_depth == 0) one_fork_at_a_time.unlock();
}

void before_fork() {
  take_turn();
  for (const ForkHandlers* stage : stages) {
    if (stage != nullptr && stage->before != nullptr) stage->before();
  }
  delay_forks();  // lets this thread through, in the handlers of other libraries too
  is_forking = 1;
  for (int count = delaying_threads; count > 1; count = delaying_threads) delaying_threads.wait(count);
}

void after_fork(ForkHandlers::Handler ForkHandlers::* handler) {
  is_forking = 0;
  is_forking.notify_all();
  allow_forks();
  for (const ForkHandlers* stage : std::views::reverse(stages)) {
    if (stage != nullptr && stage->*handler != nullptr) (stage->*handler)();
  }
  end_turn();
}

void in_child() {
  delaying_threads = 1;  // others may have been counted for a moment on their way to waiting
  forking_thread_number = thread_number();
  last_inherited_number = last_thread_number;
  after_fork(&ForkHandlers::in_child);
}

[[maybe_unused]] const int is_watching =
    pthread_atfork(before_fork, [] { after_fork(&ForkHandlers::in_parent); }, in_child);

}  // namespace

void delay_forks() noexcept {
  if (delay_depth++ > 0) return;
  ++delaying_threads;
  while (is_forking != 0) [[unlikely]] {
    stop_delaying();
    is_forking.wait(1);
    ++delaying_threads;
  }
}

void allow_forks() noexcept {
  if (--delay_depth == 0) stop_delaying();
}

// The handlers that were registered last prepare first.
void serialise_fork_handlers() noexcept { pthread_atfork(take_turn, end_turn, end_turn); }

void CallMutex::lock() {
  const uint32_t self = thread_number();
  for (uint32_t holder = holder_; holder != self; holder = holder_) {
    if (is_in_this_process(holder)) {
      holder_.wait(holder);
    } else if (holder_.compare_exchange_strong(holder, self)) {
      depth_ = 0;
    }
  }
  ++depth_;
}

void CallMutex::unlock() {
  if (--depth_ > 0) return;
  holder_ = 0;
  holder_.notify_all();
}

ForkHandlers::ForkHandlers(ForkStage stage, Handler before_fork, Handler parent, Handler child) noexcept
    : before(before_fork), in_parent(parent), in_child(child) {
  stages[static_cast<size_t>(stage)] = this;
}

}  // namespace mx

// The compiler guards each function-local static with a lock, which a child could inherit too. The linker's
// --wrap sends those calls here.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
extern "C" {

int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);
void __real___cxa_guard_abort(void* guard);

int __wrap___cxa_guard_acquire(void* guard) {
  mx::delay_forks();
  const int must_initialise = __real___cxa_guard_acquire(guard);
  if (must_initialise == 0) mx::allow_forks();
  return must_initialise;
}

void __wrap___cxa_guard_release(void* guard) {
  __real___cxa_guard_release(guard);
  mx::allow_forks();
}

void __wrap___cxa_guard_abort(void* guard) {
  __real___cxa_guard_abort(guard);
  mx::allow_forks();
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)

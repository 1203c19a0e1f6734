#pragma once

#include <chrono>

/// \file
/// Lets the host end a long wait, as for Ctrl-C. The check may run any code and call the library, so a thread
/// must hold no Mutex and no variable of the engine when it makes one.

namespace mx {

/// Throws to end the wait.
using InterruptCheck = void (*)();

constexpr std::chrono::milliseconds interrupt_period(100);

/// Sets the check for this thread's waits, or null, and returns the one before.
InterruptCheck set_interrupt_check(InterruptCheck check);

bool can_be_interrupted();

/// Whether this thread has a check, and has made none for a period.
bool is_interrupt_check_due();

/// Makes the check if there is one, due or not.
void check_for_interrupt_now();

/// Makes the check if it is due.
void check_for_interrupt();

/// The same, without `lock` meanwhile.
template <class Lock>
void check_for_interrupt(Lock& lock) {
  if (!is_interrupt_check_due()) return;
  lock.unlock();
  try {
    check_for_interrupt_now();
  } catch (...) {
    lock.lock();
    throw;
  }
  lock.lock();
}

/// Waits for `condition`, but not past the next check.
template <class Condition, class Lock>
void wait_until_next_check(Condition& condition, Lock& lock) {
  if (can_be_interrupted()) {
    condition.wait_for(lock, interrupt_period);
  } else {
    condition.wait(lock);
  }
}

/// A scope whose waits must run to their end.
class Uninterrupted {
 public:
  Uninterrupted() : check_(set_interrupt_check(nullptr)) {}
  ~Uninterrupted() { set_interrupt_check(check_); }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;

 private:
  InterruptCheck check_;
};

}  // namespace mx

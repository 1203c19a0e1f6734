#include "mx/common/interrupt.h"

#include <utility>

namespace mx {
namespace {

using Clock = std::chrono::steady_clock;

constinit thread_local InterruptCheck current_check = nullptr;
constinit thread_local bool is_checking = false;
constinit thread_local Clock::time_point next_check;

struct Checking {
  Checking() { is_checking = true; }
  ~Checking() {
    is_checking = false;
    next_check = Clock::now() + interrupt_period;
  }
};

}  // namespace

InterruptCheck set_interrupt_check(InterruptCheck check) { return std::exchange(current_check, check); }

bool can_be_interrupted() { return current_check != nullptr && !is_checking; }

bool is_interrupt_check_due() { return can_be_interrupted() && Clock::now() >= next_check; }

void check_for_interrupt_now() {
  if (!can_be_interrupted()) return;
  const Checking checking;
  current_check();
}

void check_for_interrupt() {
  if (is_interrupt_check_due()) check_for_interrupt_now();
}

}  // namespace mx

#pragma once

#include <functional>
#include <thread>

namespace mx {

/// Starts a thread that leaves signals to the host program's threads.
std::thread start_without_signals(std::function<void()> body);

/// The kernel's number for this thread. glibc has `gettid` only from 2.30 on.
int thread_id();

/// Tells the core that this thread is in a loop that waits for another.
inline void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace mx

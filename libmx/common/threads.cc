#include "mx/common/threads.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <system_error>

#include "mx/common/error.h"
#include "mx/common/signals.h"

namespace mx {

int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

SignalsBlocked::SignalsBlocked() {
  sigset_t signals;
  sigemptyset(&signals);
  // Not all: crash handlers, profilers and garbage collectors aim others at particular threads.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD, SIGALRM, SIGWINCH})
    sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &former_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &former_, nullptr); }

std::thread start_without_signals(std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error& error) {
    fail("cannot start a thread: ", error.code().message(),
         "; the limit on threads (ulimit -u) or on memory is reached");
  }
}

}  // namespace mx

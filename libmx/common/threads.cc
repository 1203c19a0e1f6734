#include "mx/common/threads.h"

#include <pthread.h>

#include <csignal>

namespace mx {

std::thread start_without_signals(std::function<void()> body) {
  return std::thread([body = std::move(body)] {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGALRM}) sigaddset(&signals, signal);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    body();
  });
}

}  // namespace mx

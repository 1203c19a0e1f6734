#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "core_shares.h"
#include "mx/common/function_ref.h"

namespace mx {

/// Threads that help a caller through a list of tasks. The caller never waits for one to arrive: it
/// takes over the share of a thread that is asleep or has lost its core.
class Team {
 public:
  using Body = FunctionRef<void(int64_t task, int member)>;

  /// Runs each task once, and rethrows a failure. The caller is member 0, and works alone if the team is
  /// busy.
  void run(int members, int64_t tasks, Body body);
  /// Ends the threads. The next `run` starts them again.
  void release();

 private:
  class Job;

  void resize(int members);
  void serve(int member, uint32_t round);
  void announce();
  void wait_for_round_after(uint32_t round);

  std::mutex in_use_;
  std::vector<std::thread> helpers_;
  CoreShares cores_;
  alignas(64) std::atomic<uint32_t> round_ = 0;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<bool> is_stopping_ = false;
  alignas(64) std::atomic<int> helpers_in_job_ = 0;
};

}  // namespace mx

#pragma once

#include <sched.h>

#include <span>
#include <thread>
#include <vector>

namespace mx {

/// Keeps the members of a team on different cores. Left alone, Linux may wake a thread on the core of its
/// waker and leave it there for seconds. The caller's cores are dealt out among the members; the caller
/// itself is never moved.
class CoreShares {
 public:
  /// Moves a helper away if the calling thread has come to one of its cores.
  void make_room_for_caller(std::span<std::thread> helpers);
  /// For new helpers.
  void forget() { *this = {}; }

 private:
  void deal(const cpu_set_t& cores, std::span<std::thread> helpers);
  void assign(std::span<std::thread> helpers, size_t helper, size_t share);

  cpu_set_t cores_{};
  std::vector<cpu_set_t> shares_;
  std::vector<size_t> share_of_helper_;
  size_t share_of_caller_ = 0;
  int caller_core_ = -1;
};

}  // namespace mx

#pragma once

#include <cstdint>

#include "mx/common/function_ref.h"

namespace mx {

/// The cores that this process may use, by its affinity and its cgroup's quota.
int usable_cores();

/// The size of the one team that runs threaded kernels: OMP_NUM_THREADS, or all usable cores.
int team_size();
void set_team_size(int threads);

/// The threads that a kernel may use from here: the team inside a TeamScope, otherwise one.
int available_threads();

/// As many of `available_threads` as `work`, in elements touched, can keep busy.
int threads_for(double work);

/// The size of the cache that a core has to itself, which kernels cut their work to fit.
int64_t core_cache_bytes();
int64_t first_level_cache_bytes();

/// Lends the team to the current thread. The engine lets one thread at a time do so.
class TeamScope {
 public:
  TeamScope();
  ~TeamScope();
  TeamScope(const TeamScope&) = delete;
  TeamScope& operator=(const TeamScope&) = delete;

 private:
  bool had_team_;
};

/// Kernels on the current thread cut their work as for the team, and so give the same bits, but this thread
/// does all the parts. The team stays free for another.
class SoloScope {
 public:
  SoloScope();
  ~SoloScope();
  SoloScope(const SoloScope&) = delete;
  SoloScope& operator=(const SoloScope&) = delete;

 private:
  TeamScope as_if_with_team_;
  bool was_solo_;
};

/// Ends the team's threads, which a forked child would not inherit. They start again when needed.
void release_team();

/// Calls `body(task, member)` for each task in [0, count). `threads` comes from `threads_for`. Each member
/// takes a run of tasks in order, then helps the others, so results must not depend on `member`.
void parallel_tasks(int64_t count, int threads, FunctionRef<void(int64_t, int)> body);

/// Calls `body(begin, end)` on ranges that cover [0, count), side by side where that pays.
/// `item_cost` is roughly the number of elements that one item touches. `body` may throw.
void parallel_for(int64_t count, int64_t item_cost, FunctionRef<void(int64_t, int64_t)> body);

/// Like `parallel_for`, calling `body(index)` for each item.
template <class Body>
void parallel_each(int64_t count, int64_t item_cost, const Body& body) {
  parallel_for(count, item_cost, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

}  // namespace mx

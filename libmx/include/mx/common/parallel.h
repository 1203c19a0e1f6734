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

/// Ends the OpenMP threads that the current thread started. A forked child would wait for them.
void release_team();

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

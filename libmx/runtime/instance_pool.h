#pragma once

#include <list>
#include <thread>

#include "mx/common/fork.h"
#include "mx/common/parallel.h"
#include "mx/runtime/instance.h"

namespace mx {

/// A few idle instances, which keep their arenas and packed weights for the next call.
class InstancePool : public std::enable_shared_from_this<InstancePool> {
 public:
  /// An instance that returns to the pool when its last owner lets go. Its work may still be queued
  /// then, so only the same thread gets it again: threads must not wait for each other's arenas.
  std::shared_ptr<Instance> lend(const std::shared_ptr<const Program>& program, Context context) {
    std::list<Idle> lent;
    {
      const std::lock_guard lock(mutex_);
      const auto found = std::ranges::find_if(idle_, [&](const Idle& idle) {
        return &idle.instance.program() == program.get() && idle.thread == std::this_thread::get_id();
      });
      if (found != idle_.end()) lent.splice(lent.end(), idle_, found);
    }
    if (lent.empty()) lent.push_back({Instance(program, context), std::this_thread::get_id()});
    Instance* instance = &lent.front().instance;
    return {instance, [pool = shared_from_this(), lent = std::move(lent)](Instance* /*instance*/) mutable {
              pool->take_back(lent);
            }};
  }

 private:
  struct Idle {
    Instance instance;
    std::thread::id thread;
  };

  void take_back(std::list<Idle>& lent) {
    lent.front().instance.detach();
    const std::lock_guard lock(mutex_);
    idle_.splice(idle_.begin(), lent);
    // The oldest is destroyed with `lent`, outside the lock.
    if (std::ssize(idle_) > 2 + usable_cores()) lent.splice(lent.end(), idle_, std::prev(idle_.end()));
  }

  Mutex mutex_;
  std::list<Idle> idle_;  // the most recently used first
};

}  // namespace mx

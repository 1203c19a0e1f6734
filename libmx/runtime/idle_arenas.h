#pragma once

#include <array>
#include <thread>

#include "mx/common/fork.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

/// The arenas of the last passes, for the next of any shapes: fresh memory costs page faults.
class IdleArenas {
 public:
  /// One of at least that size, which is new if none is at hand.
  NDArray take(size_t bytes);
  /// Its work may still be queued.
  void put(NDArray arena) noexcept;
  void take_all_from(IdleArenas& other);

 private:
  struct Idle {
    NDArray arena;
    std::thread::id thread;
  };

  Mutex mutex_;
  std::array<Idle, 2> idle_;  // the most recently used first
};

}  // namespace mx

#pragma once

#include <list>
#include <thread>

#include "mx/common/fork.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

/// The large arenas of a program's last passes, for the next ones of any shapes: fresh memory costs page
/// faults. Together with those that are lent, they never take more than was once lent at one time.
class IdleArenas {
 public:
  /// The memory pool serves smaller ones as well.
  static constexpr size_t least_bytes = size_t{1} << 20;

  struct Arena {
    NDArray memory;
    std::thread::id last_user;
  };
  /// Holds one arena, or none. As a node of the list, it can be given back without allocating.
  using Loan = std::list<Arena>;

  /// A pass that `keeps` its arena for a backward pass gets none that is far too large.
  Loan lend(size_t bytes, bool keeps);
  /// Its work may still be queued.
  void take_back(Loan loan) noexcept;
  void take_all_from(IdleArenas& other);

 private:
  Mutex mutex_;
  std::list<Arena> idle_;  // the most recently used first
  size_t owned_bytes_ = 0;
  size_t lent_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace mx

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "mx/common/function_ref.h"
#include "mx/common/small_vector.h"

/// \file
/// The dependency engine. Tasks name the variables that they read and write, and the result is
/// as if they had run one by one in the order of pushing.
///
/// A task that throws leaves its failure on the variables that it writes. Tasks that read those are
/// skipped and pass it on. The next wait raises it, once.

namespace mx::engine {

struct Claim;
struct Failure;

/// Something that tasks read and write. It must outlive them; a task usually owns it.
class Variable {
 public:
  /// The number of writes pushed so far, finished or not.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }

 private:
  friend class Dependencies;

  std::atomic<uint64_t> version_ = 0;
  int readers_ = 0;
  bool has_writer_ = false;
  Claim* first_waiting_ = nullptr;
  Claim* last_waiting_ = nullptr;
  std::shared_ptr<Failure> failure_;
};

/// The variables of one task. One may appear several times, and in both lists.
struct Access {
  SmallVector<Variable*> reads;
  SmallVector<Variable*> writes;
};

enum class Lane : uint8_t {
  serial,  ///< Uses one thread, so several such tasks run side by side.
  team,    ///< May use `parallel_for`. One runs at a time, so cores are not oversubscribed.
};

/// Queues `work`. Blocks first while the queue holds too many tasks or too many `bytes`.
void push(std::function<void()> work, const Access& access, Lane lane = Lane::serial, size_t bytes = 0);

/// Runs `work` on this thread if that needs no waiting. A failure is stored, as by `push`.
bool try_run_here(FunctionRef<void()> work, const Access& access);

/// Waits for the variables, then runs `work` on this thread. Raises a failure of one that it reads.
void run_here(FunctionRef<void()> work, const Access& access);

/// Waits for every task, and raises the oldest failure that no wait has raised yet.
void wait_all();

}  // namespace mx::engine

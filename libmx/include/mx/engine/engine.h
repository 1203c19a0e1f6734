#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

#include "mx/common/function_ref.h"
#include "mx/common/small_vector.h"
#include "mx/engine/extent.h"

/// \file
/// The dependency engine. Tasks name the variables that they read and write, and the result is
/// as if they had run one by one in the order of pushing.
///
/// A task that throws leaves its failure on the variables that it writes. Tasks that read those are
/// skipped and pass it on, and waits raise it. That lasts until the failed bytes are overwritten.
///
/// A variable that was being updated keeps its values instead, so that a bad batch does not cost the weights.
/// Its failure ends once a wait has raised it. A write is an update if a task has read the old values.
///
/// A thread that waits may itself run the tasks that it waits for.

namespace mx::engine {

struct Claim;
struct Failure;

/// Something that tasks read and write. It must outlive them; a task usually owns it.
class Variable {
 public:
  /// The number of writes pushed so far, finished or not.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }

  /// For the results of a pass, which no write updates: after a failure they would be those of the last one.
  void set_holds_results(bool holds) { holds_results_ = holds; }
  /// For memory that starts without values. Writes to bytes that have had none are no updates either.
  void set_starts_blank(bool is_blank) { starts_blank_ = is_blank; }

 private:
  friend class Dependencies;

  std::atomic<uint64_t> version_ = 0;
  int readers_ = 0;
  bool has_writer_ = false;
  bool was_read_ = false;  // by a task, since the last write
  std::atomic<bool> holds_results_ = false;
  std::atomic<bool> starts_blank_ = false;
  Claim* first_waiting_ = nullptr;
  Claim* last_waiting_ = nullptr;
  std::shared_ptr<Failure> failure_;
  ByteSet failed_bytes_;
  Extent unwritten_bytes_;  // it may hold written ones too, but not at its ends
};

/// A task claims the whole variable, whichever bytes of it it writes.
struct Write {
  Write(Variable* target = nullptr, Extent bytes = {}) : variable(target), extent(bytes) {}

  Variable* variable;
  Extent extent;
};

/// The variables of one task. One may appear several times, and in both lists.
struct Access {
  SmallVector<Variable*> reads;
  SmallVector<Write> writes;
};

enum class Lane : uint8_t {
  serial,  ///< Uses one thread, so several such tasks run side by side.
  team,    ///< May use `parallel_for`. One runs at a time, so cores are not oversubscribed.
};

/// What a task needs in order to run.
struct Demand {
  Demand(Lane wanted_lane = Lane::serial, size_t touched_bytes = 0)
      : lane(wanted_lane), cost(touched_bytes) {}

  Lane lane;
  /// The bytes that it touches. A task does not wait for the team while another thread's far costlier task
  /// has it, but runs beside that on one thread, with the same results.
  size_t cost;
};

/// Queues `work`. Blocks first while the queue holds too many tasks or too many `bytes`.
void push(std::function<void()> work, const Access& access, Demand demand = {}, size_t bytes = 0);

/// Ends a task of `push_async`, with its failure or with null. Call it once, from any thread.
using Completion = std::function<void(std::exception_ptr)>;
using AsyncStart = std::function<void(Completion complete, bool has_failed_input)>;

/// Queues work that goes on outside the engine, such as a message, and so occupies no lane. The task holds
/// its variables from `start`, which must be quick and not throw, until `complete`; whoever calls that keeps
/// them alive. It starts even if an input has failed, and then passes that failure on.
/// Completing must not depend on pushing or waiting, since a fork or a full queue holds those back.
void push_async(AsyncStart start, const Access& access, size_t bytes = 0);

/// Runs `work` on this thread if it need not wait for its variables or its lane. A failure is stored, as by
/// `push`.
bool try_run_here(FunctionRef<void()> work, const Access& access, Demand demand = {});

/// Waits for the variables, then runs `work` on this thread. Raises a failure of one that it reads.
void run_here(FunctionRef<void()> work, const Access& access);

/// Waits for the variables, and leaves on them an error that the caller raises itself.
void mark_failed(const std::exception_ptr& error, const Access& access);

/// Raises the failure of a variable's bytes, unless a task may yet overwrite them. It does not wait.
void raise_if_failed(const Variable& variable);

/// Waits for every task, and raises the oldest failure that no wait has raised yet.
void wait_all();

/// Waits for every task, and leaves failures to the next wait. Inside a task it does nothing.
void drain();

/// How many failures waits have raised.
uint64_t raised_failures();

/// Whether every write that was pushed to it has finished, and none has failed or been skipped.
bool is_whole(const Variable& variable);

/// Whether this thread is running a task, or freeing what one owned. It must then not wait for the host
/// language, whose lock may be held by a thread that waits for the task.
bool is_in_task();

}  // namespace mx::engine

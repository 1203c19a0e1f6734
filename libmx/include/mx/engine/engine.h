#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

#include "mx/common/function_ref.h"
#include "mx/common/small_vector.h"

/// \file
/// The dependency engine. Tasks name the variables that they read and write, and the result is
/// as if they had run one by one in the order of pushing.
///
/// A task that throws leaves its failure on the variables that it writes. Tasks that read those are
/// skipped and pass it on. The next wait raises it, once. Tasks that were pushed before then are still
/// skipped.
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

/// Ends a task of `push_async`, with its failure or with null. Call it once, from any thread.
using Completion = std::function<void(std::exception_ptr)>;
using AsyncStart = std::function<void(Completion complete, bool has_failed_input)>;

/// Queues work that goes on outside the engine, such as a message, and so occupies no lane. The task holds
/// its variables from `start`, which must be quick and not throw, until `complete`; whoever calls that keeps
/// them alive. It starts even if an input has failed, and then passes that failure on.
/// Completing must not depend on pushing or waiting, since a fork or a full queue holds those back.
void push_async(AsyncStart start, const Access& access, size_t bytes = 0);

/// Runs `work` on this thread if neither its variables nor its lane are taken. A failure is stored, as by
/// `push`.
bool try_run_here(FunctionRef<void()> work, const Access& access, Lane lane = Lane::serial);

/// Waits for the variables, then runs `work` on this thread. Raises a failure of one that it reads.
void run_here(FunctionRef<void()> work, const Access& access);

/// Waits for every task, and raises the oldest failure that no wait has raised yet.
void wait_all();

/// Waits for every task, and leaves failures to the next wait. Inside a task it does nothing.
void drain();

/// How many failures waits have raised. New tasks are no longer kept from what those left unwritten.
uint64_t raised_failures();

/// Whether every write that was pushed to it has finished, and none has failed or been skipped.
bool is_whole(const Variable& variable);

}  // namespace mx::engine

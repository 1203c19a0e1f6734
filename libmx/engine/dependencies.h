#pragma once

#include <exception>
#include <span>
#include <thread>

#include "backlog.h"
#include "mx/engine/engine.h"

namespace mx::engine {

struct Failure {
  std::exception_ptr error;
  uint64_t raised_as = 0;  // its number among the failures that waits have raised; 0 until then

  bool was_raised() const { return raised_as != 0; }
  bool was_raised_by(uint64_t raised_failures) const { return was_raised() && raised_as <= raised_failures; }
};

struct Task;

/// A task's place in the queue of one variable.
struct Claim {
  Variable* variable = nullptr;
  bool writes = false;
  Task* task = nullptr;
  Claim* next = nullptr;
};

struct Task {
  explicit Task(const Access& variables);

  Access access;
  SmallVector<Claim> claims;  // one for each distinct variable
  size_t missing_claims = 0;
  std::function<void()> work;  // empty if the caller waits to run it
  Demand demand;
  std::thread::id caller;  // the thread that queued it
  size_t bytes = 0;
  AsyncStart start;                    // set instead of `work` if another thread ends the task
  std::shared_ptr<Failure> inherited;  // what it then passes on
  Backlog::Epoch epoch = Backlog::always;
  uint64_t raised_before = 0;  // failures that had been raised when it was pushed
  Task* next_ready = nullptr;
};

/// Who may use which variable: many readers or one writer, first come first served.
/// Not synchronised; the scheduler calls it under its lock.
class Dependencies {
 public:
  using ReadyCallback = FunctionRef<void(Task&)>;

  /// Queues the task on its variables. Returns whether it holds them all already.
  static bool enqueue(Task& task);
  /// Gives up the task's variables, and reports each task that now holds all of its own.
  static void release(Task& task, ReadyCallback on_ready);

  /// Whether a task could have them all at once.
  static bool are_free(const Access& access);
  /// Takes the variables without a Task if all are free; otherwise takes none.
  static bool try_acquire(const Access& access);
  static void release(const Access& access, ReadyCallback on_ready);

  /// A failure of a variable that `access` reads. A skipped update does not count if its failure is among the
  /// first `raised_before` raised.
  static std::shared_ptr<Failure> inherited_failure(const Access& access, uint64_t raised_before);
  /// Notes how a task has ended; `failure` is null if it succeeded.
  static void record_end(const Access& access, const std::shared_ptr<Failure>& failure, bool was_skipped);
  static void record_success(std::span<const Write> writes);
  /// The failure of bytes that no pending task may overwrite, or null.
  static std::shared_ptr<Failure> lasting_failure(const Variable& variable);
  static bool is_whole(const Variable& variable);

 private:
  static bool is_free(const Variable& variable, bool to_write);
  static void take(Variable& variable, bool to_write);
  static void give_back(Variable& variable, bool wrote);
  static void admit_waiting(Variable& variable, ReadyCallback on_ready);
};

}  // namespace mx::engine

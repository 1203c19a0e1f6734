#pragma once

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "backlog.h"
#include "dependencies.h"

namespace mx::engine {

/// Decides which thread runs which task, and when. Once it has accepted a task it needs no memory to finish
/// it, so a failed allocation never leaves a variable taken.
class Scheduler {
 public:
  Scheduler();

  // As in engine.h.
  void push(std::function<void()> work, const Access& access, Demand demand, size_t bytes);
  void push_async(AsyncStart start, const Access& access, size_t bytes);
  bool try_run_here(FunctionRef<void()> work, const Access& access, Demand demand);
  void run_here(FunctionRef<void()> work, const Access& access);
  void mark_failed(const std::exception_ptr& error, const Access& access);
  void raise_if_failed(const Variable& variable);
  void wait_all();
  void drain();
  uint64_t raised_failures() const { return raised_failures_; }
  bool is_whole(const Variable& variable);

  /// From now on each task runs on its caller.
  void run_in_order() { runs_in_order_ = true; }

  /// Finishes all tasks and ends all threads, and returns with the lock held. From inside a task, which
  /// others may be waiting for, it only takes the lock.
  void pause();
  void resume();
  void resume_in_child();

  /// Finishes all tasks. Any other thread that comes with one waits for good.
  void close_to_other_threads();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Awaited = FunctionRef<bool(const Task&)>;

  struct Queue {
    Task* first_ready = nullptr;
    Task* last_ready = nullptr;
    std::condition_variable has_work;
    std::vector<std::thread> workers;
  };

  Queue& queue_of(Lane lane) { return queues_[static_cast<size_t>(lane)]; }

  // Accepting tasks.
  bool may_enter() const;
  Lock admit();
  Lock admit(Task& task);
  bool has_room();
  Backlog::Epoch begin_work();
  void end_work(Backlog::Epoch epoch);
  void enqueue(Lock& lock, std::unique_ptr<Task>& task, size_t bytes);
  void acquire(Lock& lock, Task& task);

  // Waiting.
  void help_until(Lock& lock, FunctionRef<bool()> is_done, Awaited is_awaited);
  void help_with_all(Lock& lock);
  void wait_interruptibly(Lock& lock, const Access& access);

  // Running.
  bool can_start(Lane lane);
  void wake_worker(Lane lane);
  bool goes_beside_team(Demand demand, std::thread::id caller) const;
  void let_cheap_tasks_pass(const Task& costly);
  void on_lane(Lane lane, Demand demand, FunctionRef<void()> body);
  void make_ready(Task& task);
  void add_to_lane(Task& task);
  void release(Task& task);
  void execute(Lock& lock, FunctionRef<void()> work, const Access& access, uint64_t raised_before);
  std::shared_ptr<Failure> failure_to_pass_on(const Access& access, uint64_t raised_before);
  std::shared_ptr<Failure> keep_failure(const std::exception_ptr& error);
  void mark_raised(Failure& failure);
  void start_async(Lock& lock, Task* task);
  void complete_async(Task* task, const std::exception_ptr& error);
  void run_next(Lock& lock, Lane lane);

  // Workers.
  void start_workers(Lane lane);
  void serve(Lane lane);
  void stop_workers(Lock& lock);

  std::mutex mutex_;
  std::condition_variable progress_;  // a task has finished, or a pause has ended
  std::array<Queue, 2> queues_;
  std::vector<std::shared_ptr<Failure>> failures_;
  std::shared_ptr<Failure> spare_failure_;  // for when there is no memory for a new one
  std::atomic<uint64_t> raised_failures_ = 0;
  Backlog backlog_;
  size_t active_tasks_ = 0;  // queued ones that are ready or running, and so will end without help
  size_t queued_bytes_ = 0;
  size_t least_used_bytes_ = 0;  // of the pool, since no task was active
  std::thread::id only_thread_;
  std::thread::id first_caller_;  // of queued tasks for the team
  bool has_several_callers_ = false;
  std::thread::id team_caller_;  // of the queued task that has the team
  size_t passing_cost_ = 0;      // tasks that cost less do not wait for that one
  std::atomic<bool> runs_in_order_ = false;
  bool is_team_taken_ = false;
  bool is_paused_ = false;
  bool is_stopping_ = false;
  bool was_forked_in_task_ = false;
};

}  // namespace mx::engine

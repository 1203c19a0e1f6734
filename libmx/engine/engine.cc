#include "mx/engine/engine.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

#include "dependencies.h"
#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/common/parallel.h"
#include "mx/common/threads.h"
#include "mx/engine/in_task.h"
#include "mx/storage/device.h"

namespace mx::engine {
namespace {

constexpr size_t most_queued_tasks = 1024;
constexpr size_t most_queued_bytes = size_t{128} << 20;
constexpr size_t most_kept_failures = 64;

using Lock = std::unique_lock<std::mutex>;

// Tasks that this thread is inside of. Such a thread must not wait for the queue to drain.
thread_local int running_tasks = 0;

bool wants_naive_engine() {
  const std::string type = environment_text("MXNET_ENGINE_TYPE");
  require(
      type.empty() || type == "NaiveEngine" || type == "ThreadedEngine" || type == "ThreadedEnginePerDevice",
      "MXNET_ENGINE_TYPE is '", type, "'; it must be NaiveEngine, ThreadedEngine or ThreadedEnginePerDevice");
  return type == "NaiveEngine";
}

// With a team of one there is nothing to take turns for.
Lane needed_lane(Lane lane) { return lane == Lane::team && team_size() > 1 ? Lane::team : Lane::serial; }

bool writes_any_of(const Task& task, const Access& access) {
  return std::ranges::find_first_of(task.access.writes, access.reads) != task.access.writes.end() ||
         std::ranges::find_first_of(task.access.writes, access.writes) != task.access.writes.end();
}

class Scheduler {
 public:
  void push(std::function<void()> work, const Access& access, Lane lane, size_t bytes) {
    auto task = std::make_unique<Task>(access);
    Lock lock = admit();
    if (runs_in_order_) {
      acquire(lock, *task);
      const TeamScope team;
      execute(lock, work, access);
      finish(*task);
      return;
    }
    task->work = std::move(work);
    task->lane = needed_lane(lane);
    enqueue(lock, std::move(task), bytes);
  }

  void push_async(AsyncStart start, const Access& access, size_t bytes) {
    auto task = std::make_unique<Task>(access);
    Lock lock = admit();
    if (runs_in_order_) acquire(lock, *task);
    task->start = std::move(start);
    runs_in_order_ ? start_async(lock, task.release()) : enqueue(lock, std::move(task), bytes);
  }

  bool try_run_here(FunctionRef<void()> work, const Access& access, Lane wanted_lane) {
    const Lane lane = needed_lane(wanted_lane);
    Lock lock = admit();
    if (lane == Lane::team && (is_team_taken_ || !queue_of(lane).ready.empty())) return false;
    if (!Dependencies::try_acquire(access)) return false;
    ++unfinished_;
    on_lane(lane, [&] { execute(lock, work, access); });
    Dependencies::release(access, [this](Task& task) { make_ready(task); });
    --unfinished_;
    if (lane == Lane::team) wake_worker(lane);
    progress_.notify_all();
    return true;
  }

  void run_here(FunctionRef<void()> work, const Access& access) {
    Task task(access);
    Lock lock = admit();
    acquire(lock, task);
    std::exception_ptr error;
    if (const std::shared_ptr<Failure> failure = Dependencies::inherited_failure(access)) {
      failure->was_raised = true;
      error = failure->error;
    } else {
      error = call_unlocked(lock, work);
    }
    finish(task);
    if (error) std::rethrow_exception(error);
  }

  void wait_all() {
    require(running_tasks == 0, "cannot wait for all tasks from inside one");
    Lock lock(mutex_);
    help_with_all(lock);
    std::exception_ptr first;
    for (const std::shared_ptr<Failure>& failure : std::exchange(failures_, {})) {
      if (!first && !failure->was_raised) first = failure->error;
      failure->was_raised = true;
    }
    if (first) std::rethrow_exception(first);
  }

  void drain() {
    Lock lock(mutex_);
    if (running_tasks == 0) help_with_all(lock);
  }

  // Finishes all tasks and ends all threads, since a child inherits none. Returns with the lock held.
  void pause() {
    Lock lock = admit();
    is_paused_ = true;
    progress_.wait(lock, [&] { return unfinished_ <= static_cast<size_t>(running_tasks); });
    if (running_tasks == 0) stop_workers(lock);
    release_team();
    lock.release();
  }

  void resume() {
    is_paused_ = false;
    mutex_.unlock();
    progress_.notify_all();
  }

  // The parent's other threads may have been waiting on these, and will never leave them here.
  void resume_in_child() {
    std::construct_at(&progress_);
    for (Queue& queue : queues_) std::construct_at(&queue.has_work);
    resume();
  }

  // Workers must not run while the process destroys its globals. Later tasks run on their caller.
  void shut_down() {
    pause();
    runs_in_order_ = true;
    resume();
  }

 private:
  struct Queue {
    std::deque<Task*> ready;
    std::condition_variable has_work;
    std::vector<std::thread> workers;
  };

  Queue& queue_of(Lane lane) { return queues_[static_cast<size_t>(lane)]; }

  Lock admit() {
    Lock lock(mutex_);
    progress_.wait(lock, [&] { return !is_paused_ || running_tasks > 0; });
    return lock;
  }

  void enqueue(Lock& lock, std::unique_ptr<Task> task, size_t bytes) {
    progress_.wait(lock, [&] {
      const bool has_room = unfinished_ < most_queued_tasks && queued_bytes_ < most_queued_bytes;
      return running_tasks > 0 || (has_room && !is_paused_);
    });
    task->bytes = bytes;
    start_workers(task->lane);
    ++unfinished_;
    queued_bytes_ += bytes;
    Task& queued = *task.release();  // whoever finishes it deletes it
    if (Dependencies::enqueue(queued)) make_ready(queued);
  }

  void acquire(Lock& lock, Task& task) {
    ++unfinished_;
    Dependencies::enqueue(task);
    help_until(
        lock, [&] { return task.missing_claims == 0; },
        [&](const Task& next) { return writes_any_of(next, task.access); });
  }

  void help_with_all(Lock& lock) {
    help_until(lock, [&] { return unfinished_ == 0; }, [](const Task& /*next*/) { return true; });
  }

  // A thread that would sleep until a task is done runs it instead, which saves waking two threads.
  // It takes only tasks that it waits for: another might keep it long after its own result is there.
  void help_until(Lock& lock, FunctionRef<bool()> is_done, FunctionRef<bool(const Task&)> is_awaited) {
    const auto can_help = [&](Lane lane) {
      return running_tasks == 0 && can_start(lane) && is_awaited(*queue_of(lane).ready.front());
    };
    while (!is_done()) {
      if (can_help(Lane::team)) {
        run_next(lock, Lane::team);
        continue;
      }
      wake_worker(Lane::team);
      can_help(Lane::serial) ? run_next(lock, Lane::serial) : progress_.wait(lock);
    }
    wake_worker(Lane::team);
  }

  bool can_start(Lane lane) {
    return !queue_of(lane).ready.empty() && (lane != Lane::team || !is_team_taken_);
  }

  void wake_worker(Lane lane) {
    if (can_start(lane)) queue_of(lane).has_work.notify_one();
  }

  // Whoever has had the team must then start the lane's next task, or wake its worker.
  void on_lane(Lane lane, FunctionRef<void()> body) {
    if (lane == Lane::serial) return body();
    const TeamScope team;
    is_team_taken_ = true;
    body();
    is_team_taken_ = false;
  }

  // A task without work belongs to a thread in `acquire`, which `finish` wakes.
  void make_ready(Task& task) {
    if (!task.work && !task.start) return;
    queue_of(task.lane).ready.push_back(&task);
    wake_worker(task.lane);
  }

  void finish(Task& task) {
    Dependencies::release(task, [this](Task& next) { make_ready(next); });
    --unfinished_;
    queued_bytes_ -= task.bytes;
    progress_.notify_all();
  }

  static std::exception_ptr call_unlocked(Lock& lock, FunctionRef<void()> work) {
    lock.unlock();
    ++running_tasks;
    std::exception_ptr error;
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    --running_tasks;
    lock.lock();
    return error;
  }

  void execute(Lock& lock, FunctionRef<void()> work, const Access& access) {
    std::shared_ptr<Failure> failure = Dependencies::inherited_failure(access);
    if (!failure) {
      const std::exception_ptr error = call_unlocked(lock, work);
      if (!error) return;
      failure = keep_failure(error);
    }
    Dependencies::store_failure(access, failure);
  }

  std::shared_ptr<Failure> keep_failure(const std::exception_ptr& error) {
    auto failure = std::make_shared<Failure>(Failure{error});
    std::erase_if(failures_, [](const auto& kept) { return kept->was_raised; });
    if (failures_.size() < most_kept_failures) failures_.push_back(failure);
    return failure;
  }

  void start_async(Lock& lock, Task* task) {
    const std::shared_ptr<Failure> inherited = Dependencies::inherited_failure(task->access);
    const Completion complete = [this, task, inherited](const std::exception_ptr& error) {
      const std::unique_ptr<Task> owned(task);
      const Lock completing(mutex_);
      if (inherited || error)
        Dependencies::store_failure(task->access, inherited ? inherited : keep_failure(error));
      finish(*task);
    };
    // Another thread may complete the task before its start has returned and freed what it owns.
    ++unfinished_;
    call_unlocked(lock, [&] { std::exchange(task->start, nullptr)(complete, inherited != nullptr); });
    --unfinished_;
    progress_.notify_all();
  }

  void start_workers(Lane lane) {
    std::vector<std::thread>& workers = queue_of(lane).workers;
    const size_t wanted = lane == Lane::team ? 1 : std::max(2, usable_cores());
    workers.reserve(wanted);
    while (workers.size() < wanted) workers.push_back(start_without_signals([this, lane] { serve(lane); }));
  }

  void serve(Lane lane) {
    Lock lock(mutex_);
    while (true) {
      queue_of(lane).has_work.wait(lock, [&] { return is_stopping_ || can_start(lane); });
      if (!can_start(lane)) return;
      run_next(lock, lane);
    }
  }

  void run_next(Lock& lock, Lane lane) {
    std::unique_ptr<Task> task(queue_of(lane).ready.front());
    queue_of(lane).ready.pop_front();
    if (task->start) return start_async(lock, task.release());
    // The task counts as unfinished until the arrays that it owns are freed, which needs no lock.
    ++unfinished_;
    on_lane(lane, [&] {
      execute(lock, task->work, task->access);
      finish(*task);
      call_unlocked(lock, [&] { task.reset(); });
    });
    --unfinished_;
    progress_.notify_all();
  }

  void stop_workers(Lock& lock) {
    is_stopping_ = true;
    lock.unlock();
    for (Queue& queue : queues_) {
      queue.has_work.notify_all();
      for (std::thread& worker : queue.workers) worker.join();
      queue.workers.clear();
    }
    lock.lock();
    is_stopping_ = false;
  }

  std::mutex mutex_;
  std::condition_variable progress_;  // a task has finished, or a pause has ended
  std::array<Queue, 2> queues_;
  std::vector<std::shared_ptr<Failure>> failures_;
  size_t unfinished_ = 0;
  size_t queued_bytes_ = 0;
  bool runs_in_order_ = wants_naive_engine();
  bool is_team_taken_ = false;
  bool is_paused_ = false;
  bool is_stopping_ = false;
};

std::atomic<Scheduler*> started_scheduler = nullptr;

void shut_down_if_started() {
  if (Scheduler* started = started_scheduler) started->shut_down();
}

// An exit handler runs only after the globals made since it was registered are destroyed, and queued
// work may use those. The exiting thread's thread_local objects go before all of them.
struct ExitWatch {
  ~ExitWatch() {
    if (gettid() == getpid()) shut_down_if_started();
  }
};

bool watch_for_exit() {
  thread_local const ExitWatch watch;
  return true;
}

// The thread that loads the library is usually the main one, even if others do all the pushing.
[[maybe_unused]] const bool loading_thread_watches = watch_for_exit();

// Never destroyed: finalizers use arrays while the process exits.
Scheduler& scheduler() {
  static Scheduler* const instance = [] {
    // Fork handlers run in reverse, and tasks must finish before the pool is locked.
    device_for(Context{});
    auto* created = new Scheduler;
    pthread_atfork([] { scheduler().pause(); }, [] { scheduler().resume(); },
                   [] { scheduler().resume_in_child(); });
    started_scheduler = created;
    std::atexit(shut_down_if_started);
    return created;
  }();
  return *instance;
}

}  // namespace

void push(std::function<void()> work, const Access& access, Lane lane, size_t bytes) {
  watch_for_exit();
  scheduler().push(std::move(work), access, lane, bytes);
}

void push_async(AsyncStart start, const Access& access, size_t bytes) {
  watch_for_exit();
  scheduler().push_async(std::move(start), access, bytes);
}

bool try_run_here(FunctionRef<void()> work, const Access& access, Lane lane) {
  return scheduler().try_run_here(work, access, lane);
}

void run_here(FunctionRef<void()> work, const Access& access) { scheduler().run_here(work, access); }

void wait_all() { scheduler().wait_all(); }

void drain() { scheduler().drain(); }

bool is_in_task() { return running_tasks > 0; }

}  // namespace mx::engine

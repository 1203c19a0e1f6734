#include "scheduler.h"

#include "mx/common/error.h"
#include "mx/common/interrupt.h"
#include "mx/common/parallel.h"
#include "mx/common/threads.h"
#include "mx/storage/pool.h"

namespace mx::engine {
namespace {

constexpr size_t most_queued_tasks = 1024;
constexpr size_t most_queued_bytes = size_t{128} << 20;
constexpr size_t most_kept_failures = 64;

// A task that does without the team may have to share even its one core, and should still end far sooner.
constexpr size_t passing_margin = 4;

// Tasks that this thread is inside of. Such a thread must not wait for the queue to drain.
constinit thread_local int running_tasks = 0;

// With a team of one there is nothing to take turns for.
Demand needed(Demand demand) { return demand.lane == Lane::team && team_size() > 1 ? demand : Demand(); }

bool writes_any_of(const Task& task, const Access& access) {
  return std::ranges::any_of(task.access.writes, [&](const Write& write) {
    return std::ranges::count(access.reads, write.variable) > 0 ||
           std::ranges::count(access.writes, write.variable, &Write::variable) > 0;
  });
}

std::exception_ptr call_unlocked(std::unique_lock<std::mutex>& lock, FunctionRef<void()> work) {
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

}  // namespace

bool is_in_task() { return running_tasks > 0; }

Scheduler::Scheduler() : spare_failure_(std::make_shared<Failure>()) {
  failures_.reserve(most_kept_failures);
}

void Scheduler::push(std::function<void()> work, const Access& access, Demand demand, size_t bytes) {
  auto task = std::make_unique<Task>(access);
  Lock lock = admit(*task);
  if (runs_in_order_) {
    acquire(lock, *task);
    const TeamScope team;
    execute(lock, work, access, task->raised_before);
    release(*task);
    return end_work(task->epoch);
  }
  task->work = std::move(work);
  task->demand = needed(demand);
  task->caller = std::this_thread::get_id();
  if (task->demand.lane == Lane::team) {
    if (first_caller_ == std::thread::id()) first_caller_ = task->caller;
    has_several_callers_ = has_several_callers_ || task->caller != first_caller_;
  }
  enqueue(lock, task, bytes);
}

void Scheduler::push_async(AsyncStart start, const Access& access, size_t bytes) {
  const Uninterrupted others_expect_it;
  auto task = std::make_unique<Task>(access);
  Lock lock = admit(*task);
  const bool starts_here = runs_in_order_;
  if (starts_here) acquire(lock, *task);
  task->start = std::move(start);
  starts_here ? start_async(lock, task.release()) : enqueue(lock, task, bytes);
}

bool Scheduler::try_run_here(FunctionRef<void()> work, const Access& access, Demand demand) {
  demand = needed(demand);
  Lock lock = admit();
  const Lane lane = goes_beside_team(demand, std::this_thread::get_id()) ? Lane::serial : demand.lane;
  if (lane == Lane::team && (is_team_taken_ || queue_of(lane).first_ready != nullptr)) return false;
  if (!Dependencies::try_acquire(access)) return false;
  const Backlog::Epoch epoch = begin_work();
  on_lane(lane, demand, [&] { execute(lock, work, access, raised_failures_); });
  Dependencies::release(access, [this](Task& task) { make_ready(task); });
  if (lane == Lane::team) wake_worker(lane);
  end_work(epoch);
  return true;
}

void Scheduler::run_here(FunctionRef<void()> work, const Access& access) {
  Task task(access);
  const bool is_interruptible = running_tasks == 0 && can_be_interrupted();
  if (is_interruptible) check_for_interrupt();  // one call may wait briefly many times
  Lock lock = admit(task);
  if (is_interruptible && !Dependencies::are_free(access)) wait_interruptibly(lock, access);
  acquire(lock, task);
  std::exception_ptr error;
  if (const std::shared_ptr<Failure> failure = Dependencies::inherited_failure(access, task.raised_before)) {
    mark_raised(*failure);
    error = failure->error;
  } else {
    error = call_unlocked(lock, work);
  }
  if (!error) Dependencies::record_success(access.writes);
  release(task);
  end_work(task.epoch);
  if (error) std::rethrow_exception(error);
}

void Scheduler::mark_failed(const std::exception_ptr& error, const Access& access) {
  Task task(access);
  Lock lock = admit(task);
  acquire(lock, task);
  const std::shared_ptr<Failure> failure = keep_failure(error);
  mark_raised(*failure);
  Dependencies::record_end(access, failure, false);
  release(task);
  end_work(task.epoch);
}

void Scheduler::raise_if_failed(const Variable& variable) {
  const Lock lock(mutex_);
  if (const std::shared_ptr<Failure> failure = Dependencies::lasting_failure(variable)) {
    mark_raised(*failure);
    std::rethrow_exception(failure->error);
  }
}

void Scheduler::wait_all() {
  require(running_tasks == 0, "cannot wait for all tasks from inside one");
  Lock lock(mutex_);
  help_with_all(lock);
  std::exception_ptr first;
  for (const std::shared_ptr<Failure>& failure : failures_) {
    if (!first && !failure->was_raised()) first = failure->error;
    mark_raised(*failure);
  }
  failures_.clear();
  if (first) std::rethrow_exception(first);
}

void Scheduler::drain() {
  Lock lock(mutex_);
  if (running_tasks == 0) help_with_all(lock);
}

bool Scheduler::is_whole(const Variable& variable) {
  const Lock lock(mutex_);
  return Dependencies::is_whole(variable);
}

void Scheduler::pause() {
  Lock lock(mutex_);
  if (running_tasks == 0) {
    progress_.wait(lock, [&] { return !is_paused_; });
    is_paused_ = true;
    if (!was_forked_in_task_) {
      progress_.wait(lock, [&] { return backlog_.size() == 0; });
      stop_workers(lock);
      release_team();
    }
  }
  lock.release();
}

void Scheduler::resume() {
  if (running_tasks == 0) is_paused_ = false;
  mutex_.unlock();
  progress_.notify_all();
}

// The parent's other threads may have been waiting on these, and will never leave them here.
void Scheduler::resume_in_child() {
  std::construct_at(&progress_);
  for (Queue& queue : queues_) std::construct_at(&queue.has_work);
  backlog_.forget_watches();
  was_forked_in_task_ = was_forked_in_task_ || running_tasks > 0;
  is_paused_ = false;
  mutex_.unlock();
}

void Scheduler::close_to_other_threads() {
  pause();
  only_thread_ = std::this_thread::get_id();
  resume();
}

bool Scheduler::may_enter() const {
  const bool is_open = only_thread_ == std::thread::id() || only_thread_ == std::this_thread::get_id();
  return (is_open && !is_paused_) || running_tasks > 0;
}

Scheduler::Lock Scheduler::admit() {
  Lock lock(mutex_);
  progress_.wait(lock, [&] { return may_enter(); });
  require(!was_forked_in_task_, "this process was forked from inside a kernel, and so cannot compute");
  return lock;
}

Scheduler::Lock Scheduler::admit(Task& task) {
  Lock lock = admit();
  task.raised_before = raised_failures_;
  return lock;
}

// Besides their results, tasks keep their inputs alive. Only the pool can tell which of those are new.
bool Scheduler::has_room() {
  const size_t used = device_for({}).pool().statistics().used_bytes;
  least_used_bytes_ = active_tasks_ == 0 ? used : std::min(least_used_bytes_, used);
  return backlog_.size() < most_queued_tasks &&
         std::max(queued_bytes_, used - least_used_bytes_) < most_queued_bytes;
}

// Whoever waits for a task also waits for what that pushes.
Backlog::Epoch Scheduler::begin_work() {
  const Backlog::Epoch epoch = running_tasks > 0 ? Backlog::always : backlog_.now();
  backlog_.add(epoch);
  return epoch;
}

void Scheduler::end_work(Backlog::Epoch epoch) {
  backlog_.remove(epoch);
  progress_.notify_all();
}

// After a failure the caller still owns the task, and frees it without the lock.
void Scheduler::enqueue(Lock& lock, std::unique_ptr<Task>& task, size_t bytes) {
  while (running_tasks == 0 && !(may_enter() && has_room())) {
    wait_until_next_check(progress_, lock);
    check_for_interrupt(lock);
  }
  start_workers(task->demand.lane);
  if (has_several_callers_) start_workers(Lane::serial);  // for the tasks that will go beside the team
  task->bytes = bytes;
  task->epoch = begin_work();
  queued_bytes_ += bytes;
  Task& queued = *task.release();  // whoever finishes it deletes it
  if (Dependencies::enqueue(queued)) make_ready(queued);
}

void Scheduler::acquire(Lock& lock, Task& task) {
  task.epoch = begin_work();
  if (Dependencies::enqueue(task)) return;
  const Uninterrupted holds_claims;
  help_until(
      lock, [&] { return task.missing_claims == 0; },
      [&](const Task& next) { return writes_any_of(next, task.access); });
}

// A thread that would sleep until a task is done runs it instead, which saves waking two threads.
// It takes only tasks that it waits for: another might keep it long after its own result is there.
void Scheduler::help_until(Lock& lock, FunctionRef<bool()> is_done, Awaited is_awaited) {
  const auto can_help = [&](Lane lane) {
    return running_tasks == 0 && can_start(lane) && is_awaited(*queue_of(lane).first_ready);
  };
  while (!is_done()) {
    if (is_interrupt_check_due()) {
      wake_worker(Lane::team);
      check_for_interrupt(lock);
    } else if (can_help(Lane::team)) {
      run_next(lock, Lane::team);
    } else {
      wake_worker(Lane::team);
      can_help(Lane::serial) ? run_next(lock, Lane::serial) : wait_until_next_check(progress_, lock);
    }
  }
  wake_worker(Lane::team);
}

void Scheduler::help_with_all(Lock& lock) {
  const Backlog::Watch earlier(backlog_);
  help_until(
      lock, [&] { return earlier.is_done(); }, [&](const Task& next) { return earlier.covers(next.epoch); });
}

// Claims nothing yet, since the check may use the same variables. Afterwards only what other threads have
// pushed meanwhile can be in the way.
void Scheduler::wait_interruptibly(Lock& lock, const Access& access) {
  const Backlog::Watch earlier(backlog_);
  help_until(
      lock, [&] { return earlier.is_done() || Dependencies::are_free(access); },
      [&](const Task& next) { return writes_any_of(next, access); });
  progress_.wait(lock, [&] { return may_enter(); });
}

bool Scheduler::can_start(Lane lane) {
  return queue_of(lane).first_ready != nullptr && (lane != Lane::team || !is_team_taken_);
}

void Scheduler::wake_worker(Lane lane) {
  if (can_start(lane)) queue_of(lane).has_work.notify_one();
}

// One caller's tasks take turns, since it gains nothing if they compete for the cores.
bool Scheduler::goes_beside_team(Demand demand, std::thread::id caller) const {
  return demand.lane == Lane::team && demand.cost < passing_cost_ && caller != team_caller_;
}

void Scheduler::let_cheap_tasks_pass(const Task& costly) {
  team_caller_ = costly.caller;
  passing_cost_ = costly.demand.cost / (passing_margin * team_size());
  if (!has_several_callers_) return;
  for (Task* next = std::exchange(queue_of(Lane::team).first_ready, nullptr); next != nullptr;) {
    Task& waiting = *next;
    next = std::exchange(waiting.next_ready, nullptr);
    add_to_lane(waiting);
  }
}

// Whoever has had the team must then start the lane's next task, or wake its worker.
void Scheduler::on_lane(Lane lane, Demand demand, FunctionRef<void()> body) {
  if (demand.lane == Lane::serial) return body();
  if (lane == Lane::serial) {
    const SoloScope beside_team;
    return body();
  }
  const TeamScope team;
  is_team_taken_ = true;
  body();
  is_team_taken_ = false;
}

// A task without work belongs to a thread in `acquire`, which `progress_` wakes.
void Scheduler::make_ready(Task& task) {
  if (!task.work && !task.start) return;
  if (task.work) ++active_tasks_;
  add_to_lane(task);
}

void Scheduler::add_to_lane(Task& task) {
  const Lane lane = goes_beside_team(task.demand, task.caller) ? Lane::serial : task.demand.lane;
  Queue& queue = queue_of(lane);
  (queue.first_ready == nullptr ? queue.first_ready : queue.last_ready->next_ready) = &task;
  queue.last_ready = &task;
  wake_worker(lane);
}

void Scheduler::release(Task& task) {
  Dependencies::release(task, [this](Task& next) { make_ready(next); });
  queued_bytes_ -= task.bytes;
}

void Scheduler::execute(Lock& lock, FunctionRef<void()> work, const Access& access, uint64_t raised_before) {
  if (const std::shared_ptr<Failure> inherited = failure_to_pass_on(access, raised_before))
    return Dependencies::record_end(access, inherited, true);
  const std::exception_ptr error = call_unlocked(lock, work);
  Dependencies::record_end(access, error ? keep_failure(error) : nullptr, false);
}

// Using a failed result after its error was raised is a new failure. Otherwise an update would be skipped
// unsaid.
std::shared_ptr<Failure> Scheduler::failure_to_pass_on(const Access& access, uint64_t raised_before) {
  const std::shared_ptr<Failure> failure = Dependencies::inherited_failure(access, raised_before);
  return failure && failure->was_raised_by(raised_before) ? keep_failure(failure->error) : failure;
}

std::shared_ptr<Failure> Scheduler::keep_failure(const std::exception_ptr& error) {
  std::erase_if(failures_, [](const auto& kept) { return kept->was_raised(); });
  std::shared_ptr<Failure> failure;
  try {
    failure = std::make_shared<Failure>();
  } catch (const std::bad_alloc&) {
    failure = spare_failure_;
  }
  *failure = {error};
  if (failures_.size() < most_kept_failures) failures_.push_back(failure);
  return failure;
}

void Scheduler::mark_raised(Failure& failure) {
  if (!failure.was_raised()) failure.raised_as = ++raised_failures_;
}

void Scheduler::start_async(Lock& lock, Task* task) {
  task->inherited = failure_to_pass_on(task->access, task->raised_before);
  // Another thread may complete the task before its start has returned and freed what it owns.
  const Backlog::Epoch epoch = task->epoch;
  backlog_.add(epoch);
  call_unlocked(lock, [&] {
    const AsyncStart start = std::exchange(task->start, nullptr);
    try {
      start([this, task](const std::exception_ptr& error) { complete_async(task, error); },
            task->inherited != nullptr);
    } catch (...) {
      complete_async(task, std::current_exception());
    }
  });
  end_work(epoch);
}

void Scheduler::complete_async(Task* task, const std::exception_ptr& error) {
  const std::unique_ptr<Task> owned(task);
  const Lock lock(mutex_);
  if (task->inherited) {
    Dependencies::record_end(task->access, task->inherited, true);
  } else {
    Dependencies::record_end(task->access, error ? keep_failure(error) : nullptr, false);
  }
  release(*task);
  end_work(task->epoch);
}

void Scheduler::run_next(Lock& lock, Lane lane) {
  std::unique_ptr<Task> task(queue_of(lane).first_ready);
  queue_of(lane).first_ready = task->next_ready;
  if (task->start) return start_async(lock, task.release());
  // The task counts as unfinished until the arrays that it owns are freed, which needs no lock.
  const Backlog::Epoch epoch = task->epoch;
  on_lane(lane, task->demand, [&] {
    if (lane == Lane::team) let_cheap_tasks_pass(*task);
    execute(lock, task->work, task->access, task->raised_before);
    if (lane == Lane::team) passing_cost_ = 0;
    release(*task);
    progress_.notify_all();
    call_unlocked(lock, [&] { task.reset(); });
  });
  --active_tasks_;
  end_work(epoch);
}

void Scheduler::start_workers(Lane lane) {
  std::vector<std::thread>& workers = queue_of(lane).workers;
  const size_t wanted = lane == Lane::team ? 1 : std::max(2, usable_cores());
  workers.reserve(wanted);
  while (workers.size() < wanted) workers.push_back(start_without_signals([this, lane] { serve(lane); }));
}

void Scheduler::serve(Lane lane) {
  Lock lock(mutex_);
  while (true) {
    queue_of(lane).has_work.wait(lock, [&] { return is_stopping_ || can_start(lane); });
    if (!can_start(lane)) return;
    run_next(lock, lane);
  }
}

void Scheduler::stop_workers(Lock& lock) {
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

}  // namespace mx::engine

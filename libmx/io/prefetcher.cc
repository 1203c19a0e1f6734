#include "prefetcher.h"

#include <pthread.h>

#include <set>
#include <utility>

#include "mx/common/interrupt.h"
#include "mx/common/threads.h"

namespace mx::io {
namespace {

struct Living {
  std::mutex mutex;
  std::set<Prefetcher*> all;
};

Living& living() {
  static auto* const instance = new Living;
  return *instance;
}

}  // namespace

// Leaves every mutex locked, for `release_all`.
void Prefetcher::hold_all() {
  living().mutex.lock();
  for (Prefetcher* each : living().all) {
    Lock lock(each->mutex_);
    each->wait_for_rest(lock);
    lock.release();
  }
}

void Prefetcher::release_all(void (*change)(Prefetcher&)) {
  for (Prefetcher* each : living().all) {
    change(*each);
    each->mutex_.unlock();
    each->has_work_.notify_all();
    each->has_progressed_.notify_all();
  }
  living().mutex.unlock();
}

void Prefetcher::stop_all() {
  hold_all();
  release_all([](Prefetcher& each) { each.has_no_threads_ = true; });
}

const ForkHandlers Prefetcher::fork_handlers(
    ForkStage::iterators, hold_all, [] { release_all([](Prefetcher&) {}); },
    [] {
      release_all([](Prefetcher& each) {
        // These know of threads that the child lacks, so destroying them would hang or abort.
        std::construct_at(&each.threads_);
        std::construct_at(&each.has_work_);
        std::construct_at(&each.has_progressed_);
        each.holds_ = 0;
      });
    });

Prefetcher::Prefetcher(std::unique_ptr<Dataset> dataset) : dataset_(std::move(dataset)), reader_(*dataset_) {
  [[maybe_unused]] static const int stops_at_exit = std::atexit(stop_all);
  const std::lock_guard lock(living().mutex);
  living().all.insert(this);
}

Prefetcher::~Prefetcher() {
  const std::lock_guard no_fork(living().mutex);
  living().all.erase(this);
  {
    const std::lock_guard lock(mutex_);
    has_no_threads_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Prefetcher::start_threads() {
  threads_.reserve(dataset_->batching.threads);
  while (!has_no_threads_ && std::ssize(threads_) < dataset_->batching.threads)
    threads_.push_back(start_without_signals([this] { work(); }));
}

void Prefetcher::work() {
  pthread_setname_np(pthread_self(), "mx-data");
  Lock lock(mutex_);
  while (!has_no_threads_) {
    if (!step(lock)) has_work_.wait(lock);
  }
}

void Prefetcher::wait_for_rest(Lock& lock) {
  ++holds_;
  has_progressed_.wait(lock, [&] { return busy_ == 0; });
  --holds_;
}

bool Prefetcher::step(Lock& lock) {
  if (holds_ > 0) return false;
  const auto open =
      std::ranges::find_if(queue_, [](const Slot& slot) { return slot.claimed_rows < slot.examples.size(); });
  const bool can_read = !is_reading_ && !has_read_all_ &&
                        std::ssize(queue_) < std::max<int64_t>(dataset_->batching.prefetch, 1);
  if (!can_read && open == queue_.end()) return false;
  ++busy_;
  // The batch that is wanted next comes before reading further ahead.
  if (can_read && (open == queue_.end() || open != queue_.begin())) {
    read_batch(lock);
  } else {
    fill_rows(lock, *open);
  }
  if (--busy_ == 0 && holds_ > 0) has_progressed_.notify_all();
  return true;
}

void Prefetcher::read_batch(Lock& lock) {
  is_reading_ = true;
  lock.unlock();
  Slot slot;
  bool has_batch = false;
  std::exception_ptr failure;
  try {
    const bool has_read = reader_.read(slot);
    lock.lock();
    if (has_read) queue_.push_back(std::move(slot));
    has_batch = has_read;
  } catch (...) {
    failure = std::current_exception();
  }
  if (!lock) lock.lock();
  is_reading_ = false;
  has_read_all_ = !has_batch;
  read_failure_ = failure;
  (has_batch ? has_work_ : has_progressed_).notify_all();
}

void Prefetcher::fill_rows(Lock& lock, Slot& slot) {
  // Few enough for threads to share a batch evenly, and to come to rest soon.
  const size_t rows = std::clamp<size_t>(slot.examples.size() / 16, 1, 64);
  const size_t begin = slot.claimed_rows;
  const size_t end = slot.claimed_rows = std::min(begin + rows, slot.examples.size());
  lock.unlock();
  for (size_t row = begin; row < end; ++row) {
    try {
      dataset_->fill(slot.examples[row], slot.batch, static_cast<int64_t>(row));
      slot.batch.ids[row] = slot.examples[row].id;
    } catch (...) {
      slot.failures[row] = std::current_exception();
    }
  }
  lock.lock();
  slot.filled_rows += end - begin;
  if (slot.filled_rows == slot.examples.size()) has_progressed_.notify_all();
}

void Prefetcher::reset() {
  Lock lock(mutex_);
  wait_for_rest(lock);
  queue_.clear();
  current_.reset();
  read_failure_ = nullptr;
  has_read_all_ = false;
  reader_.start_epoch();
  start_threads();
  has_work_.notify_all();
}

bool Prefetcher::has_batch_or_end() const {
  return queue_.empty() ? has_read_all_ : queue_.front().filled_rows == queue_.front().examples.size();
}

bool Prefetcher::wait_for_batch(Lock& lock) {
  start_threads();
  while (!has_batch_or_end()) {
    if (!has_no_threads_ || !step(lock)) wait_until_next_check(has_progressed_, lock);
    check_for_interrupt(lock);
    start_threads();  // the check may have forked
  }
  if (queue_.empty() && read_failure_) std::rethrow_exception(read_failure_);
  return !queue_.empty();
}

// The padding repeats examples, whose failures have had their turn.
void Prefetcher::Slot::raise_next_failure() {
  while (checked_rows < batch.ids.size() - batch.pad) {
    if (const std::exception_ptr& failure = failures[checked_rows++]) std::rethrow_exception(failure);
  }
}

bool Prefetcher::next() {
  Lock lock(mutex_);
  current_.reset();
  Slot slot;
  for (bool has_examples = false; !has_examples;) {
    if (!wait_for_batch(lock)) return false;
    queue_.front().raise_next_failure();
    slot = std::move(queue_.front());
    queue_.pop_front();
    has_work_.notify_one();
    has_examples = slot.drop_failed_rows(dataset_->batching.wraps);
  }
  lock.unlock();
  dataset_->finish(slot.examples, slot.batch);
  auto batch = std::make_shared<const Batch>(std::move(slot.batch));
  lock.lock();
  current_ = std::move(batch);
  return true;
}

std::shared_ptr<const Batch> Prefetcher::current() {
  const std::lock_guard lock(mutex_);
  return current_;
}

}  // namespace mx::io

#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "batch_reader.h"
#include "mx/common/fork.h"

namespace mx::io {

/// Threads that keep a queue of batches full. One at a time reads examples, and all fill rows with them.
/// Before a fork and at exit they are brought to rest between two such steps, so a child finds a
/// consistent queue, and only has to start threads again.
class Prefetcher {
 public:
  explicit Prefetcher(std::unique_ptr<Dataset> dataset);
  ~Prefetcher();

  void reset();
  /// Raises the failures of a batch's examples, one a call, and then gives the batch without them.
  /// A failure in reading is raised until the next reset.
  bool next();
  std::shared_ptr<const Batch> current();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Slot : RawBatch {
    size_t claimed_rows = 0;
    size_t filled_rows = 0;
    size_t checked_rows = 0;

    void raise_next_failure();
  };

  static const ForkHandlers fork_handlers;

  static void stop_all();
  static void hold_all();
  static void release_all(void (*change)(Prefetcher&));

  void start_threads();
  void work();
  bool has_batch_or_end() const;
  /// False at the end of the epoch.
  bool wait_for_batch(Lock& lock);
  void wait_for_rest(Lock& lock);
  /// Does one piece of work, without the lock meanwhile. False if there is none.
  bool step(Lock& lock);
  void read_batch(Lock& lock);
  void fill_rows(Lock& lock, Slot& slot);

  std::unique_ptr<Dataset> dataset_;
  BatchReader reader_;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_progressed_;
  std::vector<std::thread> threads_;
  std::deque<Slot> queue_;
  std::exception_ptr read_failure_;
  std::shared_ptr<const Batch> current_;
  int busy_ = 0;
  int holds_ = 0;
  bool is_reading_ = false;
  bool has_read_all_ = false;
  bool has_no_threads_ = false;  // for good: the object or the process is ending
};

}  // namespace mx::io

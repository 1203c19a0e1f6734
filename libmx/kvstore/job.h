#pragma once

#include <unistd.h>

#include <atomic>

#include "collectives.h"
#include "postbox.h"

namespace mx::kvstore {

/// This process as a rank of an MPI job. It lasts until the process exits, which waits for the other ranks.
class Job {
 public:
  /// The first call loads MPI and waits for the other ranks.
  static Job& get();

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Equal on all ranks, since they create their stores in the same order.
  int new_store_id() { return store_count_++; }

  /// False in a forked child, and once the process is exiting. The two below then fail.
  bool is_usable() const { return getpid() == process_ && !has_left_; }
  Collectives& collectives();
  Postbox& postbox();
  void check_usable() const;

 private:
  Job(mpi::Communicator for_collectives, mpi::Communicator for_messages);
  void leave();

  pid_t process_ = getpid();
  int rank_;
  int size_;
  std::atomic<int> store_count_ = 0;
  std::atomic<bool> has_left_ = false;
  Collectives collectives_;
  Postbox postbox_;
};

}  // namespace mx::kvstore

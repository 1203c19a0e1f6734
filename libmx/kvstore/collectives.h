#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "agreement.h"
#include "batch.h"
#include "mx/ndarray/ndarray.h"

namespace mx::kvstore {

/// Operations in which all ranks take part. One thread runs them, each as soon as all ranks have its input,
/// so they overlap with whatever the engine is still computing.
class Collectives {
 public:
  explicit Collectives(mpi::Communicator ranks);

  /// These two return at once, and their results are engine tasks like any other. Operations of one name
  /// run in the order of these calls.
  NDArray sum(const Label& label, const NDArray& input);
  NDArray gather(const Label& label, const NDArray& input);

  /// These wait for this rank's earlier operations, and then for all ranks.
  void meet(const Label& label);
  /// Overwrites `array`, which no task may be reading, with that of rank 0.
  void broadcast(const Label& label, const NDArray& array);
  /// Waits until all ranks leave, and ends the thread. Whatever else they try meanwhile fails.
  void leave();

 private:
  struct Operation {
    Offer offer;
    std::optional<Exchange> exchange;  // without one, `output` is broadcast unless it is none
    NDArray input;
    NDArray output;
    engine::Completion complete;
    mpi::Clock::time_point ready_since;
  };

  void push(const Label& label, Exchange exchange, const NDArray& input, const NDArray& output);
  void block_on(const Offer& offer, const NDArray& array);
  void submit(Operation operation);
  void serve();
  /// Runs what all ranks are ready for, and removes it. Returns whether there was any.
  bool run_round(std::vector<Operation>& waiting);

  mpi::Communicator ranks_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Operation> submitted_;
  std::map<std::string, engine::Variable> turns_;  // by name; an operation writes its own
  size_t unfinished_ = 0;                          // pushed to the engine
  bool has_left_ = false;                          // for the thread alone
  std::thread thread_;
};

// Sparse arrays travel as records of an array file. The ranks must first learn each other's sizes, so these
// two wait for all of them.

/// The array of each rank, in their order.
std::vector<NDArray> gather_sparse(Collectives& collectives, const Label& label, const NDArray& own);

/// The array of rank 0, dense or sparse. It may overwrite `own`.
NDArray value_of_first_rank(Collectives& collectives, const Label& label, const NDArray& own);

}  // namespace mx::kvstore

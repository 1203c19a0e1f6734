#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

/// \file
/// MPI through its standard ABI, which fixes the values of all handles, so that the build needs no MPI.
/// An error inside MPI ends the job.

namespace mx::kvstore::mpi {

using Clock = std::chrono::steady_clock;
using Bytes = std::vector<char>;
using Request = void*;

/// Whether this process was started by something that can join it with others, such as mpiexec.
bool has_launcher();
/// Loads the library, and initialises it unless the program has. Fails with what to install.
void start();
/// Undoes `start`. All ranks must call it.
void finish();
/// Whether the program has finalised MPI itself.
bool is_finished();
/// Prints `reason`, and ends all ranks with a status of failure.
[[noreturn]] void end_job(const std::string& reason);

/// How long a rank waits for another before it gives up.
Clock::duration patience();
/// "after 1800 seconds (MX_KVSTORE_TIMEOUT)".
std::string patience_text();

bool is_complete(Request& request);
/// Gives the core to others meanwhile, where MPI's own wait would spin. Ends the job after `limit`.
void wait(Request request, Clock::duration limit = patience());

/// A thread that leaves signals to the host program.
std::thread start_thread(const std::function<void()>& body);

/// All ranks of the job, with an order of messages of its own. For one thread at a time.
class Communicator {
 public:
  Communicator();

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// From rank 0.
  void broadcast(void* data, int64_t bytes) const;
  /// Sends piece r of `pieces` to rank r, and receives piece r of `received` from it.
  void all_to_all(const void* pieces, void* received, int64_t piece_bytes) const;
  void all_gather(const void* piece, void* received, int64_t piece_bytes) const;
  /// The text of each rank. `limit` is for their arrival.
  std::vector<std::string> all_gather(const std::string& own, Clock::duration limit) const;

  /// `message` must stay until the request is complete.
  Request send(std::span<const char> message, int target) const;
  /// A message that has come, and its sender.
  std::optional<std::pair<Bytes, int>> try_receive() const;

 private:
  void* handle_ = nullptr;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace mx::kvstore::mpi

#include "team.h"

#include <array>
#include <chrono>
#include <exception>

#include "mx/common/parallel.h"
#include "mx/common/small_vector.h"
#include "mx/common/threads.h"

namespace mx {
namespace {

// Long enough to bridge the gap between two kernels, short enough not to starve others on a busy machine.
constexpr std::chrono::microseconds longest_spin(200);

bool spin_until(FunctionRef<bool()> is_done) {
  const auto deadline = std::chrono::steady_clock::now() + longest_spin;
  do {
    for (int attempt = 0; attempt < 64; ++attempt) {
      if (is_done()) return true;
      relax_core();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

// Each member starts on a contiguous share, so that successive kernels find their data in its cache.
// Others help from the far end, which leaves the owner its order.
class Team::Job {
 public:
  Job(int members, int64_t tasks, Body body) : shares_(members), body_(body) {
    const auto start = [&](int64_t member) { return ((tasks * member) + members - 1) / members; };
    for (int member = 0; member < members; ++member)
      shares_[member] = {start(member + 1) - start(member), start(member), start(member + 1)};
  }

  void work(int member) noexcept {
    if (member >= std::ssize(shares_)) return;
    try {
      for (size_t turn = 0; turn < shares_.size(); ++turn) {
        Share& share = shares_[(member + turn) % shares_.size()];
        while (share.claim()) body_(turn == 0 ? share.next++ : --std::atomic_ref(share.end), member);
      }
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Share {
    bool claim() {
      const std::atomic_ref count(unclaimed);
      return count > 0 && count.fetch_sub(1) > 0;
    }

    int64_t unclaimed = 0;
    int64_t next = 0;
    int64_t end = 0;
    std::array<int64_t, 13> padding;  // keeps shares on different cache lines
  };

  SmallVector<Share, 16> shares_;
  Body body_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

void Team::run(int members, int64_t tasks, Body body) {
  Job job(members, tasks, body);
  const std::unique_lock lock(in_use_, std::try_to_lock);
  if (!lock) {
    job.work(0);
    return job.rethrow();
  }
  // Threads outlive a job that is too small for them all.
  resize(std::max(members, team_size()));
  cores_.make_room_for_caller(helpers_);
  job_ = &job;
  announce();
  job.work(0);
  job_ = nullptr;
  if (!spin_until([&] { return helpers_in_job_ == 0; })) {
    while (const int remaining = helpers_in_job_) helpers_in_job_.wait(remaining);
  }
  job.rethrow();
}

void Team::release() {
  const std::lock_guard lock(in_use_);
  resize(1);
}

void Team::resize(int members) {
  const size_t wanted = members - 1;
  if (helpers_.size() == wanted) return;
  cores_.forget();
  if (helpers_.size() > wanted) {
    is_stopping_ = true;
    announce();
    for (std::thread& helper : helpers_) helper.join();
    helpers_.clear();
    is_stopping_ = false;
  }
  helpers_.reserve(wanted);
  while (helpers_.size() < wanted) {
    const int member = static_cast<int>(helpers_.size()) + 1;
    helpers_.push_back(
        start_without_signals([this, member, round = round_.load()] { serve(member, round); }));
  }
}

void Team::announce() {
  ++round_;
  round_.notify_all();
}

void Team::wait_for_round_after(uint32_t round) {
  if (!spin_until([&] { return round_ != round; })) round_.wait(round);
}

void Team::serve(int member, uint32_t round) {
  while (true) {
    wait_for_round_after(round);
    round = round_;
    if (is_stopping_) return;
    // Counted before it looks, so that the job cannot end between the two.
    ++helpers_in_job_;
    if (Job* job = job_) job->work(member);
    if (--helpers_in_job_ == 0) helpers_in_job_.notify_all();
  }
}

}  // namespace mx

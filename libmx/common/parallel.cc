#include "mx/common/parallel.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <thread>

#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/common/shape.h"

namespace mx {
namespace {

// Below this many elements a thread, waking the team costs more than it saves.
constexpr double elements_per_thread = 16384;
constexpr int most_threads = 4096;

thread_local bool has_team = false;

int cores_by_affinity() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

int64_t cores_by_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;
  if (period <= 0) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : most_threads;
}

int initial_team_size() {
  // OpenMP allows a list here, one count for each level of nesting.
  const int64_t wanted = std::strtoll(environment_text("OMP_NUM_THREADS").c_str(), nullptr, 10);
  return wanted > 0 ? static_cast<int>(std::min<int64_t>(wanted, most_threads)) : usable_cores();
}

std::atomic<int>& configured_team_size() {
  static std::atomic<int> size = initial_team_size();
  return size;
}

}  // namespace

int usable_cores() {
  static const int cores = static_cast<int>(std::min<int64_t>(cores_by_affinity(), cores_by_quota()));
  return cores;
}

int team_size() { return configured_team_size(); }

void set_team_size(int threads) {
  require(threads >= 1 && threads <= most_threads, "the number of threads must be 1 to ", most_threads,
          ", not ", threads);
  configured_team_size() = threads;
}

int available_threads() { return has_team && omp_in_parallel() == 0 ? team_size() : 1; }

TeamScope::TeamScope() : had_team_(std::exchange(has_team, true)) {}

TeamScope::~TeamScope() { has_team = had_team_; }

void release_team() { omp_pause_resource_all(omp_pause_hard); }

void parallel_for(int64_t count, int64_t item_cost, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const double work = static_cast<double>(count) * static_cast<double>(item_cost);
  if (count == 1 || work < 2 * elements_per_thread || available_threads() == 1) {
    body(0, count);
    return;
  }
  const auto parts = static_cast<int64_t>(std::min(work / elements_per_thread, static_cast<double>(count)));
  std::exception_ptr failure;
  // The whole team always starts: GNU OpenMP would end the threads that a smaller one leaves out.
#pragma omp parallel num_threads(team_size())
  {
    const int64_t share = ceil_div(count, std::min<int64_t>(parts, omp_get_num_threads()));
    const int64_t begin = share * omp_get_thread_num();
    try {
      if (begin < count) body(begin, std::min(count, begin + share));
    } catch (...) {
#pragma omp critical(mx_parallel_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace mx

#include "mx/common/parallel.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "mx/common/cpu_quota.h"
#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/common/shape.h"
#include "team.h"

namespace mx {
namespace {

// Below this many elements a thread, waking the team costs more than it saves.
constexpr double elements_per_thread = 16384;
constexpr int most_threads = 4096;

thread_local bool has_team = false;
thread_local bool is_solo = false;

// Never destroyed: finalizers use arrays while the process exits.
Team& team() {
  static Team* const instance = new Team;
  return *instance;
}

int cores_by_affinity() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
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
  static const int cores =
      static_cast<int>(std::min<int64_t>(cores_by_affinity(), cores_by_quota().value_or(most_threads)));
  return cores;
}

int team_size() { return configured_team_size(); }

void set_team_size(int threads) {
  require(threads >= 1 && threads <= most_threads, "the number of threads must be 1 to ", most_threads,
          ", not ", threads);
  configured_team_size() = threads;
}

int available_threads() { return has_team ? team_size() : 1; }

int64_t core_cache_bytes() {
  static const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  // Some systems do not say, and some name a cache that several cores share.
  return bytes <= 0 ? 1 << 20 : std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
}

int64_t first_level_cache_bytes() {
  static const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
  return bytes <= 0 ? 32 << 10 : bytes;
}

TeamScope::TeamScope() : had_team_(std::exchange(has_team, true)) {}

TeamScope::~TeamScope() { has_team = had_team_; }

SoloScope::SoloScope() : was_solo_(std::exchange(is_solo, true)) {}

SoloScope::~SoloScope() { is_solo = was_solo_; }

void release_team() { team().release(); }

int threads_for(double work) {
  return static_cast<int>(std::clamp<double>(work / elements_per_thread, 1, available_threads()));
}

void parallel_tasks(int64_t count, int threads, FunctionRef<void(int64_t, int)> body) {
  if (count <= 1 || threads == 1) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  // Kernels inside a task work alone.
  const TeamScope restores;
  has_team = false;
  if (!is_solo) return team().run(threads, count, body);
  for (int64_t task = 0; task < count; ++task) body(task, 0);
}

void parallel_for(int64_t count, int64_t item_cost, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const int threads = threads_for(static_cast<double>(count) * static_cast<double>(item_cost));
  if (threads == 1) return body(0, count);
  const int64_t share = ceil_div(count, threads);
  parallel_tasks(ceil_div(count, share), threads, [&](int64_t part, int /*member*/) {
    body(part * share, std::min(count, (part + 1) * share));
  });
}

}  // namespace mx

#include "core_shares.h"

#include <pthread.h>

#include <utility>

#include "mx/common/environment.h"

namespace mx {

void CoreShares::make_room_for_caller(std::span<std::thread> helpers) {
  const int core = sched_getcpu();
  if (std::exchange(caller_core_, core) == core || core < 0 || core >= CPU_SETSIZE) return;
  static const bool is_wanted = !is_disabled("affinity");
  cpu_set_t cores;
  if (!is_wanted || sched_getaffinity(0, sizeof(cores), &cores) != 0 ||
      CPU_COUNT(&cores) <= std::ssize(helpers))
    return;
  if (share_of_helper_.empty() || !CPU_EQUAL(&cores, &cores_)) deal(cores, helpers);
  for (size_t helper = 0; helper < helpers.size(); ++helper) {
    if (CPU_ISSET(core, &shares_[share_of_helper_[helper]]))
      return assign(helpers, helper, std::exchange(share_of_caller_, share_of_helper_[helper]));
  }
}

void CoreShares::deal(const cpu_set_t& cores, std::span<std::thread> helpers) {
  cores_ = cores;
  shares_.assign(helpers.size() + 1, cpu_set_t{});
  size_t dealt = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &cores)) continue;
    cpu_set_t& share = shares_[dealt++ % shares_.size()];
    CPU_SET(core, &share);
  }
  share_of_caller_ = 0;
  share_of_helper_.resize(helpers.size());
  for (size_t helper = 0; helper < helpers.size(); ++helper) assign(helpers, helper, helper + 1);
}

// A refusal costs speed alone.
void CoreShares::assign(std::span<std::thread> helpers, size_t helper, size_t share) {
  share_of_helper_[helper] = share;
  pthread_setaffinity_np(helpers[helper].native_handle(), sizeof(cpu_set_t), &shares_[share]);
}

}  // namespace mx

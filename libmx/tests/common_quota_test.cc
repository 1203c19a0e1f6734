#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "check.h"
#include "mx/common/cpu_quota.h"

namespace mx::test {
namespace {

std::optional<int64_t> quota_among(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = std::filesystem::temp_directory_path() / text("mx-cgroups-", getpid());
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << content;
  }
  const std::optional<int64_t> cores = cores_by_quota(root);
  std::filesystem::remove_all(root);
  return cores;
}

const Test nested_groups("the smallest quota on the way to a nested cgroup counts", [] {
  check(
      quota_among({{"proc/self/cgroup", "0::/user.slice/job.scope/step\n"},
                   {"proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"},
                   {"sys/fs/cgroup/user.slice/cpu.max", "800000 100000\n"},
                   {"sys/fs/cgroup/user.slice/job.scope/cpu.max", "250000 100000\n"},
                   {"sys/fs/cgroup/user.slice/job.scope/step/cpu.max", "max 100000\n"},
                   {"sys/fs/cgroup/user.slice/other.scope/cpu.max", "100000 100000\n"}}) == 3);
  check(!quota_among({}));
});

const Test first_version("so it does in version 1, where a container mounts its own group as the top", [] {
  check(quota_among({{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/box/job\n0::/\n"},
                     {"proc/self/mountinfo",
                      "31 23 0:27 /docker/box /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"},
                     {"cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
                     {"cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                     {"cg/cpu,cpuacct/job/cpu.cfs_quota_us", "200000\n"},
                     {"cg/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"}}) == 2);
});

}  // namespace
}  // namespace mx::test

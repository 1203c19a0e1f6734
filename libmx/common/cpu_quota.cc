#include "mx/common/cpu_quota.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

#include "mx/common/shape.h"

namespace mx {
namespace {

namespace fs = std::filesystem;

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// Each line is "number:controllers:path". That of version 2 names no controllers.
std::optional<fs::path> own_group(const std::string& root, bool is_version_2) {
  std::ifstream lines(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

std::optional<int64_t> quota_in(const fs::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(ceil_div(quota, period)) : std::nullopt;
}

// The folders of this process's group and of those above it, if the line of mountinfo is a CPU hierarchy's.
// It reads "id parent device group folder options... - type source options".
std::vector<fs::path> groups_under(const std::string& mount, const std::string& root) {
  std::istringstream line(mount);
  const std::vector<std::string> fields(std::istream_iterator<std::string>(line), {});
  if (fields.size() < 10) return {};
  const std::string& type = fields[fields.size() - 3];
  if (type != "cgroup2" && (type != "cgroup" || !lists_cpu(fields.back()))) return {};
  std::vector<fs::path> folders = {root + fields[4]};
  // A container mounts its own group as the top.
  for (const fs::path& name : own_group(root, type == "cgroup2").value_or("").lexically_relative(fields[3])) {
    if (name == "..") break;
    folders.push_back(folders.back() / name);
  }
  return folders;
}

}  // namespace

std::optional<int64_t> cores_by_quota(const std::string& root) {
  std::optional<int64_t> fewest;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string mount; std::getline(mounts, mount);) {
    for (const fs::path& folder : groups_under(mount, root)) {
      if (const std::optional<int64_t> cores = quota_in(folder))
        fewest = std::min(*cores, fewest.value_or(*cores));
    }
  }
  return fewest;
}

}  // namespace mx

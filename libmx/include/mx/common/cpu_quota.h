#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace mx {

/// The smallest CPU quota of this process's cgroup and those above it, rounded up to whole cores.
/// `root` goes before every path, for tests.
std::optional<int64_t> cores_by_quota(const std::string& root = "");

}  // namespace mx

#pragma once

#include "mx/runtime/instance.h"

namespace mx {

struct Instance::CachedConstant {
  /// Where an input's values lie, and how often they had been written.
  using Source = std::pair<std::pair<uint64_t, size_t>, uint64_t>;

  std::vector<Source> sources;
  Arrays results;
  uint64_t raised_failures = 0;  ///< The engine's count before they were computed.
};

/// Makes `cached` hold the results of `constant` for the present values of `variables`. Instances
/// that ask for the same results from the same storage share them.
void refresh(std::shared_ptr<const Instance::CachedConstant>& cached, const Program::Constant& constant,
             std::span<const NDArray> variables);

}  // namespace mx

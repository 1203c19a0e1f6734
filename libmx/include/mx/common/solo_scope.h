#pragma once

#include "mx/common/parallel.h"

namespace mx {

/// Kernels on the current thread cut their work as for the team, and so give the same bits, but this thread
/// does all the parts. The team stays free for another.
class SoloScope {
 public:
  SoloScope();
  ~SoloScope();
  SoloScope(const SoloScope&) = delete;
  SoloScope& operator=(const SoloScope&) = delete;

 private:
  TeamScope as_if_with_team_;
  bool was_solo_;
};

}  // namespace mx

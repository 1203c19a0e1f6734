#pragma once

#include <atomic>

#include "mx/plugin.h"

/// \file
/// The library's own `mx::math` and `vectorized`, for the loops of a plugin.

// A plugin has a loop for every instruction set, since it may run with any build of the library.
#if defined(__x86_64__) && !defined(MX_HAS_AVX2)
#define MX_HAS_AVX2
#define MX_HAS_AVX512
#endif

#include "mx/kernels/math.h"
#include "mx/kernels/vectorize.h"

namespace mx::plugin {

using mx::vectorized;

namespace detail {

/// An MXPluginInstructionSet, or -1 until the library first calls this plugin.
inline std::atomic<int> chosen_instruction_set = -1;

inline int learn_instruction_set(MXPluginCall* call) {
  int chosen = chosen_instruction_set;
  if (chosen >= 0) return 0;
  const int status = call->host->instruction_set(call, &chosen);
  if (status == 0) chosen_instruction_set = chosen;
  return status;
}

}  // namespace detail
}  // namespace mx::plugin

namespace mx {

// The library does not export its own definition, and a plugin need not link to it.
inline InstructionSet instruction_set() {
  const int chosen = plugin::detail::chosen_instruction_set;
  return chosen < 0 ? InstructionSet::baseline : static_cast<InstructionSet>(chosen);
}

}  // namespace mx

#include "mx/kernels/vectorize.h"

#include <algorithm>

#include "mx/common/environment.h"
#include "mx/common/error.h"

namespace mx {
namespace {

InstructionSet best_supported() {
#ifdef MX_HAS_WIDE_KERNELS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return InstructionSet::baseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq");
  return has_avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#else
  return InstructionSet::baseline;
#endif
}

InstructionSet highest_allowed() {
  const std::string cap = environment_text("MX_MAX_ISA");
  if (cap == "baseline") return InstructionSet::baseline;
  if (cap == "avx2") return InstructionSet::avx2;
  require(cap.empty() || cap == "avx512", "MX_MAX_ISA is '", cap, "'; it must be baseline, avx2 or avx512");
  return InstructionSet::avx512;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet level = std::min(best_supported(), highest_allowed());
  return level;
}

}  // namespace mx

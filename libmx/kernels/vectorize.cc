#include "mx/kernels/vectorize.h"

#include <algorithm>

#include "mx/common/environment.h"

namespace mx {
namespace {

InstructionSet best_supported() {
#ifdef MX_HAS_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi")) {
#ifdef MX_HAS_AVX512
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
      return InstructionSet::avx512;
#endif
    return InstructionSet::avx2;
  }
#endif
  return InstructionSet::baseline;
}

InstructionSet highest_allowed() {
  const std::string& cap = settings().max_instruction_set;
  if (cap == "baseline") return InstructionSet::baseline;
  return cap == "avx2" ? InstructionSet::avx2 : InstructionSet::avx512;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet level = std::min(best_supported(), highest_allowed());
  return level;
}

}  // namespace mx

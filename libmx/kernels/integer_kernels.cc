#include "integer_kernels.h"

#if defined(MX_HAS_AVX512)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "mx/common/environment.h"
#include "mx/kernels/vectorize.h"

namespace mx {

extern const IntegerKernels baseline_integer_kernels;
extern const IntegerKernels avx2_integer_kernels;
extern const IntegerKernels avx2_vnni_integer_kernels;
extern const IntegerKernels avx512_integer_kernels;
extern const IntegerKernels avx512_vnni_integer_kernels;
extern const IntegerKernels arm_dot_integer_kernels;

namespace {

std::vector<const IntegerKernels*> supported_integer_kernels() {
  std::vector<const IntegerKernels*> found;
  [[maybe_unused]] const std::string& cap = settings().max_instruction_set;
#ifdef MX_HAS_AVX512
  const bool has_avx512 = instruction_set() == InstructionSet::avx512;
  if (has_avx512 && __builtin_cpu_supports("avx512vnni")) found.push_back(&avx512_vnni_integer_kernels);
  // Older compilers have no name for this feature.
  std::array<unsigned, 4> features{};
  __get_cpuid_count(7, 1, features.data(), &features[1], &features[2], &features[3]);
  const bool has_avx_vnni = (features[0] & bit_AVXVNNI) != 0;
  if (instruction_set() >= InstructionSet::avx2 && has_avx_vnni && cap != "avx2")
    found.push_back(&avx2_vnni_integer_kernels);
  if (has_avx512) found.push_back(&avx512_integer_kernels);
#endif
#if defined(MX_HAS_AVX2)
  if (instruction_set() >= InstructionSet::avx2) found.push_back(&avx2_integer_kernels);
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 && cap != "baseline")
    found.push_back(&arm_dot_integer_kernels);
#endif
  found.push_back(&baseline_integer_kernels);
  return found;
}

}  // namespace

std::span<const IntegerKernels* const> integer_kernels() {
  static const auto* const supported = new std::vector(supported_integer_kernels());
  return *supported;
}

}  // namespace mx

#pragma once

#include <cstdint>

namespace mx {

enum class InstructionSet : uint8_t { baseline, avx2, avx512 };

/// The best level that this CPU and this build have, capped by the environment variable MX_MAX_ISA.
InstructionSet instruction_set();

#ifdef MX_HAS_AVX2
// `flatten` inlines all that the loop calls, so no out-of-line function is built for a higher level.
template <class Loop>
[[gnu::target("avx2,fma,f16c"), gnu::flatten]] void run_with_avx2(Loop loop) {
  loop();
}
#endif

#ifdef MX_HAS_AVX512
template <class Loop>
[[gnu::target("avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq"),
  gnu::flatten]] void run_with_avx512(Loop loop) {
  loop();
}
#endif

/// Runs `loop`, compiled once for each instruction set. Capture by value: the compiler will not
/// vectorise a loop whose stores might change what it reads through a reference.
template <class Loop>
void vectorized(Loop loop) {
#ifdef MX_HAS_AVX2
  const InstructionSet level = instruction_set();
#ifdef MX_HAS_AVX512
  if (level == InstructionSet::avx512) return run_with_avx512(loop);
#endif
  if (level == InstructionSet::avx2) return run_with_avx2(loop);
#endif
  loop();
}

/// Like `vectorized`, but only float pays for the extra copies of the loop.
template <class T, class Loop>
void vectorized_for(Loop loop) {
  if constexpr (sizeof(T) == sizeof(float)) {
    vectorized(loop);
  } else {
    loop();
  }
}

}  // namespace mx

#pragma once

#include "lanes.h"
#include "mx/kernels/math.h"

namespace mx {
namespace {

using FloatBits [[gnu::vector_size(sizeof(Vector))]] = uint32_t;

/// `math::quick_exp` for arguments up to 89. Compilers turn its bounds into twice as many instructions.
MX_INLINE inline Vector exp_of(Vector x) {
  constexpr float rounder = math::rounder + 127;
  x = larger_or_second(splat(-88), x);
  const Vector shifted = (x * 1.44269502F) + rounder;
  const Vector whole = shifted - rounder;
  const Vector rest = (x - (whole * 0.693359375F)) + (whole * 2.12194440e-4F);
  return math::quick_exp_series(rest) * reinterpret_cast<Vector>(reinterpret_cast<FloatBits>(shifted) << 23);
}

inline constexpr int most_activated_vectors = 24;

// These are too long to repeat in every kernel.

[[gnu::noinline]] inline void apply_silu(Vector* values, int count) {
  for (Vector* x = values; x != values + count; ++x) *x /= 1 + exp_of(smaller_or_second(splat(89), -*x));
}

// In two loops, since the core cannot look far enough ahead to overlap the long chains of one.
[[gnu::noinline]] inline void apply_gelu(Vector* values, int count) {
  Vector exponents[most_activated_vectors];
  for (int index = 0; index < count; ++index)
    exponents[index] = math::log_normal_tail(larger_or_second(values[index], -values[index]));
  for (int index = 0; index < count; ++index) {
    const Vector tail = exp_of(exponents[index]);
    values[index] *= values[index] > 0 ? 1 - tail : tail;
  }
}

}  // namespace
}  // namespace mx

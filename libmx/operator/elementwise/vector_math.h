#pragma once

#include <algorithm>

#include "elementwise.h"

/// \file
/// Functions of floats whose loops vectorise, for the arguments that are common. They give NaN for the
/// others, which are left to libm. They compute in double, so nearly every result is the nearest float.

namespace mx::common_case {

inline constexpr float unknown = std::numeric_limits<float>::quiet_NaN();
inline constexpr double rounder = 0x1.8p52;  // adding it leaves the nearest integer in the low bits

/// `coefficient(first) + coefficient(first + 1) x + ...`, up to `last`.
template <int first, int last, class Coefficient>
double series(double x, Coefficient coefficient) {
  constexpr double own = Coefficient()(first);
  if constexpr (first == last) {
    return own;
  } else {
    return own + (x * series<first + 1, last>(x, coefficient));
  }
}

constexpr double inverse_factorial(int n) { return n == 0 ? 1 : inverse_factorial(n - 1) / n; }

/// sin(x + quarter_turns * pi / 2)
template <int quarter_turns>
double turned_sine(float x) {
  constexpr double pi_high = 0x1.921fb544p1;  // few bits, so that its multiples are exact
  constexpr double pi_low = 0x1.0b4611a626331p-33;
  const double shifted = ((x * std::numbers::inv_pi) + (quarter_turns / 2.0)) + rounder;
  const double half_turns = (shifted - rounder) - (quarter_turns / 2.0);
  const double rest = (x - (half_turns * pi_high)) - (half_turns * pi_low);
  const double sine = rest * series<0, 7>(-rest * rest, [](int n) { return inverse_factorial((2 * n) + 1); });
  return std::bit_cast<double>(std::bit_cast<uint64_t>(sine) ^ (std::bit_cast<uint64_t>(shifted) << 63));
}

/// Adding this, unlike a choice, leaves the compiler nothing to branch on.
inline float unknown_unless(bool is_common) { return is_common ? -0.0F : unknown; }

inline bool is_modest_angle(float x) { return std::abs(x) < 0x1p20F; }
inline float sin(float x) {
  return static_cast<float>(turned_sine<0>(x)) + unknown_unless(is_modest_angle(x));
}
inline float cos(float x) {
  return static_cast<float>(turned_sine<1>(x)) + unknown_unless(is_modest_angle(x));
}
inline float tan(float x) {
  return static_cast<float>(turned_sine<0>(x) / turned_sine<1>(x)) + unknown_unless(is_modest_angle(x));
}

inline bool is_positive_and_normal(float x) { return std::bit_cast<uint32_t>(x) - 0x00800000U < 0x7F000000U; }

/// `x` is positive and normal.
inline double precise_log2(float x) {
  // x = mantissa * 2^exponent with the mantissa within a factor of sqrt(2) of one.
  const auto bits = std::bit_cast<int32_t>(x);
  const int32_t exponent = (bits - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const double mantissa = std::bit_cast<float>(bits - (exponent << 23));
  const double ratio = (mantissa - 1) / (mantissa + 1);
  return exponent +
         (ratio * series<0, 6>(ratio * ratio, [](int n) { return 2 * std::numbers::log2e / ((2 * n) + 1); }));
}

inline float log2(float x) {
  return static_cast<float>(precise_log2(x)) + unknown_unless(is_positive_and_normal(x));
}
inline float log10(float x) {
  constexpr double factor = std::numbers::ln2 / std::numbers::ln10;
  return static_cast<float>(precise_log2(x) * factor) + unknown_unless(is_positive_and_normal(x));
}

inline float pow(float base, float exponent) {
  const double power = exponent * precise_log2(base);
  const double shifted = power + rounder;
  const double rest = (power - (shifted - rounder)) * std::numbers::ln2;
  const double mantissa = series<0, 9>(rest, [](int n) { return inverse_factorial(n); });
  const auto result =
      std::bit_cast<double>(std::bit_cast<uint64_t>(mantissa) + (std::bit_cast<uint64_t>(shifted) << 52));
  const bool is_in_range = std::abs(static_cast<float>(power)) < 1000;
  return static_cast<float>(result) + unknown_unless(is_in_range & is_positive_and_normal(base));
}

/// Like `math::modulo`. The quotient is small enough for its product with `b` to be exact.
inline float modulo(float a, float b) {
  const double quotient = std::trunc(double{a} / b);
  const float rest = std::copysign(static_cast<float>(a - (quotient * b)), a);
  const float correction = (rest != 0) & ((rest < 0) != (b < 0)) ? b : -0.0F;
  return (rest + correction) + unknown_unless(std::abs(static_cast<float>(quotient)) < 0x1p24F);
}

/// A loop for `ElementLoops::float32`: `Common` of each element, or `General` where that gives NaN.
template <class Common, class General, size_t... input>
void loop(const void* const* inputs, void* output, int64_t count) {
  constexpr int64_t block = 256;
  std::array<float, block> results;  // the output may be an input
  for (int64_t first = 0; first < count; first += block) {
    const int64_t size = std::min(block, count - first);
    const std::array from = {(static_cast<const float*>(inputs[input]) + first)...};
    int gaps = 0;
    vectorized([from, size, to = results.data(), &gaps] {
      int found = 0;
#pragma omp simd reduction(| : found)
      for (int64_t at = 0; at < size; ++at) {
        to[at] = Common()(from[input][at]...);
        found |= std::isnan(to[at]) ? 1 : 0;
      }
      gaps = found;
    });
    for (int64_t at = 0; gaps != 0 && at < size; ++at) {
      if (std::isnan(results[at])) results[at] = General()(from[input][at]...);
    }
    std::copy_n(results.begin(), size, static_cast<float*>(output) + first);
  }
}

/// Like `mx::sparse_unary`, with `Common` for the floats that it knows.
template <class Common, class General>
void sparse_unary(const char* name, const char* doc, Common /*common*/, General general,
                  Value (*gradient)(const Grad&)) {
  ElementLoops loops = element_loops<1>(general);
  loops.float32 = loop<Common, General, 0>;
  declare_elementwise(name, doc, {loops, [gradient](const Grad& g) { return Values{gradient(g)}; }})
      .aliases({text("_sparse_", name).c_str()});
}

}  // namespace mx::common_case

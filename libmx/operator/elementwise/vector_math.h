#pragma once

#include <algorithm>

#include "elementwise.h"

/// \file
/// Functions of floats whose loops vectorise, for the arguments that are common. They give NaN for the
/// others, which are left to libm. They compute in double, so nearly every result is the nearest float.
/// Only `exp` and `log` are for doubles, and are within one unit in the last place.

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

/// `shifted` is `rounder` plus the exponent. The result must be normal.
inline double times_power_of_two(double x, double shifted) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(x) + (std::bit_cast<uint64_t>(shifted) << 52));
}

/// `power` is between -1000 and 1000.
inline double precise_exp2(double power) {
  const double shifted = power + rounder;
  const double rest = (power - (shifted - rounder)) * std::numbers::ln2;
  return times_power_of_two(series<0, 9>(rest, [](int n) { return inverse_factorial(n); }), shifted);
}

inline float pow(float base, float exponent) {
  const double power = exponent * precise_log2(base);
  const bool is_in_range = std::abs(static_cast<float>(power)) < 1000;
  return static_cast<float>(precise_exp2(power)) + unknown_unless(is_in_range & is_positive_and_normal(base));
}

inline float sinh(float x) {
  const double rising = precise_exp2(x * std::numbers::log2e);
  const auto result = static_cast<float>((rising - (1 / rising)) / 2);
  // Near zero the difference cancels, and the result rounds to x.
  return (std::abs(x) < 0x1p-12F ? x : result) + unknown_unless(std::abs(x) < 100);
}
inline float cosh(float x) {
  const double rising = precise_exp2(x * std::numbers::log2e);
  return static_cast<float>((rising + (1 / rising)) / 2) + unknown_unless(std::abs(x) < 100);
}

/// The angle of the point (x, y), where neither is negative.
inline double angle(double x, double y) {
  // Turning it by a multiple of pi / 4 leaves a slope of at most tan(pi / 8).
  constexpr double limit = std::numbers::sqrt2 - 1;
  const bool is_flat = y < limit * x;
  const bool is_steep = x < limit * y;
  const double slope = ((is_steep ? 0 : y) - (is_flat ? 0 : x)) / ((is_steep ? 0 : x) + (is_flat ? 0 : y));
  const double turn = (is_flat ? 0 : std::numbers::pi / 4) + (is_steep ? std::numbers::pi / 4 : 0);
  return turn + (slope * series<0, 11>(-slope * slope, [](int n) { return 1.0 / ((2 * n) + 1); }));
}

inline double other_leg(double x) { return std::sqrt(1 - (x * x)); }
inline float atan(float x) { return std::copysign(static_cast<float>(angle(1, std::abs(x))), x); }
inline float asin(float x) { return std::copysign(static_cast<float>(angle(other_leg(x), std::abs(x))), x); }
inline float acos(float x) {
  constexpr double right_angle = std::numbers::pi / 2;
  return static_cast<float>(right_angle - std::copysign(angle(other_leg(x), std::abs(x)), double{x}));
}

inline float erfinv(float x) {
  // A least-squares fit at Chebyshev points, for every float below 1.
  static constexpr std::array fit = {2.4669136174,     1.0427199346,      -0.050890440535,   0.0012479104805,
                                     0.012311708109,   -0.010427175227,   0.0041892264006,   0.00010160084509,
                                     -0.0012083703928, 0.00074394490193,  -0.0001635656222,  -0.0001472759409,
                                     0.00016433791729, -1.5847734935e-05, -4.7629911294e-05, 1.0334958495e-05,
                                     7.8404341565e-06, -1.2508890051e-06, -6.3620539829e-07};
  const double root = std::sqrt(6 - precise_log2(static_cast<float>(1 - (double{x} * x))));
  return static_cast<float>(x * series<0, 18>(root - 4, [](int n) { return fit[n]; })) +
         unknown_unless(std::abs(x) < 1);
}

inline constexpr double ln2_high = 0x1.62e42feep-1;  // few bits, so that its multiples are exact
inline constexpr double ln2_low = 0x1.a39ef35793c76p-33;

inline double exp(double x) {
  const double shifted = (x * std::numbers::log2e) + rounder;
  const double whole = shifted - rounder;
  const double high = x - (whole * ln2_high);
  const double rest = high - (whole * ln2_low);
  const double curve = rest * rest * series<2, 13>(rest, [](int n) { return inverse_factorial(n); });
  const double line = 1 + high;
  const double rounded_off = (1 - line) + high;
  const double mantissa = line + (rounded_off + (curve - (whole * ln2_low)));
  return times_power_of_two(mantissa, shifted) + (std::abs(x) < 700 ? 0 : double{unknown});
}

inline double log(double x) {
  // As in `precise_log2`, but vectors can neither convert an int64 nor shift its sign.
  constexpr auto offset = std::bit_cast<uint64_t>(1.0) - std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  const uint64_t field = (std::bit_cast<uint64_t>(x) + offset) >> 52;
  const double exponent = std::bit_cast<double>(std::bit_cast<uint64_t>(rounder) + field - 1023) - rounder;
  const double excess = std::bit_cast<double>(std::bit_cast<uint64_t>(x) - ((field - 1023) << 52)) - 1;
  const double ratio = excess / (2 + excess);
  const double tail = ratio * ratio * series<1, 10>(ratio * ratio, [](int n) { return 2.0 / ((2 * n) + 1); });
  // 2 * ratio is excess - ratio * excess, and that leaves rounding errors only in the smaller part.
  const double result = (exponent * ln2_high) + (excess - ((ratio * (excess - tail)) - (exponent * ln2_low)));
  const bool is_common = (x > 0x1p-1022) & (x < 0x1p1023);
  return result + (is_common ? 0 : double{unknown});
}

/// Like `math::modulo`. The quotient is small enough for its product with `b` to be exact.
inline float modulo(float a, float b) {
  const double quotient = std::trunc(double{a} / b);
  const float rest = std::copysign(static_cast<float>(a - (quotient * b)), a);
  const float correction = (rest != 0) & ((rest < 0) != (b < 0)) ? b : -0.0F;
  return (rest + correction) + unknown_unless(std::abs(static_cast<float>(quotient)) < 0x1p24F);
}

/// A loop for `ElementLoops`, in the type that `Common` returns: `Common` of each element, or `General` where
/// that gives NaN.
template <class Common, class General, size_t... input>
void loop(const void* const* inputs, void* output, int64_t count) {
  using T = std::invoke_result_t<Common, detail::Repeated<float, input>...>;
  constexpr int64_t block = 256;
  std::array<T, block> results;  // the output may be an input
  for (int64_t first = 0; first < count; first += block) {
    const int64_t size = std::min(block, count - first);
    const std::array from = {(static_cast<const T*>(inputs[input]) + first)...};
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
    std::copy_n(results.begin(), size, static_cast<T*>(output) + first);
  }
}

/// Like `mx::unary`, with `Common` for the floats or the doubles that it knows.
template <class Common, class General>
Declaration unary(const char* name, const char* doc, Common /*common*/, General general,
                  Value (*gradient)(const Grad&)) {
  ElementLoops loops = element_loops<1>(general);
  (std::is_same_v<std::invoke_result_t<Common, float>, float> ? loops.float32 : loops.float64) =
      loop<Common, General, 0>;
  return declare_unary(name, doc, loops, gradient, Activation::Kind::none);
}

template <class Common, class General>
void sparse_unary(const char* name, const char* doc, Common common, General general,
                  Value (*gradient)(const Grad&)) {
  common_case::unary(name, doc, common, general, gradient).aliases({text("_sparse_", name).c_str()});
}

}  // namespace mx::common_case

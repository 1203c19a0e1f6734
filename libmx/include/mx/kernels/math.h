#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

/// \file
/// Scalar functions for elementwise loops. The float versions have no calls and no branches, so
/// loops over them vectorise; they are within a few units in the last place. Other types use libm.

namespace mx::math {

/// c0 + c1 x + c2 x^2 + ..., for a float or a vector of them.
template <class X, class... Rest>
[[gnu::always_inline]] inline auto polynomial(X x, float first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return first + (x * polynomial(x, rest...));
  }
}

/// Adding this to a float below 2^22 leaves the nearest integer in the low bits.
inline constexpr float rounder = 0x1.8p23F;

inline float exp(float x) {
  constexpr float ln2_high = 0.693359375F;  // few bits, so that its multiples are exact
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
  x = x < -104.0F ? -104.0F : x;
  x = x > 89.0F ? 89.0F : x;
  const float shifted = (x * std::numbers::log2e_v<float>)+rounder;
  const float whole = shifted - rounder;
  const float rest = (x - (whole * ln2_high)) - (whole * ln2_low);
  const float series =
      polynomial(rest, 1, 1.0F, 1 / 2.0F, 1 / 6.0F, 1 / 24.0F, 1 / 120.0F, 1 / 720.0F, 1 / 5040.0F);
  // Two factors, since one cannot hold the exponent of a result near overflow or below normal.
  const int32_t exponent = std::bit_cast<int32_t>(shifted) - std::bit_cast<int32_t>(rounder);
  const auto power_of_two = [](int32_t power) { return std::bit_cast<float>((power + 127) << 23); };
  return series * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

/// `exp(x)` for `x` within half of ln(2) of 0.
template <class X>
[[gnu::always_inline]] inline X quick_exp_series(X x) {
  return polynomial(x, 1, 0.999999707F, 0.499991491F, 0.166676365F, 0.0418979875F, 0.00829031764F);
}

/// Half the steps of `exp`, for an error of 3e-7, and with nothing between 0 and the normal numbers.
inline float quick_exp(float x) {
  constexpr float biased = rounder + 127;  // adding it leaves the exponent's field in the low bits
  constexpr float ln2_high = 0.693359375F;
  x = x < -88.0F ? -88.0F : x;
  x = x > 89.0F ? 89.0F : x;
  const float shifted = (x * std::numbers::log2e_v<float>)+biased;
  const float whole = shifted - biased;
  const float rest = (x - (whole * ln2_high)) - (whole * static_cast<float>(std::numbers::ln2 - ln2_high));
  return quick_exp_series(rest) * std::bit_cast<float>(std::bit_cast<uint32_t>(shifted) << 23);
}
double quick_exp(auto x) { return std::exp(x); }

inline float expm1(float x) {
  const float near_zero = x * polynomial(x, 1, 1 / 2.0F, 1 / 6.0F, 1 / 24.0F, 1 / 120.0F, 1 / 720.0F,
                                         1 / 5040.0F, 1 / 40320.0F, 1 / 362880.0F);
  return std::abs(x) < 0.7F ? near_zero : exp(x) - 1;
}

inline float log(float x) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const bool is_tiny = x < std::numeric_limits<float>::min();
  const auto bits = std::bit_cast<int32_t>(is_tiny ? x * 0x1p23F : x);
  // x = mantissa * 2^exponent with the mantissa within a factor of sqrt(2) of one.
  const int32_t exponent = (bits - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const auto mantissa = std::bit_cast<float>(bits - (exponent << 23));
  const float ratio = (mantissa - 1) / (mantissa + 1);
  const float series = ratio * polynomial(ratio * ratio, 2, 2 / 3.0F, 2 / 5.0F, 2 / 7.0F, 2 / 9.0F);
  const float power = static_cast<float>(exponent) - (is_tiny ? 23.0F : 0.0F);
  float result = series + (power * std::numbers::ln2_v<float>);
  result = x == infinity ? infinity : result;
  result = x == 0 ? -infinity : result;
  return x >= 0 ? result : std::numeric_limits<float>::quiet_NaN();
}

inline float log1p(float x) {
  // The ratio makes up for the digits of x that the addition loses.
  const float sum = 1 + x;
  const float corrected = log(sum) * (x / (sum - 1));
  return sum == 1 || x == std::numeric_limits<float>::infinity() ? x : corrected;
}

// The coefficients below are least-squares fits at Chebyshev points.

inline float tanh(float x) {
  const float near_zero =
      x * polynomial(x * x, 1, -0.33333284F, 0.133317047F, -0.0537699218F, 0.0207574756F, -0.00585642798F);
  const float elsewhere = std::copysign(1 - (2 / (exp(2 * std::abs(x)) + 1)), x);
  return std::abs(x) < 0.6F ? near_zero : elsewhere;
}

inline float erf(float x) {
  const float near_zero =
      x * polynomial(x * x, 2 * std::numbers::inv_sqrtpi_v<float>, -0.376126269F, 0.112835975F,
                     -0.0268543288F, 0.00518931194F, -0.000801885499F, 7.88249709e-05F);
  const float scaled_tail = polynomial(2 / (2 + std::abs(x)), 0.000606408741F, 0.273618153F, 0.330840681F,
                                       0.101268245F, 0.403838363F, -0.0573387356F, -0.053540616F);
  return std::abs(x) < 1 ? near_zero : std::copysign(1 - (exp(-x * x) * scaled_tail), x);
}

/// The logarithm of the chance that a standard normal value is above `x`, which is not negative. It is a
/// minimax fit that falls for ever.
template <class X>
[[gnu::always_inline]] inline X log_normal_tail(X x) {
  return polynomial(x, -std::numbers::ln2_v<float>, -0.797888976F, -0.318258892F, -0.0365274037F,
                    0.00511617454F, -0.000272001666F, -5.39871912e-05F, 1.14347259e-05F, -6.57270823e-07F);
}

// Templates, so that integers choose these over the float versions.
double exp(auto x) { return std::exp(static_cast<double>(x)); }
double expm1(auto x) { return std::expm1(static_cast<double>(x)); }
double log(auto x) { return std::log(static_cast<double>(x)); }
double log1p(auto x) { return std::log1p(static_cast<double>(x)); }
double tanh(auto x) { return std::tanh(static_cast<double>(x)); }
double erf(auto x) { return std::erf(static_cast<double>(x)); }

auto sigmoid(auto x) { return 1 / (1 + exp(-x)); }

/// The larger of the two; NaN if either is.
template <class T>
T maximum(T a, T b) {
  return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

/// The smaller of the two; NaN if either is.
template <class T>
T minimum(T a, T b) {
  return a < b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

/// `a / b`. Integers round towards zero, and dividing one by zero gives zero instead of a signal.
template <class T>
T divide(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0 || b == -1) return a * b;
  }
  return a / b;
}

/// The remainder of `a / b`, with the sign of `b`. It is zero where `b` is.
template <class T>
T modulo(T a, T b) {
  if (b == 0) return 0;
  T rest = 0;
  if constexpr (std::is_integral_v<T>) {
    rest = b == -1 ? 0 : a % b;
  } else {
    rest = std::fmod(a, b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Integers are exact until they wrap, and their negative powers follow `divide`.
template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (exponent < 0) base = divide<T>(1, base);
    T result = 1;
    for (; exponent != 0; exponent /= 2, base *= base) result *= exponent % 2 != 0 ? base : 1;
    return result;
  } else {
    return std::pow(base, exponent);
  }
}

/// -1, 0 or 1. NaN gives 0.
template <class T>
T sign(T x) {
  return (x > 0 ? T{1} : T{0}) - (x < 0 ? T{1} : T{0});
}

/// `x` rounded towards zero. NaN gives zero, and values out of range give the nearest limit.
inline int64_t to_integer(double x) {
  if (x >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (x <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return std::isnan(x) ? 0 : static_cast<int64_t>(x);
}

}  // namespace mx::math

#include <cstring>

#include "elementwise.h"
#include "vector_math.h"

namespace mx {
namespace {

// Squares and their derivatives are most of what is asked for, and need no call.
template <class T>
T power(T base, T exponent) {
  if (exponent == 2) return base * base;
  return exponent == 1 ? base : math::power(base, exponent);
}

constexpr auto any_power = [](auto base, auto exponent) { return power(base, exponent); };

// With one small whole exponent, a few products in double give the nearest float.
void multiply_out(const float* bases, int exponent, float* results, int64_t count) {
  const auto each = [=](auto function) {
    vectorized([=] {
#pragma omp simd
      for (int64_t at = 0; at < count; ++at) results[at] = static_cast<float>(function(bases[at]));
    });
  };
  switch (exponent) {
    case -2: return each([](double x) { return 1 / (x * x); });
    case -1: return each([](float x) { return 1 / x; });
    case 1: return each([](float x) { return x; });
    case 2: return each([](float x) { return x * x; });
    case 3: return each([](double x) { return x * x * x; });
    case 4: return each([](double x) { return (x * x) * (x * x); });
    default: std::fill_n(results, count, 1.0F);
  }
}

void float_powers(const void* const* inputs, void* output, int64_t count) {
  constexpr int64_t block = 512;
  constexpr auto common = [](float base, float exponent) { return common_case::pow(base, exponent); };
  for (int64_t first = 0; first < count; first += block) {
    const int64_t size = std::min(block, count - first);
    const float* bases = static_cast<const float*>(inputs[0]) + first;
    const float* exponents = static_cast<const float*>(inputs[1]) + first;
    float* results = static_cast<float*>(output) + first;
    const float exponent = exponents[0];
    const bool is_small_and_whole = exponent >= -2 && exponent <= 4 && exponent == std::floor(exponent);
    if (is_small_and_whole && std::memcmp(exponents, exponents + 1, (size - 1) * sizeof(float)) == 0) {
      multiply_out(bases, static_cast<int>(exponent), results, size);
    } else {
      const std::array<const void*, 2> operands = {bases, exponents};
      common_case::loop<decltype(common), decltype(any_power), 0, 1>(operands.data(), results, size);
    }
  }
}

Values power_gradient(const Grad& g) {
  const Value& base = g.in[0];
  const Value& exponent = g.in[1];
  // Where the base is 0 the textbook formulas multiply 0 by infinity, and the answer is 0.
  const Value lowered = exponent - call("broadcast_logical_or", {base, exponent});
  return {g.dy * exponent * call("broadcast_power", {base, lowered}),
          g.dy * g.y * log(base + equal(base, 0))};
}

const Family family([] {
  sparse_unary(
      "negative", "Each element with its sign changed.", [](auto x) { return -x; },
      [](const Grad& g) { return -g.dy; });
  sparse_unary(
      "square", "Square of each element.", [](auto x) { return x * x; },
      [](const Grad& g) { return g.dy * (2 * g.x); });
  sparse_unary(
      "sqrt", "Square root of each element.", [](auto x) { return std::sqrt(x); },
      [](const Grad& g) { return g.dy / (2 * g.y); });
  sparse_unary(
      "rsqrt", "One over the square root of each element.", [](auto x) { return 1 / std::sqrt(x); },
      [](const Grad& g) { return g.dy * (-0.5 * g.y * square(g.y)); });
  common_case::sparse_unary(
      "exp", "e to the power of each element.", [](double x) { return common_case::exp(x); },
      [](auto x) { return math::exp(x); }, [](const Grad& g) { return g.dy * g.y; });
  common_case::sparse_unary(
      "log", "Natural logarithm of each element.", [](double x) { return common_case::log(x); },
      [](auto x) { return math::log(x); }, [](const Grad& g) { return g.dy / g.x; });
  sparse_unary(
      "expm1", "exp(x) - 1 for each element, accurate near 0.", [](auto x) { return math::expm1(x); },
      [](const Grad& g) { return g.dy * exp(g.x); });
  sparse_unary(
      "log1p", "log(1 + x) for each element, accurate near 0.", [](auto x) { return math::log1p(x); },
      [](const Grad& g) { return g.dy / (1 + g.x); });
  common_case::sparse_unary(
      "log2", "Logarithm to base 2 of each element.", [](float x) { return common_case::log2(x); },
      [](auto x) { return std::log2(x); }, [](const Grad& g) { return g.dy / (g.x * std::numbers::ln2); });
  common_case::sparse_unary(
      "log10", "Logarithm to base 10 of each element.", [](float x) { return common_case::log10(x); },
      [](auto x) { return std::log10(x); }, [](const Grad& g) { return g.dy / (g.x * std::numbers::ln10); });
  sparse_unary(
      "cbrt", "Cube root of each element.", [](auto x) { return std::cbrt(x); },
      [](const Grad& g) { return g.dy / (3 * square(g.y)); });
  unary(
      "rcbrt", "One over the cube root of each element.", [](auto x) { return 1 / std::cbrt(x); },
      [](const Grad& g) { return g.dy * (square(square(g.y)) / -3); });
  unary(
      "reciprocal", "One over each element.", [](auto x) { return math::divide<decltype(x)>(1, x); },
      [](const Grad& g) { return -(g.dy * square(g.y)); });

  ElementLoops powers = element_loops<2>(any_power);
  powers.float32 = float_powers;
  declare_binary({.same_shape = {"_power", "_Power"},
                  .broadcast = {"broadcast_power"},
                  .scalar = {"_power_scalar", "_PowerScalar"},
                  .reversed_scalar = {"_rpower_scalar", "_RPowerScalar"}},
                 "The first argument to the power of the second.", powers, power_gradient);
  broadcasting<2>(
      "_internal_positive_power", "A faster power, for positive bases and modest exponents.",
      [](auto base, auto exponent) { return math::exp(exponent * math::log(base)); },
      [](const Grad& g) { return Values{g.dy * g.in[1] * (g.y / g.x), g.dy * g.y * log(g.x)}; })
      .inputs({"base", "exponent"});
  binary(
      {.same_shape = {"_hypot", "_Hypot"},
       .broadcast = {"broadcast_hypot"},
       .scalar = {"_hypot_scalar", "_HypotScalar"}},
      "The hypotenuse of a right triangle with these legs.", [](auto a, auto b) { return std::hypot(a, b); },
      [](const Grad& g) {
        const Value length = g.y + equal(g.y, 0);
        return Values{g.dy * (g.in[0] / length), g.dy * (g.in[1] / length)};
      });
});

}  // namespace
}  // namespace mx

#include "elementwise.h"
#include "vector_math.h"

namespace mx {
namespace {

constexpr double degrees_per_radian = 180 / std::numbers::pi;

// In factors, which lose no digits near 1 and -1.
Value one_minus_square(const Value& x) { return (1 - x) * (1 + x); }

const Family family([] {
  common_case::sparse_unary(
      "sin", "Sine of each element, given in radians.", [](float x) { return common_case::sin(x); },
      [](auto x) { return std::sin(x); }, [](const Grad& g) { return g.dy * call("cos", {g.x}); });
  common_case::sparse_unary(
      "cos", "Cosine of each element, given in radians.", [](float x) { return common_case::cos(x); },
      [](auto x) { return std::cos(x); }, [](const Grad& g) { return -(g.dy * call("sin", {g.x})); });
  common_case::sparse_unary(
      "tan", "Tangent of each element, given in radians.", [](float x) { return common_case::tan(x); },
      [](auto x) { return std::tan(x); }, [](const Grad& g) { return g.dy * (1 + square(g.y)); });
  common_case::sparse_unary(
      "arcsin", "Inverse sine of each element, in radians.", [](float x) { return common_case::asin(x); },
      [](auto x) { return std::asin(x); }, [](const Grad& g) { return g.dy * rsqrt(one_minus_square(g.x)); });
  common_case::sparse_unary(
      "arccos", "Inverse cosine of each element, in radians.", [](float x) { return common_case::acos(x); },
      [](auto x) { return std::acos(x); },
      [](const Grad& g) { return -(g.dy * rsqrt(one_minus_square(g.x))); });
  common_case::sparse_unary(
      "arctan", "Inverse tangent of each element, in radians.", [](float x) { return common_case::atan(x); },
      [](auto x) { return std::atan(x); }, [](const Grad& g) { return g.dy / (1 + square(g.x)); });
  common_case::sparse_unary(
      "sinh", "Hyperbolic sine of each element.", [](float x) { return common_case::sinh(x); },
      [](auto x) { return std::sinh(x); }, [](const Grad& g) { return g.dy * call("cosh", {g.x}); });
  common_case::sparse_unary(
      "cosh", "Hyperbolic cosine of each element.", [](float x) { return common_case::cosh(x); },
      [](auto x) { return std::cosh(x); }, [](const Grad& g) { return g.dy * call("sinh", {g.x}); });
  sparse_unary(
      "arcsinh", "Inverse hyperbolic sine of each element.", [](auto x) { return std::asinh(x); },
      [](const Grad& g) { return g.dy / call("_hypot_scalar", {g.x}, {{"scalar", 1}}); });
  sparse_unary(
      "arccosh", "Inverse hyperbolic cosine of each element.", [](auto x) { return std::acosh(x); },
      [](const Grad& g) { return g.dy * rsqrt(g.x - 1) * rsqrt(g.x + 1); });
  sparse_unary(
      "arctanh", "Inverse hyperbolic tangent of each element.", [](auto x) { return std::atanh(x); },
      [](const Grad& g) { return g.dy / one_minus_square(g.x); });
  sparse_unary(
      "degrees", "Converts each element from radians to degrees.",
      [](auto x) { return x * degrees_per_radian; }, [](const Grad& g) { return g.dy * degrees_per_radian; });
  sparse_unary(
      "radians", "Converts each element from degrees to radians.",
      [](auto x) { return x / degrees_per_radian; }, [](const Grad& g) { return g.dy / degrees_per_radian; });
});

}  // namespace
}  // namespace mx

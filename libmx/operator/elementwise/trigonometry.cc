#include "elementwise.h"

namespace mx {
namespace {

constexpr double degrees_per_radian = 180 / std::numbers::pi;

// In factors, which lose no digits near 1 and -1.
Value one_minus_square(const Value& x) { return (1 - x) * (1 + x); }

void declare_trigonometry() {
  unary(
      "sin", "Sine of each element, given in radians.", [](auto x) { return std::sin(x); },
      [](const Grad& g) { return g.dy * call("cos", {g.x}); })
      .aliases({"_sparse_sin"});
  unary(
      "cos", "Cosine of each element, given in radians.", [](auto x) { return std::cos(x); },
      [](const Grad& g) { return -(g.dy * call("sin", {g.x})); })
      .aliases({"_sparse_cos"});
  unary(
      "tan", "Tangent of each element, given in radians.", [](auto x) { return std::tan(x); },
      [](const Grad& g) { return g.dy * (1 + square(g.y)); })
      .aliases({"_sparse_tan"});
  unary(
      "arcsin", "Inverse sine of each element, in radians.", [](auto x) { return std::asin(x); },
      [](const Grad& g) { return g.dy * rsqrt(one_minus_square(g.x)); })
      .aliases({"_sparse_arcsin"});
  unary(
      "arccos", "Inverse cosine of each element, in radians.", [](auto x) { return std::acos(x); },
      [](const Grad& g) { return -(g.dy * rsqrt(one_minus_square(g.x))); })
      .aliases({"_sparse_arccos"});
  unary(
      "arctan", "Inverse tangent of each element, in radians.", [](auto x) { return std::atan(x); },
      [](const Grad& g) { return g.dy / (1 + square(g.x)); })
      .aliases({"_sparse_arctan"});
  unary(
      "sinh", "Hyperbolic sine of each element.", [](auto x) { return std::sinh(x); },
      [](const Grad& g) { return g.dy * call("cosh", {g.x}); })
      .aliases({"_sparse_sinh"});
  unary(
      "cosh", "Hyperbolic cosine of each element.", [](auto x) { return std::cosh(x); },
      [](const Grad& g) { return g.dy * call("sinh", {g.x}); })
      .aliases({"_sparse_cosh"});
  unary(
      "arcsinh", "Inverse hyperbolic sine of each element.", [](auto x) { return std::asinh(x); },
      [](const Grad& g) { return g.dy / call("_hypot_scalar", {g.x}, {{"scalar", 1}}); })
      .aliases({"_sparse_arcsinh"});
  unary(
      "arccosh", "Inverse hyperbolic cosine of each element.", [](auto x) { return std::acosh(x); },
      [](const Grad& g) { return g.dy * rsqrt(g.x - 1) * rsqrt(g.x + 1); })
      .aliases({"_sparse_arccosh"});
  unary(
      "arctanh", "Inverse hyperbolic tangent of each element.", [](auto x) { return std::atanh(x); },
      [](const Grad& g) { return g.dy / one_minus_square(g.x); })
      .aliases({"_sparse_arctanh"});
  unary(
      "degrees", "Converts each element from radians to degrees.",
      [](auto x) { return x * degrees_per_radian; }, [](const Grad& g) { return g.dy * degrees_per_radian; })
      .aliases({"_sparse_degrees"});
  unary(
      "radians", "Converts each element from degrees to radians.",
      [](auto x) { return x / degrees_per_radian; }, [](const Grad& g) { return g.dy / degrees_per_radian; })
      .aliases({"_sparse_radians"});
}

const Family family(declare_trigonometry);

}  // namespace
}  // namespace mx

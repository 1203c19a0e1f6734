#include "elementwise.h"
#include "vector_math.h"

namespace mx {
namespace {

constexpr double erf_slope_at_zero = 2 * std::numbers::inv_sqrtpi;

double inverse_erf(double y) {
  const double size = std::abs(y);
  if (size == 1) return y * std::numeric_limits<double>::infinity();
  // Winitzki's approximation is good to three digits, and each step of Halley's method triples them.
  constexpr double fit = 0.147;
  const double logarithm = std::log1p(-size) + std::log1p(size);
  const double middle = (2 / (std::numbers::pi * fit)) + (logarithm / 2);
  double x = size < 0.01 ? size / erf_slope_at_zero
                         : std::sqrt(std::sqrt((middle * middle) - (logarithm / fit)) - middle);
  for (int step = 0; step < 3; ++step) {
    const double excess = size < 0.5 ? std::erf(x) - size : (1 - size) - std::erfc(x);
    x -= excess / ((erf_slope_at_zero * std::exp(-x * x)) + (x * excess));
  }
  return std::copysign(x, y);
}

// std::lgamma writes the sign to a global, on which threads would race.
double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

// The asymptotic series, after stepping to where it converges.
double polygamma_of_positive(int order, double x) {
  constexpr std::array bernoulli = {1 / 6.0,  -1 / 30.0,     1 / 42.0, -1 / 30.0,
                                    5 / 66.0, -691 / 2730.0, 7 / 6.0};
  double sum = 0;
  while (x < 12 + (2 * order)) {
    sum += std::pow(x, -order - 1);
    x += 1;
  }
  double term = std::pow(x, -order);
  sum += (order == 0 ? -std::log(x) : term / order) + (term / (2 * x));
  term *= (order + 1) / (2 * x * x);
  int index = 2;
  for (const double number : bernoulli) {
    sum += number * term;
    term *= (order + index) * (order + index + 1) / ((index + 1) * (index + 2) * x * x);
    index += 2;
  }
  return (order % 2 == 0 ? -1 : 1) * std::tgamma(order + 1) * sum;
}

// The derivative of that order of the digamma function.
double polygamma(int order, double x) {
  if (!(x < 0)) return polygamma_of_positive(order, x);
  // The cotangent term of the reflection formula has period one, so the same formula gives it at `fraction`.
  const double fraction = x - std::floor(x);
  const double mirrored =
      polygamma_of_positive(order, 1 - x) - polygamma_of_positive(order, std::floor(x) + 1 - x);
  return polygamma_of_positive(order, fraction) + (order % 2 == 0 ? mirrored : -mirrored);
}

struct Polygamma {
  int order = 0;

  void fields(Fields& f) {
    f("order", order, "How often digamma is differentiated.").at_least(0).at_most(100);
  }
  void infer(Inference& io) const { io.same_shape(); }
  void run(const KernelCall& call) const {
    const auto function = [](auto x, auto times) { return polygamma(static_cast<int>(times), x); };
    run_elementwise(element_loops<2>(function), call, {static_cast<double>(order)});
  }
  Value gradient(const Grad& g) const {
    return g.dy * call("_internal_polygamma", {g.x}, {{"order", order + 1}});
  }
};

const Family family([] {
  unary(
      "erf", "The error function of each element.", [](auto x) { return math::erf(x); },
      [](const Grad& g) { return g.dy * (erf_slope_at_zero * exp(-square(g.x))); })
      .aliases({"_npx_erf"});
  common_case::unary(
      "erfinv", "The inverse error function of each element.", [](float x) { return common_case::erfinv(x); },
      [](auto x) { return inverse_erf(x); },
      [](const Grad& g) { return g.dy * (exp(square(g.y)) / erf_slope_at_zero); })
      .aliases({"_npx_erfinv"});
  unary(
      "gamma", "The gamma function of each element.", [](auto x) { return std::tgamma(x); },
      [](const Grad& g) { return g.dy * g.y * call("_internal_polygamma", {g.x}); })
      .aliases({"_npx_gamma", "_sparse_gamma"});
  unary(
      "gammaln", "The logarithm of the absolute value of the gamma function of each element.",
      [](auto x) { return log_gamma(x); },
      [](const Grad& g) { return g.dy * call("_internal_polygamma", {g.x}); })
      .aliases({"_npx_gammaln", "_sparse_gammaln"});
  declare<Polygamma>("_internal_polygamma", "The digamma function, or one of its derivatives.").elementwise();
});

}  // namespace
}  // namespace mx

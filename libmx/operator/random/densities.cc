#include <cmath>
#include <numbers>

#include "mx/operator/declare.h"

namespace mx {
namespace {

Value log_gamma(const Value& x) { return call("gammaln", {x}); }

/// `x` where `condition` holds, and elsewhere a one, which puts no NaN into results or gradients.
Value or_one(const Value& condition, const Value& x) { return select(condition, x, scalar_like(x, 1)); }

/// `a * log(b)`, with `0 * log(0)` as zero.
Value times_log(const Value& a, const Value& b) {
  return a * log(or_one(1 - (equal(a, 0) * equal(b, 0)), b));
}

/// `log_density`, or that of something impossible.
Value unless(const Value& is_impossible, const Value& log_density) {
  return select(is_impossible, scalar_like(log_density, -std::numeric_limits<double>::infinity()),
                log_density);
}

Value negative_binomial(const Value& failures, const Value& successes, const Value& p) {
  return log_gamma(failures + successes) - log_gamma(failures + 1) - log_gamma(successes) +
         times_log(successes, p) + times_log(failures, 1 - p);
}

Value poisson(const Value& count, const Value& mean) {
  return times_log(count, mean) - mean - log_gamma(count + 1);
}

struct Density {
  /// The parameters broadcast against the samples. With one parameter, `second` is `first`.
  using Logarithm = Value (*)(const Value& x, const Value& first, const Value& second);

  const char* first_name = nullptr;
  const char* second_name = nullptr;
  Logarithm logarithm = nullptr;
  bool allows_negative = false;
  bool is_over_vectors = false;  ///< The last axis of samples and parameters is one point.
  bool is_log = false;

  void fields(Fields& f) { f("is_log", is_log, "Return the logarithm."); }

  void ports(Ports& p) const {
    p.input("sample", "Its leading axes choose the distribution, and any others hold samples.");
    p.input(first_name);
    if (second_name != nullptr) p.input(second_name).listed_last();
  }

  void infer(Inference& io) const {
    const Shape& sample = io.shape(0);
    const int point_axes = is_over_vectors ? 1 : 0;
    const int rank = io.shape(1).rank();
    require(rank >= point_axes && rank <= sample.rank(), first_name, " has shape ", io.shape(1),
            ", but sample ", sample, " needs one with ", point_axes, " to ", sample.rank(), " axes");
    const int last = sample.rank() - point_axes;
    for (int input = 1; input < io.input_count(); ++input)
      io.expect_input(input, join(sample.part(0, rank - point_axes), sample.part(last, sample.rank())));
    io.set_output(0, is_over_vectors && last == 0 ? Shape{1} : sample.part(0, last));
  }

  Value expand(const Call& c) const {
    // The terms are large and nearly cancel.
    const Value sample = cast(c.in[0], DType::float64);
    const auto lined_up = [&](const Value& parameter) {
      Shape shape = parameter.shape();
      while (shape.rank() < sample.rank()) shape.insert_at(shape.rank() - (is_over_vectors ? 1 : 0), 1);
      return reshape(cast(parameter, DType::float64), shape);
    };
    const Value x = allows_negative ? sample : or_one(1 - (sample < 0), sample);
    Value result = logarithm(x, lined_up(c.in[1]), lined_up(c.in.back()));
    if (!allows_negative) result = unless(sum_to(sample < 0, result.shape()), result);
    return reshape(cast(is_log ? result : exp(result), c.in[0].dtype()), c.out_types[0].shape);
  }
};

void declare_density(const char* name, const char* doc, const Density& density) {
  declare(text("_random_pdf_", name).c_str(), doc, density).aliases({text("random_pdf_", name).c_str()});
}

const Family family([] {
  declare_density("uniform", "The density of uniform distributions on [low, high].",
                  {"low", "high",
                   [](const Value& x, const Value& low, const Value& high) {
                     return unless((x < low) + (x > high), -log(high - low));
                   },
                   true});
  declare_density(
      "normal", "The density of normal distributions with mean `mu` and standard deviation `sigma`.",
      {"mu", "sigma",
       [](const Value& x, const Value& mean, const Value& deviation) {
         return (-0.5 * square((x - mean) / deviation)) - log(deviation * std::sqrt(2 * std::numbers::pi));
       },
       true});
  declare_density(
      "gamma",
      "The density of gamma distributions with shape `alpha` and rate `beta`. The operators that draw "
      "from them take the scale instead, which is `1 / beta`.",
      {"alpha", "beta", [](const Value& x, const Value& shape, const Value& rate) {
         return (shape * log(rate)) + times_log(shape - 1, x) - (rate * x) - log_gamma(shape);
       }});
  declare_density("exponential", "The density of exponential distributions with rate `lam`.",
                  {"lam", nullptr,
                   [](const Value& x, const Value& rate, const Value&) { return log(rate) - (rate * x); }});
  declare_density(
      "poisson", "The probabilities of Poisson distributions with mean `lam`.",
      {"lam", nullptr, [](const Value& x, const Value& mean, const Value&) { return poisson(x, mean); }});
  declare_density(
      "negative_binomial",
      "The probability of so many failures before success number `k`, if each has probability `p`.",
      {"k", "p", negative_binomial});
  declare_density(
      "generalized_negative_binomial",
      "The probabilities of negative binomial distributions with mean `mu` and dispersion `alpha`.",
      {"mu", "alpha", [](const Value& x, const Value& mean, const Value& dispersion) {
         const Value nonzero = or_one(dispersion, dispersion);
         // At zero it is a Poisson distribution; the next term of the series carries the gradient.
         return select(dispersion, negative_binomial(x, 1 / nonzero, 1 / (1 + (mean * nonzero))),
                       poisson(x, mean) + (dispersion * (square(x - mean) - x) / 2));
       }});
  declare_density("dirichlet",
                  "The density of Dirichlet distributions, whose points lie along the last axis.",
                  {.first_name = "alpha",
                   .logarithm =
                       [](const Value& x, const Value& alpha, const Value&) {
                         const Dims last = {x.rank() - 1};
                         return sum_over(times_log(alpha - 1, x) - log_gamma(alpha), last) +
                                log_gamma(sum_over(alpha, last));
                       },
                   .is_over_vectors = true});
});

}  // namespace
}  // namespace mx

#include "distributions.h"

#include <cmath>

#include "long_stream.h"
#include "mx/common/error.h"
#include "mx/kernels/convert.h"
#include "mx/resource/ziggurat.h"

namespace mx {
namespace {

void require_finite(double value, const char* name) {
  require(std::isfinite(value), name, " must be finite, not ", value);
}

void require_positive(double value, const char* name) {
  require(std::isfinite(value) && value > 0, name, " must be positive and finite, not ", value);
}

void require_non_negative(double value, const char* name) {
  require(std::isfinite(value) && value >= 0, name, " must be finite and at least 0, not ", value);
}

double rounded_to(DType dtype, double value) {
  if (dtype == DType::float64) return value;
  if (dtype == DType::float32) return static_cast<float>(value);
  uint64_t stored = 0;
  convert_elements(&value, DType::float64, &stored, dtype, 1);
  convert_elements(&stored, dtype, &value, DType::float64, 1);
  return value;
}

template <class Stream>
double draw_uniform(Stream& stream, double low, double high, DType dtype) {
  // Rounding can reach `high`, which the interval leaves out.
  constexpr int attempts = 16;
  for (int attempt = 0; attempt < attempts && low < high; ++attempt) {
    const double fraction = dtype == DType::float64 ? stream.uniform() : stream.uniform_float();
    const double value = rounded_to(dtype, std::lerp(low, high, fraction));
    if (value < high) return value;
  }
  return low;
}

template <class Stream>
double draw_normal(Stream& stream, double mean, double deviation, DType /*dtype*/) {
  return mean + (deviation * Ziggurat::get().draw(stream));
}

template <class Stream>
double draw_exponential(Stream& stream, double rate, double /*unused*/, DType /*dtype*/) {
  return std::abs(std::log(1 - stream.uniform())) / rate;  // the difference is exact
}

template <auto draw>
[[gnu::flatten]] void draw_many(RandomKey key, uint64_t index, double first, double second, DType dtype,
                                std::span<double> values) {
  LongStream stream(key, index);
  for (double& value : values) value = draw(stream, first, second, dtype);
}

// Hörmann's transformed rejection, which needs a mean of at least 10.
double draw_large_poisson(RandomStream& stream, double mean) {
  const double spread = 0.931 + (2.53 * std::sqrt(mean));
  const double tail = -0.059 + (0.02483 * spread);
  const double hat_area = 1.1239 + (1.1328 / (spread - 3.4));
  const double sure_height = 0.9277 - (3.6224 / (spread - 2));
  while (true) {
    const double position = stream.uniform() - 0.5;
    const double height = stream.uniform();
    const double margin = 0.5 - std::abs(position);
    const double count = std::floor((((2 * tail / margin) + spread) * position) + mean + 0.43);
    if (margin >= 0.07 && height <= sure_height) return count;
    if (count < 0 || (margin < 0.013 && height > margin)) continue;
    int sign = 0;  // plain lgamma writes to a global
    const double log_probability = (count * std::log(mean)) - mean - lgamma_r(count + 1, &sign);
    if (std::log(height * hat_area / ((tail / (margin * margin)) + spread)) <= log_probability) return count;
  }
}

double draw_poisson(RandomStream& stream, double mean) {
  if (!std::isfinite(mean)) return mean;
  if (mean >= 10) return draw_large_poisson(stream, mean);
  const double limit = std::exp(-mean);
  int count = 0;
  double product = stream.uniform();
  while (product > limit) {
    product *= stream.uniform();
    ++count;
  }
  return count;
}

}  // namespace

// Marsaglia and Tsang's method.
double draw_gamma(RandomStream& stream, double shape) {
  if (shape < 1) {
    const double shrinkage = std::pow(1 - stream.uniform(), 1 / shape);
    return shrinkage * draw_gamma(stream, shape + 1);
  }
  const double offset = shape - (1.0 / 3);
  const double slope = 1 / (3 * std::sqrt(offset));
  while (true) {
    const double normal = stream.normal();
    const double root = 1 + (slope * normal);
    if (root <= 0) continue;
    const double cube = root * root * root;
    const double bound = (normal * normal / 2) + (offset * (1 - cube + std::log(cube)));
    if (std::log(1 - stream.uniform()) <= bound) return offset * cube;
  }
}

constinit const std::array<Distribution, 7> distributions = {{
    {"uniform",
     "the uniform distribution on [low, high)",
     {{{"low", "low", 0, "Lower bound, which can be drawn."},
       {"high", "high", 1, "Upper bound, which is never drawn."}}},
     [](double low, double high) {
       require_finite(low, "low");
       require_finite(high, "high");
       require(low <= high, "low is ", low, ", but must not be above high, which is ", high);
     },
     draw_uniform<RandomStream>,
     draw_many<draw_uniform<LongStream>>},
    {"normal",
     "a normal distribution",
     {{{"loc", "mu", 0, "The mean."}, {"scale", "sigma", 1, "The standard deviation."}}},
     [](double mean, double deviation) {
       require_finite(mean, "the mean");
       require_non_negative(deviation, "the standard deviation");
     },
     draw_normal<RandomStream>,
     draw_many<draw_normal<LongStream>>},
    {"gamma",
     "a gamma distribution",
     {{{"alpha", "alpha", 1, "The shape parameter."},
       {"beta", "beta", 1, "The scale: the mean is `alpha * beta`."}}},
     [](double alpha, double beta) {
       require_positive(alpha, "alpha");
       require_positive(beta, "beta");
     },
     [](RandomStream& stream, double alpha, double beta, DType) { return beta * draw_gamma(stream, alpha); }},
    {"exponential",
     "an exponential distribution",
     {{{"lam", "lam", 1, "The rate: the mean is `1 / lam`."}}},
     [](double rate, double) { require_positive(rate, "lam"); },
     draw_exponential<RandomStream>,
     draw_many<draw_exponential<LongStream>>},
    {"poisson",
     "a Poisson distribution",
     {{{"lam", "lam", 1, "The mean."}}},
     [](double mean, double) { require_non_negative(mean, "lam"); },
     [](RandomStream& stream, double mean, double, DType) { return draw_poisson(stream, mean); }},
    {"negative_binomial",
     "a negative binomial distribution: the failures before success number `k`",
     {{{"k", "k", 1, "Number of successes.", "int"}, {"p", "p", 1, "Probability of a success."}}},
     [](double successes, double probability) {
       require_positive(successes, "k");
       require(probability > 0 && probability <= 1, "p must be above 0 and at most 1, not ", probability);
     },
     [](RandomStream& stream, double successes, double probability, DType) {
       return draw_poisson(stream, draw_gamma(stream, successes) * (1 - probability) / probability);
     }},
    {"generalized_negative_binomial",
     "a negative binomial distribution with mean `mu` and variance `mu + alpha * mu^2`",
     {{{"mu", "mu", 1, "The mean."},
       {"alpha", "alpha", 1, "The dispersion; 0 gives a Poisson distribution."}}},
     [](double mean, double dispersion) {
       require_non_negative(mean, "mu");
       require_non_negative(dispersion, "alpha");
     },
     [](RandomStream& stream, double mean, double dispersion, DType) {
       const double shape = 1 / dispersion;
       return draw_poisson(stream, std::isinf(shape) ? mean : draw_gamma(stream, shape) / shape * mean);
     }},
}};

}  // namespace mx

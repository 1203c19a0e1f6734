#include <cmath>
#include <numeric>

#include "mx/common/parallel.h"
#include "mx/operator/declare.h"

/// \file
/// The threshold at which clipping and rounding lose the least information about a histogram.

namespace mx {
namespace {

using Counts = std::vector<double>;

double total_of(std::span<const double> counts) { return std::accumulate(counts.begin(), counts.end(), 0.0); }

// To probabilities of which none is zero. Returns false if there is nothing to share out.
bool make_distribution(Counts& counts) {
  constexpr double for_empty_bin = 1e-4;
  const auto empty = static_cast<double>(std::ranges::count(counts, 0));
  const double filled = static_cast<double>(counts.size()) - empty;
  if (filled == 0) return false;
  const double total = total_of(counts);
  const double from_filled_bin = for_empty_bin * empty / filled;
  for (double& count : counts) count = (count == 0 ? for_empty_bin : count - from_filled_bin) / total;
  return std::ranges::min(counts) > 0;
}

// The Kullback-Leibler divergence between the histogram clipped to `kept`, and those bins merged into
// `levels`.
double divergence_within(const Counts& histogram, size_t first, size_t size, size_t levels) {
  const std::span all(histogram);
  Counts kept(&all[first], &all[first] + size);
  Counts clipped = kept;
  clipped.front() += total_of(all.first(first));
  clipped.back() += total_of(all.subspan(first + size));
  kept.front() = 0;  // MXNet counts this bin as clipped, and thresholds should agree

  Counts rounded(size);
  const size_t width = size / levels;
  for (size_t level = 0; level < levels; ++level) {
    const size_t begin = level * width;
    const auto bins = std::span(kept).subspan(begin, level + 1 == levels ? size - begin : width);
    const auto filled = static_cast<double>(std::ssize(bins) - std::ranges::count(bins, 0));
    if (filled == 0) continue;
    const double mean = total_of(bins) / filled;
    for (size_t bin = begin; bin < begin + bins.size(); ++bin) rounded[bin] = clipped[bin] == 0 ? 0 : mean;
  }
  if (!make_distribution(clipped) || !make_distribution(rounded)) return INFINITY;
  const double rounded_total = total_of(rounded);
  double divergence = 0;
  for (size_t bin = 0; bin < size; ++bin)
    divergence += clipped[bin] * std::log(clipped[bin] * rounded_total / rounded[bin]);
  return divergence;
}

struct CalibrateEntropy {
  int levels = 255;

  void fields(Fields& f) { f("num_quantized_bins", levels, "Number of integers to round to.").at_least(1); }

  void ports(Ports& p) const {
    p.input("hist", "Counts in an odd number of bins, with zero in the middle one.");
    p.input("hist_edges", "The edges of the bins.");
    p.output("threshold");
    p.output("divergence");
  }

  void infer(Inference& io) const {
    io.set_output(0, {1});
    io.set_output(1, {1});
    const int64_t bins = io.shape(0, 1, "(bin,)")[0];
    require(bins % 2 == 1 && bins >= levels, "hist has ", bins, " bins, but needs an odd number of at least ",
            levels);
    io.expect_input(1, {bins + 1});
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Counts histogram(call.input<T>(0), call.input<T>(0) + call.in[0].elements());
    require(std::ranges::all_of(histogram, [](double count) { return count >= 0 && std::isfinite(count); }),
            "the counts in hist must be finite, and not negative");
    // By the number of bins that are clipped at each end.
    std::vector<double> divergences((histogram.size() / 2) - (levels / 2) + 1);
    parallel_each(std::ssize(divergences), 16 * std::ssize(histogram), [&](int64_t cut) {
      divergences[cut] = divergence_within(histogram, cut, histogram.size() - (2 * cut), levels);
    });
    const auto best = std::ranges::min_element(divergences);
    *call.output<T>(0) = call.input<T>(1)[std::ssize(histogram) - (best - divergences.begin())];
    *call.output<T>(1) = static_cast<T>(*best);
  }
};

const Family family([] {
  declare<CalibrateEntropy>(
      "_contrib_calibrate_entropy",
      "The threshold for clipping at which quantisation changes a histogram least, and that Kullback-Leibler "
      "divergence.")
      .heavy()
      .zero_gradient();
});

}  // namespace
}  // namespace mx

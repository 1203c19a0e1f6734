#include "mx/common/parallel.h"
#include "mx/common/parse.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"
#include "random/distributions.h"

namespace mx {
namespace {

/// How many of `trials` uniform numbers lie below `chance`. Their median has a beta distribution, and
/// drawing that settles half of them at once.
int64_t draw_binomial(RandomStream& stream, int64_t trials, double chance) {
  int64_t below = 0;
  while (trials > 8 && chance > 0 && chance < 1) {
    const int64_t rank = (trials / 2) + 1;
    const double lower = draw_gamma(stream, static_cast<double>(rank));
    const double median = lower / (lower + draw_gamma(stream, static_cast<double>(trials - rank + 1)));
    if (median < chance) {
      below += rank;
      trials -= rank;
      chance = (chance - median) / (1 - median);
    } else {
      trials = rank - 1;
      chance /= median;
    }
  }
  if (chance <= 0 || chance >= 1) return chance > 0 ? below + trials : below;
  for (; trials > 0; --trials) below += stream.uniform() < chance ? 1 : 0;
  return below;
}

struct OutcomeCounts {
  int64_t trials = 0;
  std::string listed = "None";
  std::vector<double> numbers;
  std::optional<Dims> size;

  void fields(Fields& f) {
    f("n", trials, "Number of trials.").required().at_least(0);
    f("pvals", listed, "The probability of each outcome, or None where the input gives them.")
        .described_as("");
    f("size", size, "Shape of the experiments; the outcomes come after these axes.").at_least(0);
  }
  void validate() {
    for (const std::string_view item : split_tuple(listed)) numbers.push_back(parse_real(item));
  }
  void ports(Ports& p) const {
    p.input("a", "The probability of each outcome.").any_dtype().only_if(is_none(listed));
    p.output("output").of_dtype(DType::int64);
  }

  void infer(Inference& io) const {
    const int64_t outcomes = is_none(listed) ? io.shape(0, 1, "(outcome)")[0] : std::ssize(numbers);
    io.set_output(0, join(size.value_or(Dims()), {outcomes}));
  }

  /// For each outcome, its probability given that none of the earlier ones came up.
  std::vector<double> conditional_chances(const KernelCall& call) const {
    std::vector<double> chances = numbers;
    chances.resize(call.out[0].shape.back());
    if (!call.in.empty()) copy(call.in[0], view_of(chances.data(), call.in[0].shape));
    // Even listed numbers may have been float32 once.
    const double rounding = call.in.empty() || size_of(call.in[0].dtype) > 2 ? 1e-6 : 1e-2;
    double rest = 1;
    for (double& chance : chances) {
      require(chance >= 0 && chance <= 1, "each probability must be in the range [0, 1], but one is ",
              chance);
      require(rest >= -rounding, "the probabilities before the last add up to more than 1");
      const double share = chance;
      chance = &chance == &chances.back() || share >= rest ? 1 : share / rest;
      rest -= share;
    }
    return chances;
  }

  void run(const KernelCall& call) const {
    const std::vector<double> chances = conditional_chances(call);
    const int64_t outcomes = std::ssize(chances);
    if (outcomes == 0) return;
    parallel_each(call.out[0].elements() / outcomes, 100 * outcomes, [&](int64_t experiment) {
      RandomStream stream(call.random, experiment);
      int64_t* counts = call.output<int64_t>(0) + (experiment * outcomes);
      int64_t left = trials;
      for (const double chance : chances) left -= * counts++ = draw_binomial(stream, left, chance);
    });
  }
};

const Family family([] {
  declare<OutcomeCounts>("_npi_multinomial",
                         "Counts how often each outcome comes up in `n` trials. The last outcome has the "
                         "probability that the others leave.")
      .random()
      .zero_gradient();
});

}  // namespace
}  // namespace mx

#include <cmath>
#include <unordered_set>

#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"
#include "mx/operator/gather.h"

namespace mx {
namespace {

struct Permutation {
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int64); }
  void infer(Inference& io) const { io.set_output(0, {io.shape_of_at_least(0, 1)[0]}); }

  void run(const KernelCall& call) const {
    auto* order = call.output<int64_t>(0);
    RandomStream stream(call.random, 0);
    for (int64_t row = 0; row < call.out[0].shape[0]; ++row) {
      order[row] = row;
      std::swap(order[row], order[stream.below(row + 1)]);
    }
  }
};

struct Shuffle {
  void infer(Inference& io) const {
    io.same_shape();
    io.shape_of_at_least(0, 1);
  }
  Value expand(const Call& c) const { return call("take", {c.in[0], call("_internal_permutation", c.in)}); }
};

/// Writes `classes`, drawn from distribution number `row`, whose probabilities are `weights`.
void draw_classes(RandomKey key, int64_t row, std::span<const double> weights, std::span<int64_t> classes) {
  std::vector<double> sums;
  double total = 0;
  for (const double weight : weights) {
    require(weight >= 0, "distribution ", row, " has the probability ", weight, "; none may be below 0");
    sums.push_back(total += weight);
  }
  require(total > 0 && std::isfinite(total), "the probabilities of distribution ", row, " add up to ", total,
          ", but the sum must be positive and finite");
  RandomStream stream(key, row);
  // Each point is above zero and at most the total, so it never falls on a class of weight zero.
  for (int64_t& chosen : classes)
    chosen = std::ranges::lower_bound(sums, (1 - stream.uniform()) * total) - sums.begin();
}

struct Multinomial {
  Dims shape;
  bool get_prob = false;
  DType dtype = DType::int32;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the draws from each distribution; these axes come last.").at_least(0);
    f("get_prob", get_prob, "Also return the logarithm of each drawn class's entry in `data`.");
    f("dtype", dtype, "The dtype of the drawn classes.");
  }

  void ports(Ports& p) const {
    p.input("data", "Probabilities along the last axis. They need not add up to one.");
    p.output(get_prob ? "output0" : "output").of_dtype(dtype);
    if (get_prob) p.output("output1");
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape_of_at_least(0, 1);
    require(data.back() - 1 <= largest_exact_integer(dtype), "dtype ", dtype, " cannot number ", data.back(),
            " classes");
    const Shape drawn = join(data.without(data.rank() - 1), shape);
    for (int output = 0; output < io.output_count(); ++output)
      io.set_output(output, drawn.empty() ? Shape{1} : drawn);
  }

  void run(const KernelCall& call) const {
    const ReadAs<double> weights(call.in[0]);
    const Shape& data = call.in[0].shape;
    const int64_t draws = Shape(shape).elements();
    const Scratch<int64_t> classes(call.out[0].elements());
    const Scratch<double> logarithms(get_prob ? classes.size() : 0);
    parallel_each(data.product(0, data.rank() - 1), data.back() + (32 * draws), [&](int64_t row) {
      const std::span<const double> distribution(weights.data() + (row * data.back()), data.back());
      draw_classes(call.random, row, distribution, std::span(classes.data() + (row * draws), draws));
      for (int64_t draw = row * draws; draw < (row + 1) * draws && get_prob; ++draw)
        logarithms[draw] = std::log(distribution[classes[draw]]);
    });
    copy(classes.view({classes.size()}), call.out[0]);
    if (get_prob) copy(logarithms.view({classes.size()}), call.out[1]);
  }

  Value gradient(const Grad& g) const {
    if (!get_prob || !g.out_grad[1]) return {};
    const Gather drawn = Gather::elements(g.x.shape(), g.x.rank() - 1, Shape(shape).elements());
    return drawn.add(g.out_grad[1] / drawn.take(g.x, g.y, g.y.shape()), g.y, g.x.shape());
  }
};

struct UniqueZipfian {
  int range_max = 0;
  Shape shape = Shape::unknown();

  void fields(Fields& f) {
    f("range_max", range_max, "Number of classes.").required().at_least(1);
    f("shape", shape, "(batch, draws): shape of the result.");
  }

  void ports(Ports& p) const {
    p.output("output0").of_dtype(DType::int64);
    p.output("output1").of_dtype(DType::int64);
  }

  void infer(Inference& io) const {
    require(shape.rank() == 2, "shape is ", shape, ", but must be (batch, draws)");
    require(shape[1] <= range_max, "cannot draw ", shape[1], " different classes out of ", range_max);
    io.set_output(0, shape);
    io.set_output(1, {shape[0]});
  }

  void run(const KernelCall& call) const {
    const int64_t draws = call.out[0].shape[1];
    const double log_range = std::log1p(range_max);
    parallel_each(call.out[0].shape[0], 100 * draws, [&](int64_t row) {
      RandomStream stream(call.random, row);
      std::unordered_set<int64_t> seen;
      int64_t* next = call.output<int64_t>(0) + (row * draws);
      int64_t trials = 0;
      for (; std::ssize(seen) < draws; ++trials) {
        const auto drawn = static_cast<int64_t>(std::expm1(stream.uniform() * log_range));
        if (drawn < range_max && seen.insert(drawn).second) *next++ = drawn;
      }
      call.output<int64_t>(1)[row] = trials;
    });
  }
};

const Family family([] {
  declare<Permutation>("_internal_permutation", "The numbers of the input's rows in a random order.")
      .random()
      .zero_gradient();
  declare<Shuffle>("_shuffle", "Puts the entries of the first axis in a random order.")
      .aliases({"_npi_shuffle", "shuffle"})
      .random();
  declare<Multinomial>("_sample_multinomial", "Draws class numbers from arrays of probabilities.")
      .aliases({"sample_multinomial"})
      .random();
  declare<UniqueZipfian>("_sample_unique_zipfian",
                         "Draws classes without repeats, class k with probability log((k + 2) / (k + 1)) / "
                         "log(range_max + 1). Also returns the number of trials that each row took.")
      .random();
});

}  // namespace
}  // namespace mx

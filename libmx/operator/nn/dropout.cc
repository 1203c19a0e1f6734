#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

// A permutation in which each input bit flips about half of the output bits. The factors are MurmurHash3's.
uint32_t scrambled(uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16);
}

/// Its one input value, or 0 with probability `p`, for each element.
struct RandomMask {
  Dims shape;
  double p = 0;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the result.").at_least(0);
    f("p", p, "The chance of a zero.").at_least(0).at_most(1);
  }
  void infer(Inference& io) const {
    io.expect_input(0, {});
    io.set_output(0, shape);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    constexpr int64_t block = 1024;
    const int64_t count = call.out[0].elements();
    const auto threshold = static_cast<uint32_t>(p * 0x1p31);
    const T kept = *call.input<T>(0);
    // A draw for each element would cost more than the layers around it. Each block draws the keys of a hash.
    parallel_each(ceil_div(count, block), block, [&](int64_t index) {
      const std::array<uint32_t, 4> keys = philox(call.random, index, 0);
      const auto size = static_cast<int32_t>(std::min(block, count - (index * block)));
      vectorized_for<T>([=, mask = call.output<T>(0) + (index * block)] {
#pragma omp simd
        for (int32_t at = 0; at < size; ++at)
          mask[at] = scrambled(scrambled(keys[0] + at) ^ keys[1]) >> 1 < threshold ? 0 : kept;
      });
    });
  }
};

struct Dropout {
  enum class Mode : uint8_t { training, always };

  float p = 0.5F;
  Mode mode = Mode::training;
  Dims axes;

  void fields(Fields& f) {
    f("p", p, "The chance that an element is dropped.").at_least(0).at_most(1);
    f.choice("mode", mode, {"training", "always"}, "Drop only in training, or in prediction too.");
    f("axes", axes, "Axes along which elements are dropped together.");
    f.ignored("cudnn_off", "boolean or None, optional, default=0");
  }
  void ports(Ports& ports) const {
    ports.input("data");
    ports.output("output");
    ports.output("mask").hidden();
  }

  void infer(Inference& io) const {
    io.same_shape();
    Shape mask = io.partial_input(0);
    if (!mask.has_rank()) return;
    for (const int64_t axis : axes) mask[io.partial_input(0).axis(axis)] = 1;
    io.set_output(1, mask);
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Values expand(const Call& c) const {
    const Value& x = c.in[0];
    if (p == 0 || (mode == Mode::training && !c.is_training))
      return {x, axes.empty() ? call("ones_like", {x}) : full(c.graph, c.out_types[1].shape, x.dtype(), 1)};
    const Shape& shape = c.out_types[1].shape;
    const Value mask =
        call("_internal_random_mask", {scalar_like(x, 1 / (1.0 - p))}, {{"shape", shape}, {"p", p}});
    return {x * mask, mask};
  }
};

const Family family([] {
  declare<Dropout>("Dropout", "Sets random elements to 0, and scales the others by 1 / (1 - p).")
      .aliases({"_npx_dropout"});
  declare<RandomMask>("_internal_random_mask", "A scalar, or by chance 0, for each element.").random();
});

}  // namespace
}  // namespace mx

#include "checked_casts.h"
#include "elementwise.h"
#include "floating.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/reduce.h"

namespace mx {
namespace {

struct SmoothL1 {
  std::optional<double> sigma;

  void fields(Fields& f) {
    f("scalar", sigma, "The loss is quadratic where |x| < 1 / scalar ** 2. None means 1.")
        .described_as("float");
    f.ignored("is_int", "boolean").unlisted();
  }
  double curvature() const { return sigma.value_or(1) * sigma.value_or(1); }
  void infer(Inference& io) const { io.same_shape(); }
  void run(const KernelCall& call) const {
    const auto function = [](auto x, auto bend) {
      return std::abs(x) * bend > 1 ? std::abs(x) - (0.5F / bend) : 0.5F * x * x * bend;
    };
    run_elementwise(element_loops<2>(function), call, {curvature()});
  }
  Value gradient(const Grad& g) const {
    return g.dy * call("clip", {g.x * curvature()}, {{"a_min", -1}, {"a_max", 1}});
  }
};

struct CrossEntropy {
  void ports(Ports& p) const {
    p.input("data", "Scores before the softmax: (batch, class).");
    p.input("label", "Class numbers.").usually_same_dtype();
  }
  void infer(Inference& io) const {
    io.expect_input(1, {io.shape(0, 2, "(batch, class)")[0]});
    io.set_output(0, {1});
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }
  Value expand(const Call& c) const {
    const Value labels = as_labels(c.in[1], c.in[0].shape()[1]);
    return -call("sum", {call("pick", {call("log_softmax", {c.in[0]}), labels})});
  }
};

struct SparsenessPenalty {
  float target = 0.1F;
  float penalty = 0.001F;
  float momentum = 0.9F;

  void fields(Fields& f) {
    f("sparseness_target", target, "The mean that each unit should have.").at_least(0).at_most(1);
    f("penalty", penalty, "The weight of the divergence.");
    f("momentum", momentum,
      "The part of the moving average that each training pass keeps. A batch that is not finite leaves it "
      "alone.")
        .at_least(0)
        .at_most(1);
  }
  void ports(Ports& p) const {
    p.input("data", "Activations between 0 and 1: (batch, unit, ...).");
    p.input("moving_avg").unlisted().mutated(Mutation::in_training).initialized_by(R"(["zero", {}])");
    p.output("output");
    p.output("average").hidden();
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& data = io.shape_of_at_least(0, 2, "(batch, unit, ...)");
    io.expect_input(1, {data[1]});
    io.set_output(1, {data[1]});
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  template <class T>
  void compute(const KernelCall& call) const {
    const AxisSplit split(call.in[0].shape, 1);
    copy(call.in[0], call.out[0]);
    reduce(Reduction::mean, call.in[0].reshaped({split.outer, split.size, split.inner}),
           call.out[1].reshaped({1, split.size, 1}));
    T* average = call.output<T>(1);
    for (int64_t unit = 0; unit < split.size; ++unit)
      average[unit] += momentum * (call.input<T>(1)[unit] - average[unit]);
    const bool is_sound =
        std::all_of(average, average + split.size, [](T mean) { return std::isfinite(mean); });
    if (call.is_training && is_sound) copy(call.out[1], call.in[1]);
  }

  Value gradient(const Grad& g) const {
    const Value average = along_axis(call("_backward_stored", {g.out[1]}), 1, g.x.rank());
    return g.dy + (penalty * (((1 - target) / (1 - average)) - (target / average)));
  }
};

/// A view with no gradient, so that differentiating through it is an error and not zero.
struct Stored {
  void infer(Inference& io) const { io.same_shape(); }
};

const Family family([] {
  declare<SmoothL1>("smooth_l1",
                    "The absolute value of each element, with a parabola in place of the corner.")
      .aliases({"_npx_smooth_l1"})
      .elementwise();
  declare<CrossEntropy>("softmax_cross_entropy",
                        "The cross-entropy of the softmax with the labels, summed over the batch.");
  declare<SparsenessPenalty>("IdentityAttachKLSparseReg",
                             "The data, unchanged. Its gradient gains that of the Kullback-Leibler "
                             "divergence between a target and the moving average of each unit.");
  declare<Stored>("_backward_stored", "What a forward pass has stored for its gradient.").view();
});

}  // namespace
}  // namespace mx

#include "floating.h"

namespace mx {
namespace {

struct NamedActivation {
  enum class Kind : uint8_t { relu, sigmoid, softrelu, softsign, tanh };

  Kind kind = Kind::relu;

  void fields(Fields& f) {
    f.choice("act_type", kind, {"relu", "sigmoid", "softrelu", "softsign", "tanh"},
             "The function. softrelu is log(1 + exp(x)), and softsign is x / (1 + |x|).")
        .required();
  }
  void infer(Inference& io) const { io.same_shape(); }
  Value expand(const Call& c) const {
    constexpr std::array operators = {"relu", "sigmoid", "_internal_softrelu", "softsign", "tanh"};
    return call(operators[static_cast<size_t>(kind)], c.in);
  }
};

struct LeakyActivation {
  enum class Kind : uint8_t { elu, gelu, leaky, prelu, rrelu, selu };

  Kind kind = Kind::leaky;
  float slope = 0.25F;
  float lower_bound = 0.125F;
  float upper_bound = 0.334F;

  void fields(Fields& f) {
    f.choice(
        "act_type", kind, {"elu", "gelu", "leaky", "prelu", "rrelu", "selu"},
        "The function. Below 0, leaky is slope * x, prelu is gamma * x, elu is slope * (exp(x) - 1), and "
        "rrelu has a random slope in training and the mean slope otherwise. selu is a scaled elu that keeps "
        "the variance at 1. gelu is x times the chance that a standard normal value is below x.");
    f("slope", slope, "For leaky and elu.");
    f("lower_bound", lower_bound, "The lowest slope of rrelu.");
    f("upper_bound", upper_bound, "The highest slope of rrelu.");
  }
  void validate() {
    require(kind != Kind::rrelu || lower_bound <= upper_bound, "lower_bound ", lower_bound,
            " must not be above upper_bound ", upper_bound);
  }
  void ports(Ports& p) const {
    p.input("data");
    p.input("gamma", "For prelu: one slope, one for each channel, or an array that matches the leading axes.")
        .only_if(kind == Kind::prelu)
        .parameter()
        .initialized_by(R"(["Constant", {"value": 0.25}])");
    p.output("output");
    if (kind == Kind::rrelu) p.output("mask");
  }

  // The shape under which gamma broadcasts.
  static Shape aligned(const Shape& gamma, int rank) {
    Shape shape = gamma.rank() == 1 && rank > 1 ? Shape{1, gamma[0]} : gamma;
    while (shape.rank() < rank) shape.push_back(1);
    return shape;
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    if (kind == Kind::rrelu) io.set_output(1, io.partial_output(0));
    if (kind != Kind::prelu) return;
    const Shape& data = io.shape_of_at_least(0, 1);
    if (!io.partial_input(1).is_known()) io.expect_input(1, {data[data.rank() > 1 ? 1 : 0]});
    const Shape gamma = aligned(io.shape(1), data.rank());
    const auto fits = [](int64_t size, int64_t whole) { return size == 1 || size == whole; };
    require(std::ranges::equal(gamma, data, fits), "gamma has shape ", io.shape(1), ", but data ", data,
            " needs one slope, one for each entry of axis 1, or an array that matches its leading axes");
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Values expand(const Call& c) const {
    constexpr double selu_alpha = 1.6732632423543772;
    constexpr double selu_scale = 1.0507009873554805;
    const Value& x = c.in[0];
    switch (kind) {
      case Kind::elu: return {call("_internal_elu", {x, scalar_like(x, slope)})};
      case Kind::selu: return {selu_scale * call("_internal_elu", {x, scalar_like(x, selu_alpha)})};
      case Kind::gelu: return {call("_internal_gelu", {x})};
      case Kind::leaky: return {call("_internal_leaky_relu", {x}, {{"slope", slope}})};
      case Kind::prelu:
        return {call("_internal_prelu", {x, reshape(c.in[1], aligned(c.in[1].shape(), x.rank()))})};
      case Kind::rrelu: break;
    }
    Value slopes = scalar_like(x, (lower_bound + upper_bound) / 2);
    if (c.is_training) {
      // In float32, so that a seed gives the same slopes for every dtype.
      const Attributes bounds = {{"low", lower_bound}, {"high", upper_bound}};
      slopes = cast(call("_random_uniform_like", {cast(x, DType::float32)}, bounds), x.dtype());
    }
    return {call("_internal_prelu", {x, slopes}), select(x > 0, scalar_like(x, 1), slopes)};
  }
};

const Family family([] {
  declare<NamedActivation>("Activation", "Applies a function to each element.").aliases({"_npx_activation"});
  declare<LeakyActivation>("LeakyReLU",
                           "Applies a rectifier that lets some of each negative element through.")
      .aliases({"_npx_leaky_relu"});
});

}  // namespace
}  // namespace mx

#include "elementwise.h"

namespace mx {
namespace {

using Kind = Activation::Kind;

constexpr auto prelu = [](auto x, auto slope) { return x > 0 ? x : x * slope; };

struct HardSigmoid {
  float alpha = 0.2F;
  float beta = 0.5F;

  void fields(Fields& f) {
    f("alpha", alpha, "The slope.");
    f("beta", beta, "The value at 0.");
  }
  void infer(Inference& io) const { io.same_shape(); }
  void run(const KernelCall& call) const {
    const auto function = [](auto x, auto slope, auto offset) {
      const auto line = (x * slope) + offset;
      return line < 0 ? 0.0F : (line > 1 ? 1.0F : line);
    };
    run_elementwise(element_loops<3>(function), call, {alpha, beta});
  }
  Value gradient(const Grad& g) const { return masked(g.dy * alpha, (g.y > 0) * (g.y < 1)); }
};

/// A prelu with one fixed slope, which a convolution can apply as it stores.
struct LeakyRelu {
  float slope = 0;

  void fields(Fields& f) { f("slope", slope, "The slope below 0."); }
  void infer(Inference& io) const { io.same_shape(); }
  void run(const KernelCall& call) const { run_elementwise(element_loops<2>(prelu), call, {slope}); }
  Value gradient(const Grad& g) const {
    return call("_backward_prelu", {g.dy, slope >= 0 ? g.y : g.x, scalar_like(g.y, slope)});
  }
  Activation activation() const { return {Kind::leaky_relu, slope}; }
};

float normal_below(float x) {
  const float tail = math::quick_exp(math::log_normal_tail(std::abs(x)));
  return x > 0 ? 1 - tail : tail;
}
double normal_below(auto x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

// Twice the series of atanh. Unlike `math::log1p`, it leaves the compiler nothing to branch on.
float log1p_of_fraction(float x) {
  const float ratio = x / (2 + x);
  return ratio *
         math::polynomial(ratio * ratio, 2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
}
double log1p_of_fraction(double x) { return std::log1p(x); }

constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

const Family rectifiers([] {
  declare<LeakyRelu>("_internal_leaky_relu", "Each element, times `slope` where it is negative.")
      .elementwise()
      .epilogue(EpilogueRole::activation);
  broadcasting<2>("_internal_prelu", "Each element, times `slope` where it is negative.", prelu,
                  [](const Grad& g) {
                    return Values{call("_backward_prelu", {g.dy, g.x, g.in[1]}),
                                  g.dy * masked(g.x, g.x <= 0)};
                  })
      .inputs({"data", "slope"});
  broadcasting<3>(
      "_backward_prelu", "The gradient of a leaky rectifier.",
      [](auto dy, auto x, auto slope) { return x > 0 ? dy : dy * slope; },
      [](const Grad& g) {
        return Values{
            call("_backward_prelu", {g.dy, g.in[1], g.in[2]}), {}, masked(g.dy * g.x, g.in[1] <= 0)};
      })
      .inputs({"gradient", "data", "slope"});

  broadcasting<2>(
      "_internal_elu", "Each element, or `scale * (exp(x) - 1)` where it is negative.",
      [](auto x, auto scale) { return x > 0 ? x : scale * math::expm1(x); },
      [](const Grad& g) {
        return Values{call("_backward_prelu", {g.dy, g.x, g.y + g.in[1]}),
                      g.dy * call("expm1", {masked(g.x, g.x <= 0)})};
      })
      .inputs({"data", "scale"});

  unary(
      "_internal_softrelu", "log(1 + exp(x)) for each element.",
      [](auto x) { return (x > 0 ? x : 0) + log1p_of_fraction(math::exp(-std::abs(x))); },
      [](const Grad& g) { return g.dy * call("sigmoid", {g.x}); });

  unary(
      "_internal_gelu", "Each element times the chance that a standard normal value is below it.",
      [](auto x) { return x * normal_below(x); },
      [](const Grad& g) { return call("_backward_gelu", {g.dy, g.x}); }, Kind::gelu);
  broadcasting<2>(
      "_backward_gelu", "The gradient of gelu.",
      [](auto dy, auto x) {
        const auto bell = math::quick_exp(-0.5F * x * x);
        return dy * (normal_below(x) + (x * bell * static_cast<decltype(bell)>(normal_peak)));
      },
      [](const Grad& g) {
        const Value squared = square(g.in[1]);
        return Values{call("_backward_gelu", {g.dy, g.in[1]}),
                      g.dy * g.x * (normal_peak * exp(-0.5 * squared) * (2 - squared))};
      })
      .inputs({"gradient", "data"});
});

// Each backward function is one pass over memory, and reads the output so that the input can be reused.
const Family family([] {
  sparse_unary(
      "relu", "Each element, or 0 where it is negative.", [](auto x) { return x < 0 ? 0 : x; },
      [](const Grad& g) { return call("_backward_relu", {g.dy, g.y}); }, Kind::relu);
  broadcasting<2>(
      "_backward_relu", "The gradient of relu, from its output.",
      [](auto dy, auto y) { return y > 0 ? dy : 0; },
      [](const Grad& g) { return Values{call("_backward_relu", {g.dy, g.in[1]})}; })
      .inputs({"gradient", "output"});

  sparse_unary(
      "sigmoid", "1 / (1 + exp(-x)) for each element.", [](auto x) { return math::sigmoid(x); },
      [](const Grad& g) { return call("_backward_sigmoid", {g.dy, g.y}); });
  broadcasting<2>(
      "_backward_sigmoid", "The gradient of sigmoid, from its output.",
      [](auto dy, auto y) { return dy * y * (1 - y); },
      [](const Grad& g) {
        return Values{call("_backward_sigmoid", {g.dy, g.in[1]}), g.dy * g.x * (1 - 2 * g.in[1])};
      })
      .inputs({"gradient", "output"});

  sparse_unary(
      "tanh", "Hyperbolic tangent of each element.", [](auto x) { return math::tanh(x); },
      [](const Grad& g) { return call("_backward_tanh", {g.dy, g.y}); });
  broadcasting<2>(
      "_backward_tanh", "The gradient of tanh, from its output.",
      [](auto dy, auto y) { return dy * (1 - (y * y)); },
      [](const Grad& g) {
        return Values{call("_backward_tanh", {g.dy, g.in[1]}), g.dy * g.x * (-2 * g.in[1])};
      })
      .inputs({"gradient", "output"});

  unary(
      "softsign", "x / (1 + |x|) for each element.", [](auto x) { return math::divide(x, 1 + std::abs(x)); },
      [](const Grad& g) { return g.dy / square(1 + call("abs", {g.x})); });
  // Only rewrite rules make these three, once there is nothing left to differentiate.
  unary(
      "_internal_silu", "Each element times its sigmoid.",
      [](auto x) { return x / (1 + math::quick_exp(-x)); }, nullptr, Kind::silu);
  unary("_internal_tanh_gelu", "GELU with tanh in the place of erf.", []<class T>(T x) {
    using Real = decltype(math::quick_exp(x));
    return x / (1 + math::quick_exp(-x * (1 + (static_cast<Real>(0.044715) * x * x)) *
                                    static_cast<Real>(4 * normal_peak)));
  });
  const auto hard_swish = [](auto x) { return x * (std::clamp<decltype(x)>(x + 3, 0, 6) / 6); };
  declare_elementwise("_internal_hard_swish", "x * clip(x + 3, 0, 6) / 6 for each element.",
                      {.loops = element_loops<1>(hard_swish), .fused = {Kind::hard_swish, 1}});
  declare<HardSigmoid>("hard_sigmoid", "alpha * x + beta for each element, clipped to [0, 1].").elementwise();
});

}  // namespace
}  // namespace mx

#include "elementwise.h"

namespace mx {
namespace {

using Kind = Activation::Kind;

// Each backward function is one pass over memory, and reads the output so that the input can be reused.
void declare_activations() {
  unary(
      "relu", "Each element, or 0 where it is negative.", [](auto x) { return x < 0 ? 0 : x; },
      [](const Grad& g) { return call("_backward_relu", {g.dy, g.y}); }, Kind::relu)
      .aliases({"_sparse_relu"});
  broadcasting<2>(
      "_backward_relu", "The gradient of relu, from its output.",
      [](auto dy, auto y) { return y > 0 ? dy : 0; },
      [](const Grad& g) { return Values{call("_backward_relu", {g.dy, g.in[1]})}; })
      .inputs({"gradient", "output"});

  unary(
      "sigmoid", "1 / (1 + exp(-x)) for each element.", [](auto x) { return math::sigmoid(x); },
      [](const Grad& g) { return call("_backward_sigmoid", {g.dy, g.y}); }, Kind::sigmoid)
      .aliases({"_sparse_sigmoid"});
  broadcasting<2>(
      "_backward_sigmoid", "The gradient of sigmoid, from its output.",
      [](auto dy, auto y) { return dy * y * (1 - y); },
      [](const Grad& g) {
        return Values{call("_backward_sigmoid", {g.dy, g.in[1]}), g.dy * g.x * (1 - 2 * g.in[1])};
      })
      .inputs({"gradient", "output"});

  unary(
      "tanh", "Hyperbolic tangent of each element.", [](auto x) { return math::tanh(x); },
      [](const Grad& g) { return call("_backward_tanh", {g.dy, g.y}); }, Kind::tanh)
      .aliases({"_sparse_tanh"});
  broadcasting<2>(
      "_backward_tanh", "The gradient of tanh, from its output.",
      [](auto dy, auto y) { return dy * (1 - (y * y)); },
      [](const Grad& g) {
        return Values{call("_backward_tanh", {g.dy, g.in[1]}), g.dy * g.x * (-2 * g.in[1])};
      })
      .inputs({"gradient", "output"});
}

const Family family(declare_activations);

}  // namespace
}  // namespace mx

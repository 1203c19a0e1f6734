#include "elementwise.h"

namespace mx {
namespace {

void declare_powers() {
  unary(
      "negative", "Each element with its sign changed.", [](auto x) { return -x; },
      [](const Grad& g) { return -g.dy; })
      .aliases({"_sparse_negative"});
  unary(
      "square", "Square of each element.", [](auto x) { return x * x; },
      [](const Grad& g) { return g.dy * (2 * g.x); })
      .aliases({"_sparse_square"});
  unary(
      "sqrt", "Square root of each element.", [](auto x) { return std::sqrt(x); },
      [](const Grad& g) { return g.dy / (2 * g.y); })
      .aliases({"_sparse_sqrt"});
  unary(
      "rsqrt", "One over the square root of each element.", [](auto x) { return 1 / std::sqrt(x); },
      [](const Grad& g) { return g.dy * (-0.5 * g.y * square(g.y)); })
      .aliases({"_sparse_rsqrt"});
  unary(
      "exp", "e to the power of each element.", [](auto x) { return math::exp(x); },
      [](const Grad& g) { return g.dy * g.y; })
      .aliases({"_sparse_exp"});
  unary(
      "log", "Natural logarithm of each element.", [](auto x) { return math::log(x); },
      [](const Grad& g) { return g.dy / g.x; })
      .aliases({"_sparse_log"});
}

const Family family(declare_powers);

}  // namespace
}  // namespace mx

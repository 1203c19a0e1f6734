#include "elementwise.h"

namespace mx {
namespace {

void declare_arithmetic() {
  binary(
      {.same_shape = {"elemwise_add", "_Plus", "_add", "_plus", "_sparse_elemwise_add"},
       .broadcast = {"broadcast_add", "broadcast_plus", "_sparse_broadcast_add", "_sparse_broadcast_plus"},
       .scalar = {"_plus_scalar", "_PlusScalar"},
       .epilogue = EpilogueRole::sum},
      "The sum of two arguments.", [](auto a, auto b) { return a + b; },
      [](const Grad& g) { return Values{g.dy, g.dy}; });

  binary(
      {.same_shape = {"elemwise_sub", "_Minus", "_minus", "_sub", "_sparse_elemwise_sub"},
       .broadcast = {"broadcast_sub", "broadcast_minus", "_sparse_broadcast_minus", "_sparse_broadcast_sub"},
       .scalar = {"_minus_scalar", "_MinusScalar"},
       .reversed_scalar = {"_rminus_scalar", "_RMinusScalar"}},
      "The first argument minus the second.", [](auto a, auto b) { return a - b; },
      [](const Grad& g) { return Values{g.dy, -g.dy}; });

  binary(
      {.same_shape = {"elemwise_mul", "_Mul", "_mul", "_sparse_elemwise_mul"},
       .broadcast = {"broadcast_mul", "_sparse_broadcast_mul"},
       .scalar = {"_mul_scalar", "_MulScalar"}},
      "The product of two arguments.", [](auto a, auto b) { return a * b; },
      [](const Grad& g) { return Values{g.dy * g.in[1], g.dy * g.in[0]}; });

  binary(
      {.same_shape = {"elemwise_div", "_Div", "_div", "_sparse_elemwise_div"},
       .broadcast = {"broadcast_div", "_sparse_broadcast_div"},
       .scalar = {"_div_scalar", "_DivScalar"},
       .reversed_scalar = {"_rdiv_scalar", "_RDivScalar"}},
      "The first argument divided by the second. Integers round towards zero, and give 0 when divided by 0.",
      [](auto a, auto b) { return math::divide(a, b); },
      [](const Grad& g) {
        const Value ratio = g.dy / g.in[1];
        return Values{ratio, -(ratio * g.y)};
      });

  broadcasting<3>(
      "_internal_select", "Takes from `a` where `condition` is not zero, and from `b` elsewhere.",
      [](auto condition, auto a, auto b) { return condition != 0 ? a : b; },
      [](const Grad& g) { return Values{{}, masked(g.dy, g.x), select(g.x, scalar_like(g.dy, 0), g.dy)}; })
      .inputs({"condition", "a", "b"});

  broadcasting<3>(
      "_internal_scale_shift", "`data * scale + shift`.",
      [](auto x, auto scale, auto shift) { return (x * scale) + shift; },
      [](const Grad& g) { return Values{g.dy * g.in[1], g.dy * g.x, g.dy}; })
      .inputs({"data", "scale", "shift"})
      .epilogue(EpilogueRole::scale_shift);
}

const Family family(declare_arithmetic);

}  // namespace
}  // namespace mx

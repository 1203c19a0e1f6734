#include "checked_casts.h"
#include "elementwise.h"
#include "floating.h"
#include "vector_math.h"

namespace mx {
namespace {

struct AddAll {
  int num_args = 1;

  void fields(Fields& f) { f("num_args", num_args, "Number of inputs.").required().at_least(1).unlisted(); }
  void ports(Ports& p) const { p.variadic("args", num_args, "Arrays of one shape."); }
  void infer(Inference& io) const { io.same_shape(); }
  Value expand(const Call& c) const { return by_halves(c.in); }

  // Added one by one, small terms would vanish beside the sum so far.
  static Value by_halves(std::span<const Value> terms) {
    if (terms.size() == 1) return terms[0];
    const size_t half = (terms.size() + 1) / 2;
    return call("elemwise_add", {by_halves(terms.first(half)), by_halves(terms.subspan(half))});
  }
};

struct QuadraticTerms {
  float a = 0;
  float b = 0;
  float c = 0;

  void fields(Fields& f) {
    f("a", a, "Factor of the square.");
    f("b", b, "Factor of the element itself.");
    f("c", c, "The constant term.");
  }
  void infer(Inference& io) const { io.same_shape(); }
};

struct Quadratic : QuadraticTerms {
  Value expand(const Call& use) const {
    return cast_result(call("_internal_quadratic", {as_floating(use.in[0])}, use.attributes),
                       use.in[0].dtype());
  }
};

/// One kernel, so that it can run on the stored values of a csr matrix.
struct FloatingQuadratic : QuadraticTerms {
  void run(const KernelCall& call) const {
    const auto function = [](auto x, auto a, auto b, auto c) { return (((x * a) + b) * x) + c; };
    run_elementwise(element_loops<4>(function), call, {a, b, c});
  }
  Value gradient(const Grad& g) const { return g.dy * ((g.x * (2.0 * a)) + b); }
};

struct DivideByRootOfWidth {
  void infer(Inference& io) const {
    io.same_shape();
    io.shape_of_at_least(0, 1);
  }
  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    return cast(as_floating(x) / std::sqrt(x.shape().back()), x.dtype());
  }
};

const Family family([] {
  declare_binary(
      {.same_shape = {"elemwise_add", "_Plus", "_add", "_plus", "_sparse_elemwise_add"},
       .broadcast = {"broadcast_add", "broadcast_plus", "_sparse_broadcast_add", "_sparse_broadcast_plus"},
       .scalar = {"_plus_scalar", "_PlusScalar"},
       .epilogue = EpilogueRole::sum,
       .is_commutative = true},
      "The sum of two arguments.", loops_of_every_width([](auto a, auto b) { return a + b; }),
      [](const Grad& g) { return Values{g.dy, g.dy}; });

  declare_binary(
      {.same_shape = {"elemwise_sub", "_Minus", "_minus", "_sub", "_sparse_elemwise_sub"},
       .broadcast = {"broadcast_sub", "broadcast_minus", "_sparse_broadcast_minus", "_sparse_broadcast_sub"},
       .scalar = {"_minus_scalar", "_MinusScalar"},
       .reversed_scalar = {"_rminus_scalar", "_RMinusScalar"}},
      "The first argument minus the second.", loops_of_every_width([](auto a, auto b) { return a - b; }),
      [](const Grad& g) { return Values{g.dy, -g.dy}; });

  declare_binary({.same_shape = {"elemwise_mul", "_Mul", "_mul", "_sparse_elemwise_mul"},
                  .broadcast = {"broadcast_mul", "_sparse_broadcast_mul"},
                  .scalar = {"_mul_scalar", "_MulScalar"},
                  .is_commutative = true},
                 "The product of two arguments.", loops_of_every_width([](auto a, auto b) { return a * b; }),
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

  constexpr auto any_modulo = [](auto a, auto b) { return math::modulo(a, b); };
  constexpr auto common_modulo = [](float a, float b) { return common_case::modulo(a, b); };
  ElementLoops remainders = element_loops<2>(any_modulo);
  remainders.float32 = common_case::loop<decltype(common_modulo), decltype(any_modulo), 0, 1>;
  declare_binary(
      {.same_shape = {"_mod", "_Mod"},
       .broadcast = {"broadcast_mod"},
       .scalar = {"_mod_scalar", "_ModScalar"},
       .reversed_scalar = {"_rmod_scalar", "_RModScalar"}},
      "The remainder of the first argument divided by the second. It has the sign of the second, and is 0 "
      "where that is 0.",
      remainders, [](const Grad& g) {
        // From the remainder, since the floor of a rounded quotient can be one too high.
        const Value quotient = call("round", {(g.x - g.y) / g.in[1]});
        return Values{masked(g.dy, g.in[1]), -(g.dy * masked(quotient, g.in[1]))};
      });

  binary(
      {.same_shape = {"_grad_add"}}, "The sum of two gradients.", [](auto a, auto b) { return a + b; },
      [](const Grad& g) { return Values{g.dy, g.dy}; });
  declare<AddAll>("add_n", "The sum of any number of arrays.")
      .aliases({"ElementWiseSum", "_sparse_ElementWiseSum", "_sparse_add_n"})
      .counted_by("num_args");
  declare<Quadratic>("_contrib_quadratic", "a * x * x + b * x + c for each element.");
  declare<FloatingQuadratic>("_internal_quadratic", "The same for floats.").elementwise();
  declare<DivideByRootOfWidth>("_contrib_div_sqrt_dim",
                               "Divides by the square root of the size of the last axis.");

  broadcasting<3>(
      "_internal_select", "Takes from `a` where `condition` is not zero, and from `b` elsewhere.",
      [](auto condition, auto a, auto b) { return condition != 0 ? a : b; },
      [](const Grad& g) { return Values{{}, masked(g.dy, g.x), select(g.x, scalar_like(g.dy, 0), g.dy)}; })
      .inputs({"condition", "a", "b"});
});

}  // namespace
}  // namespace mx

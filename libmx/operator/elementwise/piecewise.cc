#include "elementwise.h"
#include "mx/graph/scalar.h"

namespace mx {
namespace {

struct Clip {
  Scalar low;
  Scalar high;

  void fields(Fields& f) {
    f("a_min", low, "The lowest value of the result.").described_as("float").required();
    f("a_max", high, "The highest value of the result.").described_as("float").required();
  }
  void infer(Inference& io) const { io.same_shape(); }
  void infer_dtypes(Inference& io) const {
    io.dtypes_by_ports();
    // A bound beyond the dtype's range does nothing, unless all results would have to be that bound.
    if (low.real() > 0) low.require_fit(io.dtype(0), "a_min");
    if (high.real() < 0) high.require_fit(io.dtype(0), "a_max");
  }
  void run(const KernelCall& call) const {
    const auto function = [](auto x, auto least, auto most) {
      return x > most ? most : (x < least ? least : x);
    };
    map_elements(loops_of_every_width<3>(function), std::array{call.in[0], low.view(), high.view()},
                 call.out[0], call.out[0].dtype);
  }
  Value gradient(const Grad& g) const { return call("_backward_clip", {g.dy, g.x, g.y}); }
  Activation activation() const {
    if (!(low.real() <= high.real())) return {};
    return {Activation::Kind::clip, static_cast<float>(low.real()), static_cast<float>(high.real())};
  }
};

const Family limits([] {
  declare<Clip>("clip", "Limits each element to a range.")
      .aliases({"_sparse_clip"})
      .elementwise()
      .epilogue(EpilogueRole::activation);
  broadcasting<3>(
      "_backward_clip", "The gradient, where clipping changed nothing.",
      [](auto dy, auto x, auto y) { return ((x < y) | (x > y)) ? 0 : dy; },
      [](const Grad& g) { return Values{call("_backward_clip", {g.dy, g.in[1], g.in[2]})}; })
      .inputs({"gradient", "data", "output"});

  declare_binary({.same_shape = {"_maximum", "_Maximum"},
                  .broadcast = {"broadcast_maximum"},
                  .scalar = {"_maximum_scalar", "_MaximumScalar"}},
                 "The larger of two arguments. In a tie the first gets the gradient.",
                 loops_of_every_width([](auto a, auto b) { return math::maximum(a, b); }), [](const Grad& g) {
                   return Values{masked(g.dy, g.in[0] >= g.in[1]), masked(g.dy, g.in[0] < g.in[1])};
                 });
  declare_binary({.same_shape = {"_minimum", "_Minimum"},
                  .broadcast = {"broadcast_minimum"},
                  .scalar = {"_minimum_scalar", "_MinimumScalar"}},
                 "The smaller of two arguments. In a tie the first gets the gradient.",
                 loops_of_every_width([](auto a, auto b) { return math::minimum(a, b); }), [](const Grad& g) {
                   return Values{masked(g.dy, g.in[0] <= g.in[1]), masked(g.dy, g.in[0] > g.in[1])};
                 });

  declare_unary(
      "abs", "Absolute value of each element.", loops_of_every_width<1>([](auto x) { return std::abs(+x); }),
      [](const Grad& g) { return g.dy * call("sign", {g.x}); }, Activation::Kind::none)
      .aliases({"_sparse_abs"});
});

// Integers pass unchanged: a double could not hold them all.
template <class Rounding>
constexpr auto on_floats(Rounding /*rounding*/) {
  return [](auto x) {
    if constexpr (std::is_integral_v<decltype(x)>) {
      return x;
    } else {
      return Rounding()(x);
    }
  };
}

Value straight_through(const Grad& g) { return g.dy; }

const Family steps([] {
  const auto sign = [](auto x) { return math::sign(x); };
  const auto round = on_floats([](auto x) { return std::round(x); });
  const auto trunc = on_floats([](auto x) { return std::trunc(x); });
  const auto round_half_down = on_floats([](auto x) {
    const auto even = std::nearbyint(x);
    return even - x == 0.5F ? even - 1 : even;
  });
  sparse_unary("sign", "-1, 0 or 1 by the sign of each element.", sign);
  sparse_unary("floor", "Each element rounded down.", on_floats([](auto x) { return std::floor(x); }));
  sparse_unary("ceil", "Each element rounded up.", on_floats([](auto x) { return std::ceil(x); }));
  sparse_unary("trunc", "Each element rounded towards zero.", trunc);
  sparse_unary("fix", "Each element rounded towards zero.", trunc);
  sparse_unary("round", "The integer nearest to each element. Halves round away from zero.", round);
  sparse_unary("rint", "The integer nearest to each element. Halves round down.", round_half_down);
  sparse_unary("_contrib_round_ste", "Like `round`, but the gradient passes straight through.", round,
               straight_through);
  sparse_unary("_contrib_sign_ste", "Like `sign`, but the gradient passes straight through.", sign,
               straight_through);
});

}  // namespace
}  // namespace mx

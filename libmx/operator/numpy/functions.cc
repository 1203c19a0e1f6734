#include <numeric>

#include "elementwise.h"
#include "vocabulary.h"

/// \file
/// NumPy's elementwise functions. Most are a classic operator on converted inputs, and so are fused like it.

namespace mx {
namespace {

DType signed_dtype(DTypes inputs) {
  const DType common = common_dtype(inputs);
  require(common != DType::boolean, "booleans have no sign; convert them, or use a logical function");
  return common;
}

DType integer_dtype(DTypes inputs) {
  const DType common = common_dtype(inputs);
  require(!is_floating(common), "it takes integers or booleans, not ", common);
  return common;
}

bool is_wide_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }

struct ConvertedFunction {
  const char* classic = nullptr;
  ResultDType rule = common_dtype;

  void infer(Inference& io) const { Elementwise{.broadcasts = io.input_count() > 1}.infer(io); }
  DType result_dtype(DTypes inputs) const { return rule(inputs); }

  Value expand(const Call& c) const {
    const SmallVector<DType> inputs = dtypes_of(c.in);
    const DType result = rule(inputs);
    // 16 bits may hold the result where they cannot hold an integer operand, such as a count to divide by.
    const bool widens = is_floating(result) && std::ranges::any_of(inputs, is_wide_integer);
    return call(classic, cast_all(c.in, widens ? compute_dtype(result) : result));
  }
};

/// A kernel for a function that the classic operators lack, or give other values or dtypes for.
struct MixedFunction : Elementwise {
  ResultDType dtype_rule = common_dtype;

  void infer_dtypes(Inference& io) const {
    infer_result_dtype(io, [&](DTypes inputs) { return dtype_rule(inputs); });
  }

  // A comparison must see each operand as it is, and float32 holds few of the wider integers.
  static DType precision_for(const View& a, const View& b) {
    const DType common = promote(a.dtype, b.dtype);
    return is_floating(common) && (is_wide_integer(a.dtype) || is_wide_integer(b.dtype)) ? DType::float64
                                                                                         : common;
  }

  void run(const KernelCall& call) const {
    const DType result = call.out[0].dtype;
    map_elements(loops, call.in, call.out[0],
                 result == DType::boolean ? precision_for(call.in.front(), call.in.back()) : result);
  }

  Values gradient(const Grad& g) const {
    Grad converted = g;
    converted.in = cast_all(g.in, g.y.dtype());
    converted.x = converted.in[0];
    return Elementwise::gradient(converted);
  }
};

/// A function of an array and a number.
struct NumberFunction {
  enum class Operands : uint8_t { classic, array_first, number_first };

  const char* function = nullptr;  ///< A classic operator with a scalar, or else one on two arrays.
  Operands operands = Operands::classic;
  ResultDType rule = common_dtype;
  Scalar scalar = 1;
  bool is_int = true;

  void fields(Fields& f) {
    f("scalar", scalar, "The other argument. A whole number keeps integers as they are.");
    f("is_int", is_int, "If false, even a whole number makes float64 of integers.");
  }
  void infer(Inference& io) const { io.same_shape(); }

  DType scalar_dtype(DType array) const {
    if (array == DType::unknown || is_floating(array)) return array;
    if (rule == floating_dtype) return DType::float32;
    // Frontends pass True as 1.
    if (array == DType::boolean && rule == integer_dtype && (scalar.real() == 0 || scalar.real() == 1))
      return array;
    if (!is_int && rule != integer_dtype && rule != boolean_dtype) return DType::float64;
    // The classic operators check their results instead, and let `x * -1` wrap.
    const bool widens = operands != Operands::classic && scalar.integer() && !scalar.fits(array);
    return widens ? DType::int64 : dtype_of_number(scalar, array);
  }
  DType result_dtype(DTypes inputs) const { return rule(std::array{inputs[0], scalar_dtype(inputs[0])}); }

  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    if (operands == Operands::classic)
      return call(function, {cast(x, result_dtype(dtypes_of(c.in)))}, {{"scalar", scalar}});
    const Value number = constant(c.graph, scalar, scalar_dtype(x.dtype()));
    return call(function, operands == Operands::array_first ? Values{x, number} : Values{number, x});
  }
};

std::string as_in_numpy(std::string_view function) {
  return text("NumPy's `", function, "`, for each element.");
}

/// Declares "_npi_NAME".
Declaration converted(const char* name, const char* classic, ResultDType rule = common_dtype) {
  return dialect(text("_npi_", name).c_str(), as_in_numpy(name).c_str(), ConvertedFunction{classic, rule})
      .inputs({"x"});
}

/// Declares "_npi_NAME_scalar", and "_npi_rNAME_scalar" if there is a `reversed` form.
void with_number(const char* name, const NumberFunction& plain, const NumberFunction& reversed = {}) {
  dialect(text("_npi_", name, "_scalar").c_str(),
          text(as_in_numpy(name), " The second argument is a scalar.").c_str(), plain);
  if (reversed.function == nullptr) return;
  dialect(text("_npi_r", name, "_scalar").c_str(),
          text(as_in_numpy(name), " The first argument is a scalar.").c_str(), reversed);
}

Declaration converted_pair(const char* name, const char* on_arrays, const char* on_scalar,
                           const char* on_reversed = nullptr, ResultDType rule = common_dtype) {
  with_number(name, {.function = on_scalar, .rule = rule}, {.function = on_reversed, .rule = rule});
  return converted(name, on_arrays, rule).inputs({"lhs", "rhs"});
}

Declaration mixed(const char* name, const ElementLoops& loops, ResultDType rule,
                  const ElementwiseGradient& gradient = {}, bool broadcasts = false) {
  Declaration declaration = declare(text("_npi_", name).c_str(), as_in_numpy(name).c_str(),
                                    MixedFunction{{loops, gradient, broadcasts}, rule});
  if (!gradient) declaration.zero_gradient();
  if (rule == boolean_dtype) declaration.yields(Yield::truth_values);
  return declaration.elementwise().inputs({"x"});
}

/// One with a gradient is not symmetric, and has a form with the number first.
Declaration mixed_pair(const char* name, const ElementLoops& loops, ResultDType rule,
                       const ElementwiseGradient& gradient = {}) {
  using enum NumberFunction::Operands;
  Declaration declaration = mixed(name, loops, rule, gradient, true).inputs({"lhs", "rhs"});
  const char* on_arrays = declaration.definition().name.c_str();
  with_number(name, {on_arrays, array_first, rule}, {gradient ? on_arrays : nullptr, number_first, rule});
  return declaration;
}

const Family classic_functions([] {
  for (const char* name : {"arccos",  "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "cbrt",  "cos",
                           "cosh",    "degrees", "exp",    "expm1",   "log",    "log10",   "log1p", "log2",
                           "radians", "sin",     "sinh",   "sqrt",    "tan",    "tanh"})
    converted(name, name, floating_dtype);
  for (const char* name : {"ceil", "fix", "floor", "reciprocal", "square", "trunc"}) converted(name, name);
  converted("absolute", "abs").aliases({"_npi_abs"});
  converted("negative", "negative", signed_dtype);
  dialect("_npx_relu", "The larger of each element and 0.", ConvertedFunction{"relu"});
  dialect("_npx_sigmoid", "1 / (1 + exp(-x)) for each element.",
          ConvertedFunction{"sigmoid", floating_dtype});

  converted_pair("add", "broadcast_add", "_plus_scalar");
  converted_pair("subtract", "broadcast_sub", "_minus_scalar", "_rminus_scalar", signed_dtype);
  converted_pair("multiply", "broadcast_mul", "_mul_scalar");
  converted_pair("true_divide", "broadcast_div", "_div_scalar", "_rdiv_scalar", floating_dtype);
  converted_pair("power", "broadcast_power", "_power_scalar", "_rpower_scalar");
  converted_pair("maximum", "broadcast_maximum", "_maximum_scalar");
  converted_pair("minimum", "broadcast_minimum", "_minimum_scalar");
  converted_pair("hypot", "broadcast_hypot", "_hypot_scalar", nullptr, floating_dtype).inputs({"x1", "x2"});
});

const Family predicates([] {
  mixed_pair("equal", element_loops<2>([](auto a, auto b) { return a == b; }), boolean_dtype);
  mixed_pair("not_equal", element_loops<2>([](auto a, auto b) { return a != b; }), boolean_dtype);
  mixed_pair("greater", element_loops<2>([](auto a, auto b) { return a > b; }), boolean_dtype);
  mixed_pair("greater_equal", element_loops<2>([](auto a, auto b) { return a >= b; }), boolean_dtype);
  mixed_pair("less", element_loops<2>([](auto a, auto b) { return a < b; }), boolean_dtype);
  mixed_pair("less_equal", element_loops<2>([](auto a, auto b) { return a <= b; }), boolean_dtype);
  mixed("logical_not", element_loops<1>([](auto x) { return x == 0; }), boolean_dtype);
  mixed("isnan", element_loops<1>([](auto x) { return std::isnan(x); }), boolean_dtype);
  mixed("isinf", element_loops<1>([](auto x) { return std::isinf(x); }), boolean_dtype);
  mixed("isfinite", element_loops<1>([](auto x) { return std::isfinite(x); }), boolean_dtype);
  mixed("isposinf", element_loops<1>([](auto x) { return std::isinf(x) && x > 0; }), boolean_dtype);
  mixed("isneginf", element_loops<1>([](auto x) { return std::isinf(x) && x < 0; }), boolean_dtype);
});

template <class Function>
void integer_pair(const char* name, Function /*function*/) {
  mixed_pair(name, {.int64 = detail::element_loop<Function, int64_t, 0, 1>}, integer_dtype);
}

uint64_t magnitude(int64_t x) { return x < 0 ? -static_cast<uint64_t>(x) : x; }

struct BitwiseNot {
  void infer(Inference& io) const { io.same_shape(); }
  DType result_dtype(DTypes inputs) const { return integer_dtype(inputs); }
  Value expand(const Call& c) const {
    return call("_npi_bitwise_xor", {c.in[0], cast(constant(c.graph, -1, DType::int64), c.in[0].dtype())});
  }
};

const Family integer_functions([] {
  integer_pair("bitwise_and", std::bit_and<int64_t>());
  integer_pair("bitwise_or", std::bit_or<int64_t>());
  integer_pair("bitwise_xor", std::bit_xor<int64_t>());
  integer_pair("lcm", [](int64_t a, int64_t b) {
    return a == 0 ? 0 : magnitude(a) / std::gcd(magnitude(a), magnitude(b)) * magnitude(b);
  });
  dialect<BitwiseNot>("_npi_bitwise_not", as_in_numpy("invert").c_str()).inputs({"x"});
});

constexpr auto nearest_even = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    return std::nearbyint(x);
  }
};

constexpr auto with_sign_of = []<class T>(T x, T sign) {
  if constexpr (std::is_integral_v<T>) {
    return (x < 0) == (sign < 0) ? x : -x;
  } else {
    return std::copysign(x, sign);
  }
};

constexpr auto remainder_or_nan = []<class T>(T a, T b) {
  return b == 0 ? std::numeric_limits<T>::quiet_NaN() : math::modulo(a, b);
};

// The power alone may overflow or vanish where the product does not.
constexpr auto times_power_of_two = [](double x, double exponent) {
  constexpr double beyond_any_range = 4096;
  double whole = 0;
  const double fraction = std::modf(exponent, &whole);
  const double steps = std::fmax(-beyond_any_range, std::fmin(whole, beyond_any_range));
  return std::ldexp(x * std::exp2(fraction), static_cast<int>(steps));
};

Value sign_bit_of(const Value& x) { return call("_npi_copysign", {scalar_like(x, 1), x}); }

const Family other_functions([] {
  mixed("rint", element_loops<1>(nearest_even), common_dtype);
  mixed("sign", element_loops<1>([](auto x) { return std::isnan(x) ? x : math::sign(x); }), signed_dtype);
  mixed_pair("mod", element_loops<2>(remainder_or_nan), common_dtype,
             [](const Grad& g) { return Values{g.dy, -(g.dy * call("round", {(g.x - g.y) / g.in[1]}))}; });
  mixed_pair("copysign", element_loops<2>(with_sign_of), common_dtype,
             [](const Grad& g) { return Values{g.dy * sign_bit_of(g.x) * sign_bit_of(g.in[1])}; });
  mixed_pair("arctan2", element_loops<2>([](auto y, auto x) { return std::atan2(y, x); }), floating_dtype,
             [](const Grad& g) {
               const Value length = call("broadcast_hypot", g.in);
               return Values{g.dy * (g.in[1] / length) / length, -(g.dy * (g.x / length) / length)};
             })
      .inputs({"x1", "x2"});
  mixed_pair("ldexp", element_loops<2>(times_power_of_two), floating_dtype, [](const Grad& g) {
    return Values{call("_npi_ldexp", {g.dy, g.in[1]}), g.dy * g.y * std::numbers::ln2};
  });
});

}  // namespace
}  // namespace mx

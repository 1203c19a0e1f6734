#include <numbers>

#include "declare_onnx.h"
#include "floating.h"

namespace mx {
namespace {

// Kernels with a scalar are quicker, and are what patterns and fusion look for.
std::optional<double> scalar_operand(const OnnxCall& c, int position) {
  const Value other = c[1 - position];
  return is_floating(other.dtype()) && c[position].rank() <= other.rank() ? c.known_number(position)
                                                                          : std::nullopt;
}

template <class Operation>
Value arithmetic(const OnnxCall& c) {
  if (const std::optional<double> right = scalar_operand(c, 1)) return Operation()(c[0], *right);
  if (const std::optional<double> left = scalar_operand(c, 0)) return Operation()(*left, c[1]);
  return Operation()(c[0], c[1]);
}

Value raise_to_power(const OnnxCall& c) {
  const std::optional<double> exponent = scalar_operand(c, 1);
  if (exponent == 2) return square(c[0]);
  if (exponent) return call("_power_scalar", {c[0]}, {{"scalar", *exponent}});
  const bool is_mixed = is_floating(c[0].dtype()) != is_floating(c[1].dtype());
  return call("broadcast_power", is_mixed ? cast_all(c.in, DType::float64) : promoted(c.in));
}

Value modulo(const OnnxCall& c) {
  if (!c.flag("fmod")) return call("_npi_mod", {c[0], c[1]});
  const Values wide = cast_all({c[0], c[1]}, compute_dtype(c[0].dtype()));
  return call("_npi_copysign", {call("_npi_mod", {call("abs", {wide[0]}), call("abs", {wide[1]})}), wide[0]});
}

Value combine_all(const char* function, const OnnxCall& c) {
  Value total = c[0];
  for (const Value& next : std::span(c.in).subspan(1)) total = call(function, {total, next});
  return total;
}

Value clip_between(const OnnxCall& c) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const std::optional<double> low = c.has(1) ? c.known_number(1) : -infinity;
  const std::optional<double> high = c.has(2) ? c.known_number(2) : infinity;
  if (low && high && *low <= *high && is_floating(c[0].dtype())) return clip(c[0], *low, *high);
  // Before opset 11, the bounds were float32 for all data.
  const Value raised = c.has(1) ? call("broadcast_maximum", {c[0], cast(c[1], c[0].dtype())}) : c[0];
  return c.has(2) ? call("broadcast_minimum", {raised, cast(c[2], c[0].dtype())}) : raised;
}

Value elu(const Value& x, double alpha) {
  return call("LeakyReLU", {x}, {{"act_type", "elu"}, {"slope", alpha}});
}
Value swish(const OnnxCall& c) { return c[0] * sigmoid(c[0] * c.real("alpha", 1)); }

Value gelu(const OnnxCall& c) {
  const Value x = c[0];
  if (c.choice("approximate", {"none", "tanh"}) == "none") return call("_internal_gelu", {x});
  const Value cubic = x + (0.044715 * call("_power_scalar", {x}, {{"scalar", 3}}));
  return x * 0.5 * (1 + call("tanh", {std::sqrt(2 / std::numbers::pi) * cubic}));
}

Value is_infinite(const OnnxCall& c) {
  const bool below = c.flag("detect_negative", true);
  const bool above = c.flag("detect_positive", true);
  if (!below && !above) return zeros_like(c[0]);
  return call(below && above ? "_npi_isinf" : below ? "_npi_isneginf" : "_npi_isposinf", {c[0]});
}

Value dropout_mask(const OnnxCall& c) {
  const bool drops = c.read_real(2, c.graph.is_training) != 0;
  if (!drops) return {};
  return call("Dropout", {call("ones_like", {c[0]})}, {{"p", c.read_real(1, 0.5)}, {"mode", "always"}});
}

// Shapes are inferred with floats in the place of unknown dtypes.
Values as_integers(const OnnxCall& c) {
  return is_floating(c[0].dtype()) ? cast_all(c.in, DType::int64) : c.in;
}

auto calling(const char* function) {
  return [function](const OnnxCall& c) { return call(function, c.in); };
}

using Names = std::initializer_list<std::pair<const char*, const char*>>;

const Family functions([] {
  for (const auto& [name, ours] : onnx_functions) onnx(name, {.broadcasts = true}, calling(ours));
  onnx("Expm1", calling("expm1"));
  onnx("Log1p", calling("log1p"));

  const OnnxSignature pair = {.inputs = 2, .broadcasts = true};
  onnx("Add", pair, arithmetic<std::plus<>>);
  onnx("Sub", pair, arithmetic<std::minus<>>);
  onnx("Mul", pair, arithmetic<std::multiplies<>>);
  onnx("Div", pair, arithmetic<std::divides<>>);
  onnx("Pow", pair, raise_to_power);
  onnx("Mod", {.inputs = 2, .attributes = {"fmod"}}, modulo);
  onnx("Clip", {.inputs = 3, .broadcasts = true}, clip_between);

  const OnnxSignature many = {.inputs = OnnxSignature::any_number};
  onnx("Sum", many, [](const OnnxCall& c) { return combine_all("broadcast_add", c); });
  onnx("Max", many, [](const OnnxCall& c) { return combine_all("broadcast_maximum", c); });
  onnx("Min", many, [](const OnnxCall& c) { return combine_all("broadcast_minimum", c); });
  onnx("Mean", many,
       [](const OnnxCall& c) { return combine_all("broadcast_add", c) / static_cast<double>(c.in.size()); });
});

const Family conversions([] {
  const auto itself = [](const OnnxCall& c) { return c[0]; };
  onnx("Identity", itself);
  onnx("Cast",
       {.attributes = {"to", "saturate", "round_mode"},
        .gives = [](const OnnxDTypes& t) { return t.dtype("to", t[0]); },
        .converts = true},
       itself);
  onnx("CastLike",
       {.inputs = 2, .attributes = {"saturate", "round_mode"}, .gives = like_input<1>, .converts = true},
       itself);
  onnx("Where", {.inputs = 3, .gives = like_input<1>},
       [](const OnnxCall& c) { return select(c[0], c[1], c[2]); });
});

const Family logic([] {
  for (const auto& [name, ours] : Names{{"Equal", "_npi_equal"},
                                        {"Greater", "_npi_greater"},
                                        {"GreaterOrEqual", "_npi_greater_equal"},
                                        {"Less", "_npi_less"},
                                        {"LessOrEqual", "_npi_less_equal"},
                                        {"And", "broadcast_logical_and"},
                                        {"Or", "broadcast_logical_or"},
                                        {"Xor", "broadcast_logical_xor"},
                                        {"Not", "_npi_logical_not"},
                                        {"IsNaN", "_npi_isnan"}})
    onnx(name, {.inputs = 2, .gives = booleans}, calling(ours));
  onnx("IsInf", {.attributes = {"detect_negative", "detect_positive"}, .gives = booleans}, is_infinite);
  for (const auto& [name, ours] : Names{{"BitwiseAnd", "_npi_bitwise_and"},
                                        {"BitwiseOr", "_npi_bitwise_or"},
                                        {"BitwiseXor", "_npi_bitwise_xor"},
                                        {"BitwiseNot", "_npi_bitwise_not"}})
    onnx(name, {.inputs = 2},
         [function = ours](const OnnxCall& c) { return call(function, as_integers(c)); });
});

const Family activations([] {
  onnx("LeakyRelu", {.attributes = {"alpha"}}, [](const OnnxCall& c) {
    return call("_internal_leaky_relu", c.in, {{"slope", c.real("alpha", 0.01)}});
  });
  onnx("PRelu", {.inputs = 2}, calling("_internal_prelu"));
  onnx("Elu", {.attributes = {"alpha"}}, [](const OnnxCall& c) { return elu(c[0], c.real("alpha", 1)); });
  onnx("Celu", {.attributes = {"alpha"}}, [](const OnnxCall& c) {
    const double alpha = c.real("alpha", 1);
    return elu(c[0] / alpha, 1) * alpha;
  });
  onnx("Selu", {.attributes = {"alpha", "gamma"}}, [](const OnnxCall& c) {
    return elu(c[0], c.real("alpha", 1.67326319)) * c.real("gamma", 1.05070102);
  });
  onnx("HardSigmoid", {.attributes = {"alpha", "beta"}}, [](const OnnxCall& c) {
    return call("hard_sigmoid", c.in, {{"alpha", c.real("alpha", 0.2)}, {"beta", c.real("beta", 0.5)}});
  });
  onnx("HardSwish",
       [](const OnnxCall& c) { return c[0] * call("hard_sigmoid", c.in, {{"alpha", 1.0 / 6}}); });
  onnx("ThresholdedRelu", {.attributes = {"alpha"}},
       [](const OnnxCall& c) { return masked(c[0], c[0] > c.real("alpha", 1)); });
  onnx("Shrink", {.attributes = {"bias", "lambd"}}, [](const OnnxCall& c) {
    const Value x = as_floating(c[0]);
    return masked(x - (call("sign", {x}) * c.real("bias", 0)), call("abs", {x}) > c.real("lambd", 0.5));
  });
  onnx("Mish", [](const OnnxCall& c) { return c[0] * call("tanh", {call("_internal_softrelu", c.in)}); });
  onnx("Swish", {.attributes = {"alpha"}}, swish);
  onnx("SwiGLU", {.inputs = 2, .attributes = {"alpha"}}, [](const OnnxCall& c) { return swish(c) * c[1]; });
  onnx("Gelu", {.attributes = {"approximate"}}, gelu);
  onnx("GeGLU", {.inputs = 2, .attributes = {"approximate"}},
       [](const OnnxCall& c) { return gelu(c) * c[1]; });
  // Without the input `training_mode`, it follows the pass, so that a model is fine-tuned with its dropout.
  onnx("Dropout",
       {.reads = {1, 2},
        .attributes = {"seed"},
        .gives = [](const OnnxDTypes& t) { return t.output == 0 ? t[0] : DType::boolean; },
        .is_random = true},
       [](const OnnxCall& c) {
         const Value mask = dropout_mask(c);
         return mask ? Values{c[0] * mask, mask} : Values{c[0], call("ones_like", {c[0]})};
       });
});

}  // namespace
}  // namespace mx

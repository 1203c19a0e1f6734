#include <cmath>
#include <numbers>

#include "mx/operator/onnx.h"
#include "rules.h"

namespace mx::onnx_file {
namespace {

using Function = std::function<Written(const Written&, const Written&)>;

Function standard(const char* op) {
  return [op](const Written& a, const Written& b) { return node(op, {a, b}); };
}

/// Its forms for two arrays, for an array and a scalar, and for those swapped.
void add_binary(Rules& rules, const Function& function, std::initializer_list<const char*> on_arrays,
                const char* on_scalar, const char* on_reversed = nullptr) {
  // Comparisons give bools, on which ONNX has no arithmetic.
  const auto operand = [](const Written& x, bool is_mixed) {
    return cast(x, is_mixed ? DType::float64 : x.dtype == DType::boolean ? DType::int32 : x.dtype);
  };
  rules.add(on_arrays, [=](const Layer& l) {
    return function(operand(l[0], l[0].dtype != l[1].dtype), operand(l[1], l[0].dtype != l[1].dtype));
  });
  rules.add({on_scalar}, [=](const Layer& l) {
    const double scalar = l.real("scalar");
    const Written x = operand(l[0], !is_floating(l[0].dtype) && scalar != std::trunc(scalar));
    return function(x, number(x, scalar));
  });
  if (on_reversed != nullptr)
    rules.add({on_reversed}, [=](const Layer& l) { return function(number(l[0], l.real("scalar")), l[0]); });
}

Written where(const Layer& l) {
  Written condition = cast(l[0], DType::boolean);
  // MXNet's `where` takes one flag for each row.
  if (l.op.name() == "where" && l[0].rank() < l[1].rank())
    condition = reshape(condition, join({-1}, Dims(l[1].rank() - 1, 1)));
  return node("Where", {condition, l[1], l[2]});
}

Written gelu(const Layer& l) {
  const Written& x = l[0];
  return x * (node("Erf", {x / number(x, std::numbers::sqrt2)}) + number(x, 1)) * number(x, 0.5);
}

Written leaky_activation(const Layer& l) {
  const std::string& kind = l.word("act_type");
  if (kind == "selu") return node("Selu", {l[0]});
  if (kind == "gelu") return gelu(l);
  if (kind == "elu") return node("Elu", {l[0]}, {{"alpha", float_text(l.real("slope"))}});
  if (kind == "prelu")
    return node("PRelu", {l[0], l[1].rank() == 1 && l[0].rank() > 2
                                    ? reshape(l[1], join({-1}, Dims(l[0].rank() - 2, 1)))
                                    : l[1]});
  require(kind == "leaky", "ONNX has no ", kind);
  return node("LeakyRelu", {l[0]}, {{"alpha", float_text(l.real("slope"))}});
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  for (const auto& [theirs, ours] : onnx_functions)
    rules.add({ours}, [op = theirs](const Layer& l) { return node(op, l.in); });
  rules.add({"_copy", "_copyto", "BlockGrad", "Cast", "amp_cast", "MakeLoss", "make_loss",
             "LinearRegressionOutput", "MAERegressionOutput", "_contrib_gradientmultiplier"},
            [](const Layer& l) { return l[0]; });
  rules.add({"Dropout"}, [](const Layer& l) {
    require(l.word("mode") != "always", "it is random in inference too");
    return l[0];
  });
  rules.add({"LogisticRegressionOutput"}, [](const Layer& l) { return node("Sigmoid", {l[0]}); });
  rules.add({"square"}, [](const Layer& l) { return l[0] * l[0]; });
  rules.add({"rsqrt"}, [](const Layer& l) { return node("Reciprocal", {node("Sqrt", l.in)}); });
  rules.add({"sign"}, [](const Layer& l) { return node("Sign", l.in); });
  rules.add({"logical_not", "_npi_logical_not"},
            [](const Layer& l) { return node("Not", {cast(l[0], DType::boolean)}); });
  rules.add({"add_n"}, [](const Layer& l) { return node("Sum", l.in); });
  rules.add({"clip"}, [](const Layer& l) {
    return node("Clip", {l[0], number(l[0], l.real("a_min")), number(l[0], l.real("a_max"))});
  });
  rules.add({"hard_sigmoid"}, [](const Layer& l) {
    return node("HardSigmoid", l.in,
                {{"alpha", float_text(l.real("alpha"))}, {"beta", float_text(l.real("beta"))}});
  });
  rules.add({"LeakyReLU"}, leaky_activation);
  rules.add({"where", "_internal_select"}, where);
  rules.add({"_internal_scale_shift"}, [](const Layer& l) { return (l[0] * l[1]) + l[2]; });

  add_binary(rules, standard("Add"), {"elemwise_add", "broadcast_add"}, "_plus_scalar");
  add_binary(rules, standard("Sub"), {"elemwise_sub", "broadcast_sub"}, "_minus_scalar", "_rminus_scalar");
  add_binary(rules, standard("Mul"), {"elemwise_mul", "broadcast_mul"}, "_mul_scalar");
  add_binary(rules, standard("Div"), {"elemwise_div", "broadcast_div"}, "_div_scalar", "_rdiv_scalar");
  add_binary(rules, standard("Pow"), {"_power", "broadcast_power"}, "_power_scalar", "_rpower_scalar");
  add_binary(rules, standard("Max"), {"_maximum", "broadcast_maximum"}, "_maximum_scalar");
  add_binary(rules, standard("Min"), {"_minimum", "broadcast_minimum"}, "_minimum_scalar");
  add_binary(rules, standard("Equal"), {"_equal", "broadcast_equal", "_npi_equal"}, "_equal_scalar");
  add_binary(rules, standard("Greater"), {"_greater", "broadcast_greater", "_npi_greater"},
             "_greater_scalar");
  add_binary(rules, standard("Less"), {"_lesser", "broadcast_lesser", "_npi_less"}, "_lesser_scalar");
  add_binary(rules, standard("GreaterOrEqual"),
             {"_greater_equal", "broadcast_greater_equal", "_npi_greater_equal"}, "_greater_equal_scalar");
  add_binary(rules, standard("LessOrEqual"), {"_lesser_equal", "broadcast_lesser_equal", "_npi_less_equal"},
             "_lesser_equal_scalar");
  add_binary(
      rules, [](const Written& a, const Written& b) { return node("Not", {node("Equal", {a, b})}); },
      {"_not_equal", "broadcast_not_equal", "_npi_not_equal"}, "_not_equal_scalar");
  add_binary(
      rules, [](const Written& a, const Written& b) { return node("Sqrt", {(a * a) + (b * b)}); },
      {"_hypot", "broadcast_hypot"}, "_hypot_scalar");
}

}  // namespace mx::onnx_file

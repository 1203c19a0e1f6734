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

/// `x` in a dtype that holds `scalar` too.
Written with_room_for(const Written& x, const Scalar& scalar) {
  if (!is_floating(x.dtype)) {
    const Written wide = widened(x);
    return scalar.integer() && scalar.fits(wide.dtype) ? wide : cast(x, DType::float64);
  }
  const double size = std::abs(scalar.real());
  const bool suits_float16 = !std::isnormal(size) || (size >= 0x1p-14 && size <= 65504);
  return x.dtype == DType::float16 && !suits_float16 ? cast(x, DType::float32) : x;
}

/// Its forms for two arrays, for an array and a scalar, and for those swapped.
void add_binary(Rules& rules, const Function& function, std::initializer_list<const char*> on_arrays,
                const char* on_scalar, const char* on_reversed = nullptr) {
  rules.add_for_numbers(on_arrays, [=](const Layer& l) {
    const DType dtype = l[0].dtype == l[1].dtype ? l[0].dtype : DType::float64;
    return function(cast(l[0], dtype), cast(l[1], dtype));
  });
  const auto operands = [](const Layer& l) {
    const Written x = with_room_for(cast(l[0], l.out[0].dtype), l.scalar("scalar"));
    return std::pair(x, number(x, l.scalar("scalar")));
  };
  rules.add({on_scalar}, [=](const Layer& l) { return std::apply(function, operands(l)); });
  if (on_reversed == nullptr) return;
  rules.add({on_reversed}, [=](const Layer& l) {
    const auto [x, scalar] = operands(l);
    return function(scalar, x);
  });
}

void add_function(Rules& rules, const char* name, std::string_view op) {
  const auto rule = [op](const Layer& l) { return node(op, {l[0]}); };
  if (op == "Ceil" || op == "Floor" || op == "Round")
    return rules.add({name}, [rule](const Layer& l) { return is_floating(l[0].dtype) ? rule(l) : l[0]; });
  const bool takes_integers = op == "Abs" || op == "Neg" || op == "Relu" || op == "Sign";
  takes_integers ? rules.add_for_numbers({name}, rule) : rules.add_for_floats({name}, rule);
}

Written clip(const Layer& l) {
  require(l.real("a_min") <= l.real("a_max"), "a_min must not exceed a_max");
  const Written x = with_room_for(with_room_for(l[0], l.scalar("a_min")), l.scalar("a_max"));
  return node("Clip", {x, number(x, l.scalar("a_min")), number(x, l.scalar("a_max"))});
}

// In float64, the squares of other floats neither overflow nor vanish.
Written hypotenuse(const Written& a, const Written& b) {
  const Written x = cast(a, DType::float64);
  const Written y = cast(b, DType::float64);
  return node("Sqrt", {(x * x) + (y * y)});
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
  if (kind == "prelu") {
    // A vector of slopes is for the channels, and more axes start with the batch.
    const int missing = std::max(l[0].rank() - std::max(l[1].rank(), 2), 0);
    return node("PRelu", {l[0], unsqueeze(l[1], other_axes(l[1].rank() + missing, other_axes(l[1].rank())))});
  }
  require(kind == "leaky", "ONNX has no ", kind);
  return node("LeakyRelu", {l[0]}, {{"alpha", float_text(l.real("slope"))}});
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  for (const auto& [theirs, ours] : onnx_functions) add_function(rules, ours, theirs);
  add_function(rules, "sign", "Sign");
  add_function(rules, "LogisticRegressionOutput", "Sigmoid");
  rules.add({"_copy", "_copyto", "BlockGrad", "Cast", "amp_cast", "MakeLoss", "make_loss",
             "LinearRegressionOutput", "MAERegressionOutput", "_contrib_gradientmultiplier"},
            [](const Layer& l) { return l[0]; });
  rules.add({"Dropout"}, [](const Layer& l) {
    require(l.word("mode") != "always", "it is random in inference too");
    return l[0];
  });
  rules.add_for_numbers({"square"}, [](const Layer& l) { return l[0] * l[0]; });
  rules.add_for_floats({"rsqrt"}, [](const Layer& l) { return node("Reciprocal", {node("Sqrt", l.in)}); });
  rules.add({"logical_not", "_npi_logical_not"},
            [](const Layer& l) { return node("Not", {cast(l[0], DType::boolean)}); });
  rules.add({"add_n"}, [](const Layer& l) { return add_up(l.in); });
  rules.add({"clip"}, clip);
  rules.add_for_floats({"hard_sigmoid"}, [](const Layer& l) {
    return node("HardSigmoid", l.in,
                {{"alpha", float_text(l.real("alpha"))}, {"beta", float_text(l.real("beta"))}});
  });
  rules.add_for_floats({"LeakyReLU"}, leaky_activation);
  rules.add({"where", "_internal_select"}, where);
  rules.add_for_numbers({"_internal_scale_shift"}, [](const Layer& l) { return (l[0] * l[1]) + l[2]; });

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
  add_binary(rules, hypotenuse, {"_hypot", "broadcast_hypot"}, "_hypot_scalar");
}

}  // namespace mx::onnx_file

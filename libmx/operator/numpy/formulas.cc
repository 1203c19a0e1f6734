#include <cmath>

#include "floating.h"
#include "mx/common/error_kind.h"
#include "mx/kernels/tiling.h"
#include "vocabulary.h"

/// \file
/// NumPy's elementwise functions that have attributes or take several steps.

namespace mx {
namespace {

struct Around {
  int decimals = 0;

  void fields(Fields& f) { f("decimals", decimals, "Digits to keep after the point; it may be negative."); }
  void infer(Inference& io) const { io.same_shape(); }

  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    if (decimals == 0 || (decimals > 0 && !is_floating(x.dtype()))) return call("_npi_rint", {x});
    const double unit = std::pow(10.0, std::min(std::abs(static_cast<double>(decimals)), 308.0));
    const Value wide = as_floating(x);
    if (decimals < 0) return call("_npi_rint", {wide / unit}) * unit;
    // A number that overflows on the way has no digits to lose.
    const Value rounded = call("_npi_rint", {wide * unit}) / unit;
    return select(call("_npi_isfinite", {rounded}), rounded, stop_gradient(wide));
  }
};

struct ClipToNumbers {
  Scalar low;
  Scalar high;

  void fields(Fields& f) {
    f("a_min", low, "The lowest value of the result.").described_as("float").required();
    f("a_max", high, "The highest value of the result. It wins over `a_min`.")
        .described_as("float")
        .required();
  }
  void infer(Inference& io) const { io.same_shape(); }

  DType result_dtype(DTypes inputs) const {
    // An infinite bound is none.
    const auto with = [&](const Scalar& bound) {
      return std::isinf(bound.real()) ? inputs[0] : dtype_of_number(bound, inputs[0]);
    };
    return promote(with(low), with(high));
  }
  Value expand(const Call& c) const {
    const Value x = cast(c.in[0], result_dtype(dtypes_of(c.in)));
    // The classic operator ignores such a bound.
    if (std::isnan(low.real()) || std::isnan(high.real())) return x * NAN;
    return call("clip", {x}, {{"a_min", low.real() > high.real() ? high : low}, {"a_max", high}});
  }
};

struct NanToNumber {
  double nan = 0;
  std::optional<double> posinf;
  std::optional<double> neginf;

  void fields(Fields& f) {
    f.ignored("copy", "boolean, optional, default=1");
    f("nan", nan, "What NaN becomes.");
    f("posinf", posinf, "What infinity becomes; by default, the largest number of the dtype.");
    f("neginf", neginf, "What minus infinity becomes; by default, the lowest number of the dtype.");
  }
  void infer(Inference& io) const { io.same_shape(); }

  static double largest(DType dtype) {
    if (dtype == DType::float16) return 65504;
    if (dtype == DType::bfloat16) return 0x1.FEp127;
    return dtype == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  }

  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    if (!is_floating(x.dtype())) return x;
    const auto replace = [&](const char* test, double number, const Value& otherwise) {
      return select(call(test, {x}), scalar_like(x, number), otherwise);
    };
    const Value below_infinity = replace("_npi_isposinf", posinf.value_or(largest(x.dtype())), x);
    return replace("_npi_isnan", nan,
                   replace("_npi_isneginf", neginf.value_or(-largest(x.dtype())), below_infinity));
  }
};

Value choose(const Value& condition, const Value& a, const Value& b) {
  const Values both = promoted({a, b});
  return select(condition, both[0], both[1]);
}

struct WhereWithNumber {
  bool number_is_first = false;
  Scalar scalar;

  void fields(Fields& f) { f("scalar", scalar, "The number in the place of the other array."); }
  DType result_dtype(DTypes inputs) const { return dtype_of_number(scalar, inputs[1]); }
  Value expand(const Call& c) const {
    const Value number = constant(c.graph, scalar, result_dtype(dtypes_of(c.in)));
    return number_is_first ? choose(c.in[0], number, c.in[1]) : choose(c.in[0], c.in[1], number);
  }
};

struct WhereWithNumbers {
  double x = 0;
  double y = 0;

  void fields(Fields& f) {
    f("x", x, "The value where the condition holds.");
    f("y", y, "The value elsewhere.");
  }
  DType result_dtype(DTypes /*inputs*/) const { return DType::float32; }
  Value expand(const Call& c) const {
    return select(c.in[0], constant(c.graph, x, DType::float32), constant(c.graph, y, DType::float32));
  }
};

Value polynomial_at(const Call& c) {
  require(c.in[0].rank() == 1, value_error, "p has shape ", c.in[0].shape(), ", but must have one axis");
  const DType dtype = compute_dtype(common_dtype(dtypes_of(c.in)));
  const Value factors = cast(c.in[0], dtype);
  const Value x = cast(c.in[1], dtype);
  Value sum = zeros_like(x);
  for (int64_t index = 0; index < factors.shape()[0]; ++index)
    sum = (index == 0 ? sum : sum * x) + entry_at(factors, 0, index);
  return sum;
}

/// A kernel whose result is one truth value.
struct Verdict {
  void infer(Inference& io) const { io.set_output(0, {}); }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::boolean); }
};

struct ConstraintCheck : Verdict {
  std::string message = "Constraint violated.";

  void fields(Fields& f) { f("msg", message, "The message of the error."); }
  void run(const KernelCall& call) const {
    for_each_as<double>(call.in[0],
                        [&](int64_t /*index*/, double flag) { require(flag != 0, value_error, message); });
    *call.output<bool>(0) = true;
  }
};

struct SharesMemory : Verdict {
  void run(const KernelCall& call) const {
    const auto start = [&](int input) { return reinterpret_cast<uintptr_t>(call.in[input].data); };
    const auto end = [&](int input) { return start(input) + call.in[input].bytes(); };
    *call.output<bool>(0) = std::max(start(0), start(1)) < std::min(end(0), end(1));
  }
};

const Family family([] {
  dialect<Around>("_npi_around", "Rounds to some decimal digits. Halves go to the even digit.").inputs({"x"});
  dialect<ClipToNumbers>("_npi_clip", "Limits each element to a range.");
  dialect<NanToNumber>("_npi_nan_to_num", "Replaces NaN and the infinities with numbers.");
  formula("_npi_polyval", "The polynomial with the factors `p`, highest power first, at each element of `x`.",
          polynomial_at)
      .inputs({"p", "x"});

  formula(
      "_npi_where", "Takes from `x` where `condition` is not zero, and from `y` elsewhere. All broadcast.",
      [](const Call& c) { return choose(c.in[0], c.in[1], c.in[2]); },
      [](DTypes inputs) { return common_dtype(inputs.subspan(1)); })
      .inputs({"condition", "x", "y"});
  dialect("_npi_where_lscalar", "The scalar where `condition` is not zero, and the array elsewhere.",
          WhereWithNumber{.number_is_first = true})
      .inputs({"condition", "x"});
  dialect<WhereWithNumber>("_npi_where_rscalar",
                           "The array where `condition` is not zero, and the scalar elsewhere.")
      .inputs({"condition", "y"});
  dialect<WhereWithNumbers>("_npi_where_scalar2", "`x` where `condition` is not zero, and `y` elsewhere.")
      .inputs({"condition"});

  declare<ConstraintCheck>("_npx_constraint_check", "True if no element is zero, and otherwise an error.")
      .inputs({"input"})
      .zero_gradient();
  declare<SharesMemory>("_npi_share_memory", "Whether two arrays have an element in common.")
      .inputs({"a", "b"})
      .zero_gradient();
});

}  // namespace
}  // namespace mx

#include <cmath>

#include "floating.h"
#include "mx/common/error_kind.h"
#include "mx/operator/gather.h"
#include "vocabulary.h"

/// \file
/// NumPy's distributions. Each is a formula of its parameters and of standard noise, and so has gradients.

namespace mx {
namespace {

/// The result of a classic operator that draws, and that reads () and 0 in a shape by the shape mode.
Value drawn(Graph& graph, const char* name, const Shape& shape, DType dtype,
            const Attributes& parameters = {}) {
  if (shape.elements() == 0) return full(graph, shape, dtype, 0);
  const Shape asked = shape.empty() ? Shape{1} : shape;
  return reshape(create(graph, name, with(parameters, {{"shape", asked}, {"dtype", dtype}})), shape);
}

/// The parameters of one call, and standard noise in the shape of its result.
struct Sample {
  Value uniform() const { return drawn(first.graph(), "_random_uniform", shape, first.dtype()); }
  Value normal() const { return drawn(first.graph(), "_random_normal", shape, first.dtype()); }
  Value exponential() const { return drawn(first.graph(), "_random_exponential", shape, first.dtype()); }
  Value gamma() const {
    const Value alpha = broadcast_to(first, shape);
    return call("_sample_gamma", {alpha, full(first.graph(), shape, first.dtype(), 1)},
                {{"dtype", first.dtype()}});
  }

  Value first;
  Value second;
  Shape shape;
};

struct LawParameter {
  enum class Limit : uint8_t { none, not_negative, positive };

  /// As in NumPy, NaN is let through.
  template <class Number>
  auto is_refused(const Number& x) const {
    return limit == Limit::positive ? x <= 0 : x < 0;
  }
  std::string demand() const {
    return text(name, limit == Limit::positive ? " must be above 0" : " must not be below 0");
  }

  const char* name = nullptr;
  Limit limit = Limit::none;
  std::optional<double> number;  ///< Without one, it is the next input.
};

struct Drawing {
  std::optional<Dims> size;
  std::string context = "cpu";

  void size_field(Fields& f) {
    f("size", size, "Shape of the result; by default that of the parameters.").at_least(0);
  }
  void context_field(Fields& f) { f("ctx", context, "Device of the result, such as cpu(0)."); }

  /// Frontends pass the arrays in order, whichever parameters they stand for.
  static void add_inputs(Ports& p, size_t listed, int present) {
    for (int index = 0; index < static_cast<int>(listed); ++index)
      p.input(text("input", index + 1), "The next parameter that is not given as a number.")
          .only_if(index < present);
  }

  Shape shape_for(const Shape& parameters) const {
    const Shape shape = size.value_or(parameters);
    require(broadcast_shapes(shape, parameters) == shape, "parameters of shape ", parameters,
            " do not broadcast to size ", shape);
    return shape;
  }
};

struct Law : Drawing {
  std::vector<LawParameter> parameters;
  Value (*formula)(const Sample&) = nullptr;
  /// The classic operator that does it in one step, for finite numbers that pass `is_classic`.
  const char* classic = nullptr;
  bool (*is_classic)(double first, double second) = [](double, double) { return true; };
  const char* output = "output0";
  bool has_context = true;
  bool has_dtype = false;
  bool size_leads = false;  ///< The result has `size`, and then the axes of the parameters.
  DType dtype = DType::float32;

  void fields(Fields& f) {
    for (LawParameter& parameter : parameters) {
      Field& field = f(parameter.name, parameter.number, "A number, or None where an input gives it.");
      field.described_as("float or None");
      if (parameters.size() == 2) field.required();
    }
    size_field(f);
    if (has_context) context_field(f);
    if (has_dtype)
      f("dtype", dtype, "The dtype of the result.")
          .described_as("{'bfloat16', 'float16', 'float32', 'float64'}");
  }

  void validate() const {
    require(is_floating(dtype), "the result must have a floating-point dtype, not ", dtype);
    for (const LawParameter& parameter : parameters) {
      if (parameter.number && parameter.limit != LawParameter::Limit::none)
        require(!parameter.is_refused(*parameter.number), value_error, parameter.demand());
    }
  }

  void ports(Ports& p) const {
    add_inputs(p, parameters.size(),
               std::ranges::count_if(parameters, [](const LawParameter& each) { return !each.number; }));
    p.output(output);
  }
  DType result_dtype(DTypes /*inputs*/) const { return dtype; }

  Value in_one_step(const Call& c) const {
    if (classic == nullptr || !c.in.empty()) return {};
    const double first = parameters[0].number.value_or(0);
    const double second = parameters[1].number.value_or(0);
    if (!std::isfinite(first) || !std::isfinite(second) || !is_classic(first, second)) return {};
    return drawn(c.graph, classic, size.value_or(Dims()), dtype,
                 {{parameters[0].name, first}, {parameters[1].name, second}});
  }

  Value expand(const Call& c) const {
    if (const Value result = in_one_step(c)) return result;
    Values values;
    Shape shape;
    auto input = c.in.begin();
    for (const LawParameter& parameter : parameters) {
      Value x = parameter.number ? constant(c.graph, *parameter.number, compute_dtype(dtype))
                                 : as_floating(*input++);
      if (!parameter.number && parameter.limit != LawParameter::Limit::none)
        x = checked(x, 1 - parameter.is_refused(x), parameter.demand());
      values.push_back(cast(x, compute_dtype(dtype)));
      shape = broadcast_shapes(shape, x.shape());
    }
    return formula(
        {values.front(), values.back(), size_leads ? join(size.value_or(Dims()), shape) : shape_for(shape)});
  }
};

struct Bernoulli : Drawing {
  static constexpr const char* demand = "prob must be in the range [0, 1]";

  std::optional<double> prob;
  std::optional<double> logit;
  DType dtype = DType::float32;
  bool is_logit = false;

  void fields(Fields& f) {
    f("prob", prob, "The probability of a one.").described_as("float or None").required();
    f("logit", logit, "The logarithm of the odds of a one.").described_as("float or None").required();
    size_field(f);
    context_field(f);
    f("dtype", dtype, "The dtype of the result.");
    f("is_logit", is_logit, "Whether `logit` counts, or `prob`. The input stands for it if it is None.")
        .required();
  }
  void validate() const { require(is_logit || !prob || (*prob >= 0 && *prob <= 1), value_error, demand); }
  const std::optional<double>& number() const { return is_logit ? logit : prob; }
  void ports(Ports& p) const { add_inputs(p, 1, number() ? 0 : 1); }
  DType result_dtype(DTypes /*inputs*/) const { return dtype; }

  Value expand(const Call& c) const {
    const std::optional<double>& given = number();
    const Value x = given ? constant(c.graph, *given, DType::float64) : cast(c.in[0], DType::float64);
    const Value chance = is_logit ? sigmoid(x) : checked(x, (x >= 0) * (x <= 1), demand);
    return drawn(c.graph, "_random_uniform", shape_for(x.shape()), DType::float64) < chance;
  }
};

struct Choice : Drawing {
  std::optional<int64_t> population;
  bool replace = true;
  bool weighted = false;

  void fields(Fields& f) {
    f("a", population, "How many there are to choose from, or None for the rows of the first input.")
        .described_as("")
        .required()
        .at_least(0);
    f("size", size, "Shape of the result.").described_as("").required().at_least(0);
    context_field(f);
    f("replace", replace, "Whether one may be chosen again.");
    f("weighted", weighted, "Whether the last input gives the probability of each.");
  }
  void ports(Ports& p) const { add_inputs(p, 2, (population ? 0 : 1) + (weighted ? 1 : 0)); }
  DType result_dtype(DTypes inputs) const { return int64_dtype(inputs); }

  /// The one that waits least, at its own rate, is drawn first.
  static Value by_waiting_times(const Value& p, int64_t count) {
    const Value is_valid = (p >= 0) * (sum_over(p > 0, {0}) >= static_cast<double>(count));
    const Value rates =
        checked(p, is_valid, "p must have no entry below 0, and one above 0 for each to be chosen");
    return argsort(drawn(p.graph(), "_random_exponential", p.shape(), p.dtype()) / call("abs", {rates}));
  }

  Value expand(const Call& c) const {
    require(population || c.in[0].rank() > 0, "the array to choose from must have at least one axis");
    const int64_t total = population ? *population : c.in[0].shape()[0];
    const Shape shape = size.value_or(Dims());
    const int64_t count = shape.elements();
    require(!weighted || c.in.back().shape() == Shape{total}, "p must have shape ", Shape{total});
    require(count <= total || (replace && total > 0), "cannot choose ", count, " out of ", total);
    if (count == 0 || (replace && !weighted))
      return drawn(c.graph, "_random_randint", shape, DType::int64, {{"low", 0}, {"high", total}});
    if (replace) {
      const Attributes attributes = {{"shape", Dims{count}}, {"dtype", DType::int64}};
      return reshape(call("_sample_multinomial", {stop_gradient(c.in.back())}, attributes), shape);
    }
    const Value order = weighted
                            ? by_waiting_times(cast(stop_gradient(c.in.back()), DType::float64), count)
                            : call("_internal_permutation", {full(c.graph, {total, 0}, DType::uint8, 0)});
    return reshape(slice_axis(order, 0, 0, count), shape);
  }
};

void declare_law(const char* name, const char* what, const Law& law) {
  const char* sizes = law.size_leads ? " The axes of the parameters come after those of `size`." : "";
  dialect(name, text("Draws from ", what, ".", sizes).c_str(), law).random();
}

void declare_with_both_sizes(const char* name, const char* what, Law law) {
  declare_law(name, what, law);
  law.size_leads = true;
  declare_law(text(name, "_n").c_str(), what, law);
}

const Family family([] {
  using enum LawParameter::Limit;
  const LawParameter loc = {"loc"};
  const LawParameter scale = {"scale", not_negative};
  const LawParameter unit_scale = {"scale", not_negative, 1};
  const LawParameter a = {"a", positive};

  declare_with_both_sizes(
      "_npi_uniform", "the uniform distribution on [low, high)",
      {.parameters = {{"low"}, {"high"}},
       .formula = [](const Sample& s) { return s.first + ((s.second - s.first) * s.uniform()); },
       .classic = "_random_uniform",
       .is_classic = [](double low, double high) { return low <= high; },
       .output = "output",
       .has_dtype = true});
  declare_with_both_sizes("_npi_normal", "a normal distribution",
                          {.parameters = {loc, scale},
                           .formula = [](const Sample& s) { return s.first + (s.second * s.normal()); },
                           .classic = "_random_normal",
                           .has_dtype = true});
  declare_law("_npi_gamma", "a gamma distribution. Only `scale` gets a gradient",
              {.parameters = {{"shape", positive}, {"scale", positive}},
               .formula = [](const Sample& s) { return s.second * s.gamma(); },
               .output = "output",
               .has_dtype = true});
  declare_law(
      "_npi_exponential", "an exponential distribution",
      {.parameters = {unit_scale}, .formula = [](const Sample& s) { return s.first * s.exponential(); }});
  declare_law("_npi_rayleigh", "a Rayleigh distribution",
              {.parameters = {unit_scale},
               .formula = [](const Sample& s) { return s.first * sqrt(2 * s.exponential()); }});
  declare_law("_npi_gumbel", "a Gumbel distribution",
              {.parameters = {loc, scale},
               .formula = [](const Sample& s) { return s.first - (s.second * log(s.exponential())); }});
  declare_law("_npi_logistic", "a logistic distribution",
              {.parameters = {loc, scale}, .formula = [](const Sample& s) {
                 return s.first + (s.second * log(call("expm1", {s.exponential()})));
               }});
  declare_law("_npi_weibull", "a Weibull distribution", {.parameters = {a}, .formula = [](const Sample& s) {
                                                           return exp(log(s.exponential()) / s.first);
                                                         }});
  declare_law("_npi_pareto", "a Pareto distribution that starts at 0",
              {.parameters = {a},
               .formula = [](const Sample& s) { return call("expm1", {s.exponential() / s.first}); }});
  declare_law("_npi_powerd", "the distribution on [0, 1] whose density is `a * x^(a - 1)`",
              {.parameters = {a},
               .formula = [](const Sample& s) { return exp(s.exponential() / -s.first); },
               .output = "output",
               .has_context = false});

  dialect<Bernoulli>("_npi_bernoulli", "Draws ones and zeros.").random();
  dialect<Choice>("_npi_choice", "Draws indices. Their probabilities need not add up to one.").random();
});

}  // namespace
}  // namespace mx

#include "pattern.h"

#include <map>

#include "mx/common/parse.h"
#include "mx/graph/rewrite.h"
#include "mx/operator/expression.h"

namespace mx {
namespace {

const std::string& general_name(const Operator& op) {
  return op.definition().general_form.empty() ? op.name() : op.definition().general_form;
}

/// What stands for the values of a pattern, and for its open number.
struct Binding {
  SmallVector<ValueId, 16> values;
  double number = 0;
};

class Matcher {
 public:
  Matcher(const Graph& graph, const Dataflow& flow, const Graph& pattern, const Step& last)
      : graph_(graph), flow_(flow), pattern_(pattern), last_(last) {}

  std::optional<Binding> match() const {
    Binding binding{decltype(Binding::values)(pattern_.types.size(), -1)};
    return is_floating(result().dtype) && match_step(binding, pattern_.steps.back(), last_)
               ? std::optional(binding)
               : std::nullopt;
  }

 private:
  const TensorType& result() const { return graph_.types[last_.outputs[0]]; }

  bool match_attribute(Binding& binding, const Attribute& wanted, const Attribute& found) const {
    if (wanted.key == "axis") {
      const Dims axes = parse_dims(found.value);
      return axes.size() == 1 &&
             (axes[0] < 0 ? axes[0] : axes[0] - result().shape.rank()) == parse_dims(wanted.value)[0];
    }
    // Whether a scalar was written as an integer makes no difference to floats.
    if (wanted.key != "scalar") return wanted == found || wanted.key == "is_int";
    double expected = parse_real(wanted.value);
    const double number = parse_real(found.value);
    // A replacement keeps the open number in a float attribute.
    if (expected == Match::any_number) expected = binding.number = static_cast<float>(number);
    return expected == number ||
           (result().dtype != DType::float64 && static_cast<float>(expected) == static_cast<float>(number));
  }

  bool match_step(Binding& binding, const Step& wanted, const Step& step) const {
    const auto agree = [&](const Attribute& a, const Attribute& b) { return match_attribute(binding, a, b); };
    if (general_name(*wanted.op) != general_name(*step.op) || step.is_backward != last_.is_backward ||
        step.inputs.size() != wanted.inputs.size() ||
        !std::ranges::equal(wanted.op->printed_settings(), step.op->printed_settings(), agree))
      return false;
    const Binding before = binding;
    const auto matches = [&](ValueId part, ValueId id) { return match_value(binding, part, id); };
    if (std::ranges::equal(wanted.inputs, step.inputs, matches)) return true;
    binding = before;
    return step.op->traits().is_commutative && matches(wanted.inputs[0], step.inputs[1]) &&
           matches(wanted.inputs[1], step.inputs[0]);
  }

  bool match_value(Binding& binding, ValueId part, ValueId id) const {
    if (binding.values[part] >= 0) return binding.values[part] == id;
    binding.values[part] = id;
    const TensorType& type = graph_.types[id];
    if (type.dtype != result().dtype) return false;
    if (part == pattern_.inputs[0]) return type == result();
    if (part <= pattern_.inputs.back())
      return (type.shape.rank() == 1 || !graph_.is_resizable[id]) &&
             is_per_channel(type.shape, result().shape);
    const auto wanted =
        std::ranges::find(pattern_.steps, part, [](const Step& step) { return step.outputs[0]; });
    return flow_.maker(id) != nullptr && flow_.reads(id) == pattern_.count_readers()[part] &&
           match_step(binding, *wanted, *flow_.maker(id));
  }

  const Graph& graph_;
  const Dataflow& flow_;
  const Graph& pattern_;
  const Step& last_;
};

}  // namespace

Rule::Rule(Expression pattern, Expression replacement) : replacement_(replacement) {
  const Value x = pattern_.add_input({{2, 2}, DType::float32});
  const Value first = pattern_.add_input({{2}, DType::float32});
  pattern({x, {first, pattern_.add_input(first.type())}});
}

void apply_rules(Graph& graph, std::span<const Rule> rules) {
  const Dataflow flow(graph);
  std::map<const Step*, std::pair<const Rule*, Binding>> matches;  // by their last step
  for (const Step& step : graph.steps) {
    for (const Rule& rule : rules) {
      if (const std::optional<Binding> binding = Matcher(graph, flow, rule.pattern_, step).match())
        matches[&step] = {&rule, *binding};
    }
  }
  if (matches.empty()) return;

  Rewrite rewrite(graph);
  graph = rewrite.copy_all([&](const Step& step) {
    const auto found = matches.find(&step);
    if (found == matches.end()) return;
    const auto& [rule, binding] = found->second;
    Match match{rewrite[binding.values[0]], {}, binding.number};
    for (size_t index = 0; index < match.vectors.size(); ++index) {
      if (const ValueId id = binding.values[index + 1]; id >= 0)
        match.vectors[index] =
            rewrite[id].rank() == 1 ? rewrite[id] : reshape(rewrite[id], {graph.types[id].shape.back()});
    }
    rewrite.replace(step, {rule->replacement_(match)});
  });
}

}  // namespace mx

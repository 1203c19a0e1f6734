#include "pattern.h"

#include <map>

#include "mx/operator/rewrite.h"

namespace mx {
namespace {

const std::string& general_name(const Operator& op) {
  return op.definition().general_form.empty() ? op.name() : op.definition().general_form;
}

// Whether a scalar was written as an integer makes no difference to floats.
bool act_alike(const Operator& a, const Operator& b) {
  const auto agree = [](const Attribute& x, const Attribute& y) { return x == y || x.key == "is_int"; };
  return general_name(a) == general_name(b) &&
         std::ranges::equal(a.printed_settings(), b.printed_settings(), agree);
}

class Matcher {
 public:
  explicit Matcher(const Graph& graph)
      : graph_(graph),
        readers_(graph.count_readers()),
        is_mutated_(find_mutated(graph)),
        maker_(graph.types.size()) {
    for (const Step& step : graph.steps) maker_[step.outputs[0]] = &step;
  }

  /// The value that stands for the pattern's input, if `last` ends a match.
  std::optional<ValueId> match(const Graph& pattern, const Step& last) const {
    Attempt attempt{pattern, last};
    const TensorType& result = graph_.types[last.outputs[0]];
    return is_floating(result.dtype) && match_step(attempt, pattern.steps.back(), last) ? attempt.input
                                                                                        : std::nullopt;
  }

 private:
  struct Attempt {
    const Graph& pattern;
    const Step& last;
    std::optional<ValueId> input;
  };

  bool match_step(Attempt& attempt, const Step& wanted, const Step& step) const {
    if (step.is_backward != attempt.last.is_backward || step.inputs.size() != wanted.inputs.size() ||
        !act_alike(*wanted.op, *step.op))
      return false;
    const std::optional<ValueId> before = attempt.input;
    const auto matches = [&](ValueId part, ValueId id) { return match_value(attempt, part, id); };
    if (std::ranges::equal(wanted.inputs, step.inputs, matches)) return true;
    attempt.input = before;
    return step.op->traits().is_commutative && matches(wanted.inputs[0], step.inputs[1]) &&
           matches(wanted.inputs[1], step.inputs[0]);
  }

  bool match_value(Attempt& attempt, ValueId part, ValueId id) const {
    if (is_mutated_[id] || graph_.types[id] != graph_.types[attempt.last.outputs[0]]) return false;
    if (part == attempt.pattern.inputs[0]) return std::exchange(attempt.input, id).value_or(id) == id;
    const auto wanted =
        std::ranges::find(attempt.pattern.steps, part, [](const Step& step) { return step.outputs[0]; });
    return maker_[id] != nullptr && readers_[id] == 1 && match_step(attempt, *wanted, *maker_[id]);
  }

  const Graph& graph_;
  std::vector<int> readers_;
  std::vector<bool> is_mutated_;
  std::vector<const Step*> maker_;
};

}  // namespace

Rule::Rule(Expression pattern, Expression replacement) : replacement_(replacement) {
  pattern(pattern_.add_input({{2}, DType::float32}));
}

// The steps of a match are copied too. Once nothing reads them, they are dropped.
void apply_rules(Graph& graph, std::span<const Rule> rules) {
  const Matcher matcher(graph);
  std::map<const Step*, std::pair<const Rule*, ValueId>> matches;  // by their last step, with their input
  for (const Step& step : graph.steps) {
    for (const Rule& rule : rules) {
      if (const std::optional<ValueId> input = matcher.match(rule.pattern_, step))
        matches[&step] = {&rule, *input};
    }
  }
  if (matches.empty()) return;

  Rewrite rewrite(graph);
  for (const Step& step : graph.steps) {
    rewrite.copy(step);
    const auto found = matches.find(&step);
    if (found == matches.end()) continue;
    const auto [rule, input] = found->second;
    rewrite.replace(step, {rule->replacement_(rewrite[input])});
  }
  graph = rewrite.finish();
}

}  // namespace mx

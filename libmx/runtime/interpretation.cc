#include "interpretation.h"

#include "mx/compiler/lower.h"
#include "mx/operator/expression.h"

namespace mx {

Interpretation::Interpretation(const Symbol& symbol, const TypeInference& types,
                               const CompileOptions& options, std::span<const NDArray> variables,
                               Arrays& outputs)
    : live_(options.is_training) {
  Values inputs;
  for (size_t index = 0; index < variables.size(); ++index) {
    inputs.push_back(live_.add(variables[index]));
    if (options.requests[index] == GradRequest::null) continue;
    variables_.push_back(inputs.back());
    requests_.push_back(options.requests[index]);
  }
  if (!variables_.empty()) live_.keep_finished_values();
  const Values results =
      lower(live_.graph(), Symbol::group(std::array{symbol, Symbol(options.extra_outputs)}), types, inputs);
  heads_.assign(results.begin(), results.begin() + std::ssize(symbol.outputs));
  if (!variables_.empty()) live_.run_all();
  live_.compute(results, outputs);
}

Interpretation::Needs Interpretation::needs_of_backward() {
  Graph trial = live_.graph();
  trial.is_in_backward = true;
  const auto in_trial = [&](const Value& value) { return Value(trial, value.id()); };
  Values heads;
  Values head_gradients;
  Values variables;
  for (const Value& head : heads_) {
    heads.push_back(in_trial(head));
    head_gradients.push_back(trial.add_input(head.type()));
  }
  std::ranges::transform(variables_, std::back_inserter(variables), in_trial);
  for (const Value& gradient : differentiate(trial, heads, head_gradients, variables)) {
    if (gradient) trial.outputs.push_back(gradient.id());
  }
  trial.remove_dead_steps();
  std::erase_if(trial.steps, [](const Step& step) { return !step.is_backward; });
  const std::vector<int> readers = trial.count_readers();
  Needs needs;
  for (const Value& head_gradient : head_gradients)
    needs.head_gradients.push_back(readers[head_gradient.id()] > 0);
  for (ValueId id = 0; id < std::ssize(live_.arrays()); ++id) {
    if (readers[id] > 0) needs.arrays.add(live_.arrays()[id]);
  }
  return needs;
}

void Interpretation::backward(std::span<const NDArray> head_gradients, std::span<const NDArray> gradients) {
  Values flowing;
  for (const NDArray& gradient : head_gradients)
    flowing.push_back(gradient.is_none() ? Value() : live_.add(gradient));
  Values results = differentiate(live_.graph(), heads_, flowing, variables_);
  for (size_t index = 0; index < results.size(); ++index) {
    if (!results[index]) results[index] = zeros_like(variables_[index]);
    if (requests_[index] == GradRequest::add)
      results[index] = call("elemwise_add", {live_.add(gradients[index]), results[index]});
  }
  Arrays targets(gradients.begin(), gradients.end());
  live_.compute(results, targets);
}

}  // namespace mx

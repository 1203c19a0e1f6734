#include "gradient_trace.h"

#include "mx/common/error.h"
#include "mx/common/lru_cache.h"
#include "mx/ndarray/invoke.h"

namespace mx::autograd {
namespace {

std::string cache_key(const GradientKey& key) {
  std::string bytes = operator_key(*key.op, key.is_training);
  for (size_t index = 0; index < key.in_types.size(); ++index)
    append_type_key(bytes, key.in_types[index], key.is_wanted[index]);
  for (size_t index = 0; index < key.out_types.size(); ++index)
    append_type_key(bytes, key.out_types[index], key.has_out_grad[index]);
  return bytes;
}

std::shared_ptr<const GradientTrace> make_trace(const GradientKey& key) {
  auto trace = std::make_shared<GradientTrace>();
  Graph& graph = trace->graph;
  graph.is_training = key.is_training;
  Values inputs;
  Values variables;
  std::vector<size_t> variable_inputs;
  for (size_t index = 0; index < key.in_types.size(); ++index) {
    inputs.push_back(graph.add_input(key.in_types[index]));
    if (!key.is_wanted[index]) continue;
    variables.push_back(inputs.back());
    variable_inputs.push_back(index);
  }
  const Values outputs = graph.apply(key.op, inputs, key.out_types);
  for (const Value& output : outputs) graph.inputs.push_back(output.id());
  Values out_grads;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Value out_grad = graph.add_input(outputs[index].type());
    out_grads.push_back(key.has_out_grad[index] ? out_grad : Value());
  }
  try {
    const Values gradients = differentiate(graph, outputs, out_grads, variables);
    for (size_t index = 0; index < gradients.size(); ++index) {
      if (!gradients[index]) continue;
      graph.outputs.push_back(gradients[index].id());
      trace->inputs.push_back(variable_inputs[index]);
    }
  } catch (const Error& error) {
    trace->error = error.what();
  }
  graph.steps.erase(graph.steps.begin());  // the kernel itself: its outputs are given
  graph.remove_dead_steps();
  const std::vector<int> readers = graph.count_readers();
  for (const ValueId input : graph.inputs) trace->reads.push_back(readers[input] > 0);
  return trace;
}

}  // namespace

std::shared_ptr<const GradientTrace> trace_gradient(const GradientKey& key) {
  // Its name and attributes do not settle the rule of a Custom operator, which may be registered anew.
  if (key.op->traits().reads_values) return make_trace(key);
  static auto* const cache = new LruCache<std::string, std::shared_ptr<const GradientTrace>>(2048);
  // A failure, such as for lack of memory, need not last.
  const auto has_succeeded = [](const auto& trace) { return trace->error.empty(); };
  return cache->get(cache_key(key), [&] { return make_trace(key); }, has_succeeded);
}

}  // namespace mx::autograd

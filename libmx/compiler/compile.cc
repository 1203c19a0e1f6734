#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/compiler/lower.h"
#include "mx/operator/expression.h"
#include "passes.h"

namespace mx {
namespace {

thread_local int bulk_size = 0;

void tidy(Graph& graph) {
  if (!is_disabled("duplicates")) merge_duplicate_steps(graph);
  graph.remove_dead_steps();
}

void add_backward_pass(CompiledGraph& compiled, const PassOptions& pass) {
  Graph& graph = compiled.graph;
  graph.is_in_backward = true;
  Values variables;
  for (size_t index = 0; index < pass.requests.size(); ++index) {
    if (pass.requests[index] != GradRequest::null) variables.emplace_back(graph, graph.inputs[index]);
  }
  const Values heads = graph.values(graph.outputs);
  Values head_gradients;
  for (const Value& head : heads) head_gradients.push_back(graph.add_input(head.type()));
  const Values gradients = differentiate(graph, heads, head_gradients, variables);

  graph.current_place = "gradient";
  auto next = gradients.begin();
  for (size_t index = 0; index < pass.requests.size(); ++index) {
    const GradRequest request = pass.requests[index];
    if (request == GradRequest::null) continue;
    Value gradient = *next++;
    if (!gradient && pass.allows_absent_heads) continue;
    if (!gradient) gradient = zeros_like({graph, graph.inputs[index]});
    if (request == GradRequest::add) gradient = graph.add_input(gradient.type()) + gradient;
    graph.outputs.push_back(gradient.id());
    compiled.differentiated.push_back(index);
    compiled.requests.push_back(request);
  }
}

}  // namespace

size_t steps_per_task() { return bulk_size; }

int set_bulk_size(int steps) {
  require(steps >= 0, "the bulk size must not be negative");
  return std::exchange(bulk_size, steps);
}

bool PassOptions::has_gradients() const {
  return std::ranges::any_of(requests, [](GradRequest request) { return request != GradRequest::null; });
}

void optimize(CompiledGraph& compiled, const CompileOptions& options) {
  Graph& graph = compiled.graph;
  const bool has_gradients = options.has_gradients();
  copy_states(graph);
  skip_roundings(graph);
  if (!graph.is_weight.empty()) evaluate_literals(graph);
  graph.remove_dead_steps();
  if (!is_disabled("patterns")) apply_early_rules(graph);
  options.backend.optimize(graph, Backend::Stage::lowered, has_gradients);
  if (has_gradients) {
    add_backward_pass(compiled, options);
    if (options.allows_absent_heads && compiled.forward_output_count > 1) gate_absent_heads(compiled);
  }
  tidy(graph);
  if (!is_disabled("patterns")) apply_late_rules(graph);
  options.backend.optimize(graph, Backend::Stage::differentiated, has_gradients);
  tidy(graph);  // a weight that several layers share is packed once
  if (has_gradients && !is_disabled("recompute")) repeat_cheap_steps(graph);
  if (!graph.is_weight.empty()) fold_constants(compiled);
}

CompiledGraph compile(const TypeInference& types, const CompileOptions& options,
                      const std::vector<bool>& may_resize) {
  CompiledGraph compiled{.graph = Graph(options.is_training)};
  Graph& graph = compiled.graph;
  if (options.is_inference() && !is_disabled("constants")) graph.is_weight = options.is_weight;
  Values variables;
  for (const NodeRef& variable : types.topology().variables(InputKind::all)) {
    const bool is_example = !may_resize.empty() && may_resize[variables.size()];
    variables.push_back(graph.add_input(types.type(*variable), is_example));
  }
  for (const Value& output : lower(graph, types, variables)) graph.outputs.push_back(output.id());
  compiled.variable_count = graph.inputs.size();
  compiled.forward_output_count = graph.outputs.size();
  compiled.has_loss_head =
      std::ranges::any_of(graph.steps, [](const Step& step) { return step.op->traits().is_loss_head; });
  optimize(compiled, options);
  // It is copied for each shape, so the values that no step uses any more are dropped.
  if (!may_resize.empty()) graph = Rewrite(graph).copy_all([](const Step& /*step*/) {});
  return compiled;
}

}  // namespace mx

#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/compiler/lower.h"
#include "mx/operator/expression.h"
#include "passes.h"

namespace mx {
namespace {

thread_local int bulk_size = 0;

// A variable is a parameter if every operator that reads it says so.
std::vector<bool> find_parameters(const Topology& topology) {
  std::vector<bool> is_data(topology.nodes().size());
  for (const NodeRef& node : topology.nodes()) {
    for (size_t input = 0; input < node->inputs.size(); ++input) {
      if (!node->op->inputs()[input].is_parameter || node->op->mutates(input, false)) {
        is_data[topology.index(*node->inputs[input].node)] = true;
      }
    }
  }
  std::vector<bool> is_parameter;
  for (const NodeRef& variable : topology.variables(InputKind::all))
    is_parameter.push_back(!is_data[topology.index(*variable)]);
  return is_parameter;
}

void tidy(Graph& graph) {
  if (!is_disabled("duplicates")) merge_duplicate_steps(graph);
  graph.remove_dead_steps();
}

FusionMode inference_mode() {
  return settings().infers_in_bfloat16 ? FusionMode::bfloat16 : FusionMode::final;
}

void add_backward_pass(Graph& graph, size_t head_count, const std::vector<GradRequest>& requests) {
  graph.is_in_backward = true;
  Values variables;
  for (size_t index = 0; index < requests.size(); ++index) {
    if (requests[index] != GradRequest::null) variables.emplace_back(graph, graph.inputs[index]);
  }
  const Values heads = graph.values(std::span(graph.outputs).first(head_count));
  Values head_gradients;
  for (const Value& head : heads) head_gradients.push_back(graph.add_input(head.type()));
  const Values gradients = differentiate(graph, heads, head_gradients, variables);

  graph.current_place = "gradient";
  size_t next = 0;
  for (const GradRequest request : requests) {
    if (request == GradRequest::null) continue;
    Value gradient = gradients[next] ? gradients[next] : zeros_like(variables[next]);
    if (request == GradRequest::add) gradient = graph.add_input(gradient.type()) + gradient;
    graph.outputs.push_back(gradient.id());
    ++next;
  }
}

}  // namespace

size_t steps_per_task() { return bulk_size; }

int set_bulk_size(int steps) {
  require(steps >= 0, "the bulk size must not be negative");
  return std::exchange(bulk_size, steps);
}

std::shared_ptr<const Program> compile(const Symbol& symbol, const TypeInference& types,
                                       const CompileOptions& options) {
  const FreshSettings for_this_graph;
  auto program = std::make_shared<Program>();
  std::ranges::remove_copy(options.requests, std::back_inserter(program->requests), GradRequest::null);
  const bool has_gradients = !program->requests.empty();
  const bool is_inference = !has_gradients && !options.is_training;

  Graph& graph = program->graph;
  graph.is_training = options.is_training;
  Values variables;
  for (const NodeRef& variable : types.topology().variables(InputKind::all))
    variables.push_back(graph.add_input(types.type(*variable)));
  const Symbol all_outputs = Symbol::group(std::array{symbol, Symbol(options.extra_outputs)});
  for (const Value& output : lower(graph, all_outputs, types, variables))
    graph.outputs.push_back(output.id());
  program->variable_count = graph.inputs.size();
  program->forward_output_count = graph.outputs.size();
  graph.remove_dead_steps();
  if (!is_disabled("layout")) graph = choose_layouts(graph);
  const bool fuses = !is_disabled("fusion");
  if (has_gradients) {
    if (fuses) graph = fuse_epilogues(graph, FusionMode::differentiable);
    add_backward_pass(graph, symbol.outputs.size(), options.requests);
    if (options.allows_absent_heads && symbol.outputs.size() > 1) gate_absent_heads(*program);
  }
  tidy(graph);
  if (fuses) graph = fuse_epilogues(graph, is_inference ? inference_mode() : FusionMode::final);
  tidy(graph);  // a weight that several layers share is packed once
  if (!has_gradients && !is_disabled("concat")) graph = join_in_place(graph);
  if (has_gradients && !is_disabled("recompute")) repeat_cheap_steps(graph);
  if (is_inference && !is_disabled("constants"))
    program->constants = fold_constants(graph, find_parameters(types.topology()));
  if (!is_disabled("bands")) form_bands(graph);
  plan_memory(*program, !is_disabled("memory_reuse"));
  const size_t usual_bound = options.is_training ? settings().training_steps_per_task : 0;
  form_ranges(*program, options.steps_per_task > 0 ? options.steps_per_task : usual_bound);
  return program;
}

}  // namespace mx

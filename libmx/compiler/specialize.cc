#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/graph/registry.h"
#include "mx/operator/expression.h"
#include "passes.h"

namespace mx {
namespace {

// Expansions and passes may go by ranks and dtypes without saying so.
bool resize_value(Graph& graph, ValueId id, const TensorType& type) {
  TensorType& example = graph.types[id];
  if (example == type && are_equal(example.content, type.content)) return true;
  const bool may_resize = graph.is_resizable[id] && !graph.depends_on_sizes && type.dtype == example.dtype &&
                          type.shape.rank() == example.shape.rank();
  example = type;
  return may_resize;
}

bool resize_step(Graph& graph, const Step& step) {
  SmallVector<TensorType> inputs = graph.types_of(step.inputs);
  SmallVector<TensorType> outputs(step.outputs.size());
  try {
    infer_outputs(*step.op, inputs, outputs);
  } catch (const Error&) {
    return false;  // the symbol takes these sizes, so it is this step that does not suit them
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!resize_value(graph, step.outputs[index], outputs[index])) return false;
  }
  return true;
}

bool resize(Graph& graph, const TypeInference& types) {
  auto input = graph.inputs.begin();
  for (const NodeRef& node : types.topology().nodes()) {
    if (node->is_variable() && !resize_value(graph, *input++, types.type(*node))) return false;
  }
  return graph.depends_on_sizes || std::ranges::all_of(graph.steps, [&](const Step& step) {
           return !graph.is_resizable[step.outputs[0]] || resize_step(graph, step);
         });
}

// Returns whether any steps were waiting for their sizes.
bool expand_late_steps(Graph& graph) {
  graph.is_resizable.assign(graph.types.size(), false);
  if (std::ranges::none_of(graph.steps, [](const Step& step) { return step.op->is_expansion(); }))
    return false;
  Rewrite rewrite(graph);
  for (const Step& step : graph.steps) {
    const auto expand = [&] { return rewrite.graph().apply(step.op, rewrite.values(step.inputs)); };
    rewrite.enter(step);
    step.op->is_expansion() ? rewrite.replace(step, at_place([&] { return step.place; }, expand))
                            : rewrite.copy(step);
  }
  graph = rewrite.finish();
  return true;
}

// A transpose that moves only axes of size one can be a view.
void spare_transposes(Graph& graph) {
  const std::vector<bool> is_mutated = find_mutated(graph);
  for (Step& step : graph.steps) {
    const Shape& result = graph.types[step.outputs[0]].shape;
    const std::optional<Dims> order = step.op->permutation(result.rank());
    if (order && moves_only_unit_axes(graph.types[step.inputs[0]].shape, *order) &&
        !is_mutated[step.inputs[0]] && !is_mutated[step.outputs[0]])
      step.op = Registry::get().at("_internal_reshape").create({{"shape", result}});
  }
}

void prepare_kernels(Plan& plan, const Backend& backend) {
  for (const Step& step : plan.graph.steps) {
    const bool is_own = plan.places[step.outputs[0]].is_on_device && !is_transfer(step);
    plan.kernels.push_back(
        at_place([&] { return step.place; },
                 [&] { return (is_own ? backend : cpu_backend()).prepare(plan.graph, step); }));
  }
}

}  // namespace

std::shared_ptr<const Plan> specialize(const CompiledGraph& compiled, const TypeInference& types,
                                       const CompileOptions& options) {
  const auto plan = std::make_shared<Plan>(Plan{compiled});
  if (options.is_inference()) {
    if (!resize(plan->graph, types)) return nullptr;
    if (expand_late_steps(plan->graph)) optimize(*plan, options);
    spare_transposes(plan->graph);
  }
  options.backend.optimize(plan->graph, Backend::Stage::specialized, options.has_gradients());
  if (&options.backend != &cpu_backend()) assign_devices(*plan, options.backend);
  plan_memory(*plan, !is_disabled("memory_reuse"));
  prepare_kernels(*plan, options.backend);
  const size_t usual_bound = options.is_training ? settings().training_steps_per_task : 0;
  form_tasks(*plan, options.steps_per_task > 0 ? options.steps_per_task : usual_bound);
  return plan;
}

}  // namespace mx

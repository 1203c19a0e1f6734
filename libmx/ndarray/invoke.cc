#include "mx/ndarray/invoke.h"

#include "mx/common/error.h"
#include "mx/common/lru_cache.h"
#include "mx/common/shape_mode.h"
#include "mx/graph/registry.h"
#include "mx/profiler/spans.h"
#include "mx/storage/shared_memory.h"
#include "output_types.h"

namespace mx {
namespace {

// An operator without inputs puts its results in the context that it names.
void place_outputs(const Invocation& call, const Graph& graph, Arrays& outputs) {
  for (size_t index = 0; call.inputs.empty() && index < outputs.size(); ++index) {
    if (outputs[index].is_none())
      outputs[index] = NDArray(graph.types[graph.outputs[index]], output_context(call));
  }
}

using Reader = std::function<std::vector<double>(Graph&, ValueId)>;

std::shared_ptr<const Graph> expand_call(const Invocation& call, const Arrays& outputs,
                                         const Reader& read = {}) {
  auto graph = std::make_shared<Graph>(call.is_training);
  Values inputs;
  for (const NDArray& input : call.inputs) inputs.push_back(graph->add_input(input.type()));
  if (read) graph->reader = [&](ValueId id) { return read(*graph, id); };
  const Values results = expand_in(*graph, *call.op, inputs, output_types(call, outputs));
  for (size_t index = 0; index < outputs.size(); ++index) graph->outputs.push_back(results[index].id());
  graph->remove_dead_steps();
  return graph;
}

// Runs the steps that there are so far. Their results become inputs, whose arrays join `operands`.
void run_so_far(Graph& graph, Arrays& operands, KernelRunner runner) {
  for (const Step& step : graph.steps)
    graph.outputs.insert(graph.outputs.end(), step.outputs.begin(), step.outputs.end());
  Arrays results(graph.outputs.size());
  evaluate(graph, operands, results, runner, true);
  operands.append(results.begin(), results.end());
  std::ranges::copy(std::exchange(graph.outputs, {}), std::back_inserter(graph.inputs));
  graph.steps.clear();
}

// Expanding parses and infers every step, which takes longer than running small ones.
std::shared_ptr<const Graph> cached_expansion(const Invocation& call, const Arrays& outputs) {
  static auto* const cache = new LruCache<std::string, std::shared_ptr<const Graph>>(512);
  std::string key = operator_key(*call.op, call.is_training);
  for (const NDArray& input : call.inputs) append_type_key(key, input.type(), true);
  for (const NDArray& output : outputs)
    append_type_key(key, output.is_none() ? TensorType() : output.type(), false);
  return cache->get(key, [&] { return expand_call(call, outputs); });
}

void run_expansion(const Invocation& call, Arrays& outputs, KernelRunner runner) {
  const auto run_as_part = [&](Invocation part, Arrays& results) {
    part.origin = &call.op->definition();
    runner(part, results);
  };
  Arrays operands(call.inputs.begin(), call.inputs.end());
  const auto read = [&](Graph& so_far, ValueId id) {
    run_so_far(so_far, operands, run_as_part);
    return numbers_in<double>(operands[std::ranges::find(so_far.inputs, id) - so_far.inputs.begin()]);
  };
  const bool may_read = call.op->traits().reads_values || call.op->traits().reads_content;
  const bool has_key = !may_read && call.op->subgraphs().empty();
  const std::shared_ptr<const Graph> graph =
      has_key ? cached_expansion(call, outputs) : expand_call(call, outputs, read);
  place_outputs(call, *graph, outputs);
  evaluate(*graph, std::move(operands), outputs, run_as_part);
}

}  // namespace

std::string operator_key(const Operator& op, bool is_training) {
  std::string key = op.name();
  for (const Attribute& attribute : op.attributes())
    key.append(1, '\0').append(attribute.key).append(1, '=').append(attribute.value);
  return key += {'\0', static_cast<char>(is_training), static_cast<char>(is_numpy_shape())};
}

SmallVector<TensorType> output_types(const Invocation& call, const Arrays& outputs) {
  // `append` copies a type straight to its place, where `push_back` would also move it.
  const auto add = [](SmallVector<TensorType>& types, const TensorType& type) {
    types.append(&type, &type + 1);
  };
  SmallVector<TensorType> in_types;
  for (const NDArray& input : call.inputs) add(in_types, input.type());
  const TensorType unknown;
  SmallVector<TensorType> out_types;
  for (size_t index = 0; index < call.op->outputs().size(); ++index)
    add(out_types, index < outputs.size() && !outputs[index].is_none() ? outputs[index].type() : unknown);
  infer_outputs(*call.op, in_types, out_types);
  return out_types;
}

Context output_context(const Invocation& call) {
  if (!call.inputs.empty()) return context_for_results(call.inputs[0].context());
  const std::string* wanted = find_attribute(call.op->attributes(), "ctx");
  return wanted == nullptr || wanted->empty() || *wanted == "None" ? Context() : Context::parse(*wanted);
}

void invoke(const Invocation& call, Arrays& outputs, KernelRunner runner) {
  const Operator& op = *call.op;
  const profiler::CallScope profiled(op.name());
  at_place([&] { return op.name(); },
           [&] {
             const size_t visible = op.visible_outputs();
             const size_t wanted = outputs.empty() ? visible : outputs.size();
             require(wanted == visible || wanted == op.outputs().size(), "it has ", visible,
                     " outputs, but got ", wanted, " arrays to write to");
             if (op.is_expansion()) {
               outputs.resize(wanted);
               return run_expansion(call, outputs, runner);
             }
             outputs.resize(op.outputs().size());
             runner(call, outputs);
             outputs.resize(wanted);
           });
}

void invoke(const Invocation& call, Arrays& outputs) { invoke(call, outputs, plain_runner); }

NDArray invoke(std::string_view name, std::span<const NDArray> inputs, Attributes attributes,
               NDArray output) {
  const OperatorRef op = Registry::get().at(name).create_for(std::move(attributes), inputs.size());
  Arrays outputs(op->visible_outputs());
  outputs[0] = std::move(output);
  invoke({op, inputs}, outputs);
  return outputs[0];
}

NDArray zeros(const TensorType& type, Context context) {
  return invoke("_set_value", {}, {{"src", 0}}, NDArray(type, context));
}

void evaluate(const Graph& graph, Arrays inputs, Arrays& outputs) {
  evaluate(graph, std::move(inputs), outputs, plain_runner);
}

}  // namespace mx

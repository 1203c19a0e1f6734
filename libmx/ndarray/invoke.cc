#include "mx/ndarray/invoke.h"

#include "mx/common/error.h"
#include "mx/ndarray/live_graph.h"
#include "mx/operator/registry.h"
#include "output_types.h"

namespace mx {
namespace {

void run_expansion(const Invocation& call, Arrays& outputs, KernelRunner runner) {
  const SmallVector<TensorType> types = output_types(call, outputs);
  const auto run_as_part = [&](Invocation part, Arrays& results) {
    part.origin = &call.op->definition();
    runner(part, results);
  };
  LiveGraph live(call.is_training, run_as_part);
  Values inputs;
  for (const NDArray& input : call.inputs) inputs.push_back(live.add(input));
  Values results = expand_in(live.graph(), *call.op, inputs, {types.begin(), types.end()});
  results.resize(outputs.size());
  for (size_t index = 0; call.inputs.empty() && index < outputs.size(); ++index) {
    if (outputs[index].is_none()) outputs[index] = NDArray(results[index].type(), output_context(call));
  }
  live.compute(results, outputs);
}

}  // namespace

SmallVector<TensorType> output_types(const Invocation& call, const Arrays& outputs) {
  SmallVector<TensorType> in_types;
  for (const NDArray& input : call.inputs) in_types.push_back(input.type());
  SmallVector<TensorType> out_types(call.op->outputs().size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!outputs[index].is_none()) out_types[index] = outputs[index].type();
  }
  infer_outputs(*call.op, in_types, out_types);
  return out_types;
}

Context output_context(const Invocation& call) {
  if (!call.inputs.empty()) return call.inputs[0].context();
  const std::string* wanted = find_attribute(call.op->attributes(), "ctx");
  return wanted == nullptr || wanted->empty() || *wanted == "None" ? Context() : Context::parse(*wanted);
}

void invoke(const Invocation& call, Arrays& outputs, KernelRunner runner) {
  const Operator& op = *call.op;
  at_place([&] { return op.name(); },
           [&] {
             const size_t wanted = outputs.empty() ? op.visible_outputs() : outputs.size();
             require(wanted == op.visible_outputs() || wanted == op.outputs().size(), "it has ",
                     op.visible_outputs(), " outputs, but got ", wanted, " arrays to write to");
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

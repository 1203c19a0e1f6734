#include "mx/compiler/lower.h"

#include "mx/common/error.h"
#include "mx/common/interrupt.h"

namespace mx {

bool is_host_call(const Operator& op) {
  return op.traits().reads_values || !op.definition().subgraph_names.empty();
}

Values lower(Graph& graph, const Node& node, const TypeInference& types, const Values& operands) {
  check_for_interrupt();
  SmallVector<TensorType> known;
  for (int output = 0; output < node.output_count(); ++output) known.push_back(types.type(node, output));
  graph.current_place = node.place();
  return at_place([&] { return node.place(); }, [&] { return graph.apply(node.op, operands, known); });
}

Values lower(Graph& graph, const TypeInference& types, const Values& variables) {
  const Topology& topology = types.topology();
  Values values;  // by entry
  auto next_variable = variables.begin();
  for (const NodeRef& node : topology.nodes()) {
    if (node->is_variable()) {
      values.push_back(*next_variable++);
      continue;
    }
    Values operands;
    for (const Entry& input : node->inputs) operands.push_back(values[topology.entry(input)]);
    std::ranges::copy(lower(graph, *node, types, operands), std::back_inserter(values));
  }
  Values outputs;
  for (const Entry& output : types.symbol().outputs) outputs.push_back(values[topology.entry(output)]);
  return outputs;
}

TypeInference infer_for(const TypeInference& blank, Types variables, Types outputs) {
  TypeInference types = blank.starting_from(variables, outputs);
  if (!types.infer_forward()) types.complete();
  return types;
}

double multiply_adds(const Graph& graph) {
  double total = 0;
  for (const Step& step : graph.steps)
    total += step.op->multiply_adds(graph.types_of(step.inputs), graph.types_of(step.outputs));
  return total;
}

}  // namespace mx

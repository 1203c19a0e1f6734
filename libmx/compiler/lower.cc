#include "mx/compiler/lower.h"

#include "mx/common/error.h"

namespace mx {

Values lower(Graph& graph, const Symbol& symbol, const TypeInference& types, const Values& variables) {
  const Topology& topology = types.topology();
  const std::string outer_place = graph.current_place;
  Values values;  // by entry
  auto next_variable = variables.begin();
  for (const NodeRef& node : topology.nodes()) {
    if (node->is_variable()) {
      values.push_back(*next_variable++);
      continue;
    }
    Values operands;
    for (const Entry& input : node->inputs) operands.push_back(values[topology.entry(input)]);
    std::vector<TensorType> known;
    for (int output = 0; output < node->output_count(); ++output) known.push_back(types.type(*node, output));
    graph.current_place = node->place();
    const Values results =
        at_place([&] { return node->place(); }, [&] { return graph.apply(node->op, operands, known); });
    values.insert(values.end(), results.begin(), results.end());
  }
  graph.current_place = outer_place;
  Values outputs;
  for (const Entry& output : symbol.outputs) outputs.push_back(values[topology.entry(output)]);
  return outputs;
}

TypeInference infer_for(const Symbol& symbol, std::span<const TensorType> variables) {
  TypeInference types(symbol);
  const std::vector<NodeRef> nodes = types.topology().variables(InputKind::all);
  if (nodes.size() != variables.size()) {
    fail("the symbol has ", nodes.size(), " inputs (", name_list(symbol.variable_names(InputKind::all)),
         "), but got ", variables.size());
  }
  for (size_t index = 0; index < nodes.size(); ++index) types.type(*nodes[index]) = variables[index];
  types.complete();
  return types;
}

Values call_symbol(Graph& graph, const Symbol& symbol, const Values& variables) {
  std::vector<TensorType> types;
  for (const Value& variable : variables) types.push_back(variable.type());
  return lower(graph, symbol, infer_for(symbol, types), variables);
}

}  // namespace mx

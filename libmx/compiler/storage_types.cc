#include "mx/compiler/storage_types.h"

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/compiler/lower.h"
#include "mx/ndarray/sparse.h"

namespace mx {
namespace {

bool any_operator(const Symbol& symbol, bool (*holds)(const Operator&)) {
  return std::ranges::any_of(Topology(symbol).nodes(), [&](const NodeRef& node) {
    return !node->is_variable() &&
           (holds(*node->op) || std::ranges::any_of(node->op->subgraphs(), [&](const auto& body) {
              return any_operator(*body, holds);
            }));
  });
}

bool asks_for_sparse(const Operator& op) {
  const std::string* wanted = find_attribute(op.attributes(), "forward_stype");
  return makes_sparse(op) || (wanted != nullptr && !is_none(*wanted) && *wanted != "default");
}

void follow_steps(Graph& graph) {
  for (const Step& step : graph.steps) {
    TensorType& output = graph.types[step.outputs[0]];
    output.storage = result_storage(*step.op, graph.types_of(step.inputs), output);
  }
}

}  // namespace

bool makes_sparse(const Symbol& symbol) { return any_operator(symbol, asks_for_sparse); }

bool makes_sparse_gradient(const Symbol& symbol) { return any_operator(symbol, makes_sparse_gradient); }

StorageType tagged_storage(const Node& variable) {
  const auto tag = variable.attributes.find("__storage_type__");
  if (tag == variable.attributes.end() || is_none(tag->second)) return StorageType::dense;
  return at_place([&] { return text(variable.name, ": attribute __storage_type__"); },
                  [&] {
                    const int64_t code = parse_integer(tag->second);
                    return code == -1 ? StorageType::dense : storage_from_code(code);
                  });
}

StorageTypes infer_storage(const Symbol& symbol, const TypeInference& types,
                           std::span<const StorageType> variables, bool with_gradients) {
  StorageTypes found{std::vector(symbol.outputs.size(), StorageType::dense),
                     {variables.begin(), variables.end()}};
  const bool is_dense = std::ranges::count(variables, StorageType::dense) == std::ssize(variables) &&
                        !makes_sparse(symbol) && !(with_gradients && makes_sparse_gradient(symbol));
  if (is_dense || depends_on_values(symbol)) return found;

  Graph graph(with_gradients);
  Values inputs;
  for (const NodeRef& variable : types.topology().variables(InputKind::all))
    inputs.push_back(graph.add_input(with_storage(types.type(*variable), variables[inputs.size()])));
  const Values outputs = lower(graph, symbol, types, inputs);
  Values gradients;
  if (with_gradients) {
    Values heads;
    for (const Value& output : outputs) heads.push_back(graph.add_input({output.shape(), output.dtype()}));
    gradients = differentiate(graph, outputs, heads, inputs);
  }
  follow_steps(graph);
  for (size_t index = 0; index < outputs.size(); ++index)
    found.outputs[index] = outputs[index].type().storage;
  for (size_t index = 0; index < gradients.size(); ++index) {
    if (gradients[index])
      found.gradients[index] = gradient_storage(variables[index], gradients[index].type().storage);
  }
  return found;
}

}  // namespace mx

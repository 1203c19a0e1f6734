#include "mx/symbol/mixed_precision.h"

#include "mx/symbol/node_setup.h"
#include "mx/symbol/type_inference.h"

namespace mx {
namespace {

std::optional<DType> dtype_for(const Node& node, const PrecisionPolicy& policy) {
  const auto holds = [&](const PrecisionPolicy::Condition& condition) {
    const auto found = node.attributes.find(condition.attribute);
    return condition.operator_name == node.op->name() && found != node.attributes.end() &&
           condition.values.contains(found->second);
  };
  if (policy.in_float32.contains(node.op->name())) return DType::float32;
  if (policy.in_target.contains(node.op->name())) return policy.target;
  return std::ranges::any_of(policy.in_float32_if, holds) ? std::optional(DType::float32) : std::nullopt;
}

// Changes the nodes of `symbol`. Returns the variables that something uses in another dtype than the target.
std::set<const Node*> insert_casts(const Symbol& symbol, const PrecisionPolicy& policy) {
  const Topology topology(symbol);
  std::map<std::pair<int, DType>, Entry> casts;
  std::set<const Node*> needed_as_they_are;
  for (const Entry& output : symbol.outputs) needed_as_they_are.insert(output.node.get());
  for (const NodeRef& node : topology.nodes()) {
    if (node->inputs.empty()) continue;
    const bool is_excluded = policy.excluded_nodes.contains(node->name);
    const std::optional<DType> dtype = is_excluded ? std::nullopt : dtype_for(*node, policy);
    for (size_t index = 0; index < node->inputs.size(); ++index) {
      Entry& input = node->inputs[index];
      const bool is_cast = dtype && !node->op->mutates(index, true);  // updating a copy would be in vain
      if (!is_cast || dtype != policy.target) needed_as_they_are.insert(input.node.get());
      if (!is_cast) continue;
      Entry& cast = casts[{topology.entry(input), *dtype}];
      if (cast.node == nullptr)
        cast = {make_node("amp_cast", text(input.name(), "_amp_cast_", *dtype), {{"dtype", text(*dtype)}},
                          {input})};
      input = cast;
    }
    if (!dtype && !is_excluded && policy.in_widest.contains(node->op->name())) {
      const NodeRef casts = make_node("amp_multicast", node->name + "_amp_multicast",
                                      {{"num_outputs", text(node->inputs.size())}}, node->inputs);
      node->inputs = outputs_of(casts).outputs;
    }
  }
  return needed_as_they_are;
}

}  // namespace

Symbol reduce_precision(const Symbol& symbol, const PrecisionPolicy& policy) {
  Symbol result = symbol.deep_copy();
  const std::set<const Node*> needed_as_they_are = insert_casts(result, policy);
  const std::vector<NodeRef> variables = result.variables(InputKind::all);
  TypeInference types(result);
  for (const NodeRef& variable : variables) {
    const bool is_parameter = policy.parameters.contains(variable->name);
    // A parameter's old tag says what it was, and its user may now want another dtype.
    if (is_parameter) variable->attributes.erase("__dtype__");
    if (const auto given = policy.dtypes.find(variable->name); given != policy.dtypes.end())
      types.type(*variable).dtype = given->second;
    if (is_parameter && policy.converts_parameters && !needed_as_they_are.contains(variable.get()))
      types.type(*variable).dtype = policy.target;
  }
  types.infer_dtypes();
  for (const NodeRef& variable : variables) {
    if (!policy.parameters.contains(variable->name)) continue;
    const DType dtype = types.type(*variable).dtype;
    variable->attributes["__dtype__"] =
        text(static_cast<int>(dtype == DType::unknown ? DType::float32 : dtype));
  }
  return result;
}

}  // namespace mx

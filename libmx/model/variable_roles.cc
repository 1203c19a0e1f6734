#include "mx/model/variable_roles.h"

#include <array>
#include <ranges>

namespace mx {
namespace {

/// Where the value of a node goes.
struct Uses {
  bool reaches_output = false;  ///< On a path that enters no operator as its label.
  bool is_parameter = false;
  bool is_state = false;
};

std::vector<Uses> uses_of(const Symbol& symbol, const Topology& topology) {
  std::vector<Uses> uses(topology.nodes().size());
  for (const Entry& output : symbol.outputs) uses[topology.index(*output.node)].reaches_output = true;
  for (const NodeRef& node : std::views::reverse(topology.nodes())) {
    const bool reaches_output = uses[topology.index(*node)].reaches_output;
    for (size_t input = 0; input < node->inputs.size(); ++input) {
      const InputPort& port = node->op->inputs()[input];
      Uses& source = uses[topology.index(*node->inputs[input].node)];
      source.reaches_output |= reaches_output && port.name != "label";
      source.is_parameter |= port.is_parameter;
      source.is_state |= port.name.starts_with("state");
    }
  }
  return uses;
}

bool ends_with_any(const std::string& name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

Role role_of(const Node& variable, const Uses& uses, const ModelFacts& facts) {
  const std::string& name = variable.name;
  // Gluon gives every parameter both tags.
  const bool is_tagged =
      variable.attributes.contains("__lr_mult__") && variable.attributes.contains("__shape__");
  if (variable.attributes.contains(position_tag)) return Role::input;
  if (variable.attributes.contains(weight_tag))
    return facts.shapes.contains(name) ? Role::input : Role::parameter;
  if (name == "data") return Role::input;  // some converters save it with the parameters
  if (!uses.reaches_output || name.ends_with("label")) return Role::label;
  if (uses.is_parameter) return Role::parameter;
  if (uses.is_state || ends_with_any(name, {"_init_h", "_init_c"}) ||
      name.find("begin_state") != std::string::npos)
    return Role::state;
  if (facts.shapes.contains(name)) return Role::input;
  if (facts.saved.contains(name) || is_tagged) return Role::parameter;
  if (!facts.saved.empty()) return Role::input;
  if (ends_with_any(name, {"_moving_mean", "_moving_var", "_running_mean", "_running_var"}))
    return Role::auxiliary;
  return ends_with_any(name, {"weight", "bias", "gamma", "beta"}) ? Role::parameter : Role::input;
}

}  // namespace

const char* name_of(Role role) {
  constexpr std::array names = {"input", "label", "state", "parameter", "auxiliary"};
  return names.at(static_cast<size_t>(role));
}

std::vector<Role> variable_roles(const Symbol& symbol, const Topology& topology, const ModelFacts& facts) {
  const std::vector<Uses> uses = uses_of(symbol, topology);
  std::vector<Role> roles(uses.size());
  for (const NodeRef& variable : topology.variables(InputKind::all)) {
    const int index = topology.index(*variable);
    roles[index] =
        topology.is_auxiliary(*variable) ? Role::auxiliary : role_of(*variable, uses[index], facts);
  }
  return roles;
}

}  // namespace mx

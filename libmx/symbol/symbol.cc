#include "mx/symbol/symbol.h"

#include <unordered_set>

#include "mx/common/error.h"
#include "mx/symbol/node_setup.h"
#include "mx/symbol/topology.h"

namespace mx {
namespace {

void list_node_attributes(const Node& node, const std::string& prefix,
                          std::map<std::string, std::string>& listed) {
  for (const auto& [key, value] : node.attributes) listed[prefix + key] = value;
  for (const std::string_view tag : short_tags) {
    const auto found = node.attributes.find(text("__", tag, "__"));
    if (found != node.attributes.end()) listed[text(prefix, tag)] = found->second;
  }
}

void describe_operator(const Node& node, std::string& out) {
  out += text("--------------------\nOp:", node.op->name(), ", Name=", node.name, "\nInputs:\n");
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Entry& input = node.inputs[index];
    out += text("\targ[", index, "]=", input.node->name, "(", input.output, ")");
    if (input.node->is_variable()) out += text(" version=", node.op->mutates(index, true));
    out += '\n';
  }
  if (!node.attributes.empty()) out += "Attrs:\n";
  for (const auto& [key, value] : node.attributes) out += text("\t", key, "=", value, "\n");
}

}  // namespace

Symbol outputs_of(const NodeRef& node) {
  Symbol symbol;
  const size_t count = node->is_variable() ? 1 : node->op->visible_outputs();
  for (size_t output = 0; output < count; ++output)
    symbol.outputs.push_back({node, static_cast<int>(output)});
  return symbol;
}

bool depends_on_values(const Symbol& symbol) {
  return std::ranges::any_of(Topology(symbol).nodes(), [](const NodeRef& node) {
    if (node->is_variable()) return false;
    return node->op->traits().reads_values ||
           std::ranges::any_of(node->op->subgraphs(),
                               [](const auto& body) { return depends_on_values(*body); });
  });
}

Symbol Symbol::variable(std::string name) {
  auto node = std::make_shared<Node>();
  node->name = std::move(name);
  return outputs_of(node);
}

Symbol Symbol::group(std::span<const Symbol> symbols) {
  Symbol grouped;
  for (const Symbol& symbol : symbols)
    grouped.outputs.insert(grouped.outputs.end(), symbol.outputs.begin(), symbol.outputs.end());
  return grouped;
}

Symbol Symbol::output(size_t index) const {
  require(index < outputs.size(), "output ", index, " is out of range: the symbol has ", outputs.size());
  return Symbol({outputs[index]});
}

Symbol Symbol::internals() const {
  const Topology topology(*this);
  std::vector<Symbol> parts;
  for (const NodeRef& node : topology.nodes()) parts.push_back(outputs_of(node));
  return group(parts);
}

Symbol Symbol::children() const {
  Symbol result;
  std::unordered_set<const Node*> seen;
  for (const Entry& entry : outputs) {
    if (!seen.insert(entry.node.get()).second) continue;
    result.outputs.insert(result.outputs.end(), entry.node->inputs.begin(), entry.node->inputs.end());
  }
  return result;
}

Node* Symbol::head() const {
  const auto is_from_first = [&](const Entry& entry) { return entry.node == outputs[0].node; };
  return !outputs.empty() && std::ranges::all_of(outputs, is_from_first) ? outputs[0].node.get() : nullptr;
}

std::vector<NodeRef> Symbol::variables(InputKind kind) const { return Topology(*this).variables(kind); }

std::vector<std::string> Symbol::variable_names(InputKind kind) const {
  std::vector<std::string> names;
  for (const NodeRef& node : variables(kind)) names.push_back(node->name);
  return names;
}

std::vector<std::string> Symbol::output_names() const {
  std::vector<std::string> names;
  names.reserve(outputs.size());
  for (const Entry& entry : outputs) names.push_back(entry.name());
  return names;
}

std::optional<std::string> Symbol::attribute(const std::string& key) const {
  const Node* node = head();
  if (node == nullptr) return std::nullopt;
  if (key == "name") return node->name;
  if (key == "op_name") return node->is_variable() ? "null" : node->op->name();
  // MXNet's frontend tells the outputs of one node apart by this.
  if (key == "_value_index") {
    std::string indices;
    for (const Entry& entry : outputs) indices += text(indices.empty() ? "" : ", ", entry.output);
    return indices;
  }
  const auto found = node->attributes.find(stored_key(key));
  return found == node->attributes.end() ? std::nullopt : std::optional(found->second);
}

void Symbol::set_attribute(const std::string& key, const std::string& value) const {
  Node* node = head();
  require(node != nullptr, "cannot set attribute ", key, " on a group of several nodes");
  if (key == "name") {
    node->name = value;
    return;
  }
  const std::string stored = stored_key(key);
  for (const std::string_view tag : short_tags) {
    require(!stored.ends_with(text("_", tag)), "attribute ", key, " is not allowed; set ", tag,
            " on that input's variable instead");
  }
  if (!node->is_variable() && !is_tag_key(stored)) {
    Node changed = *node;
    changed.attributes[stored] = value;
    parse_operator(changed, node->op->definition(), node->op->inputs().size(), node->op->subgraphs());
    require(changed.op->inputs().size() == node->op->inputs().size() &&
                changed.output_count() == node->output_count(),
            node->place(), ": setting ", key, " would change the number of inputs or outputs");
    node->op = changed.op;
  }
  node->attributes[stored] = value;
}

std::map<std::string, std::string> Symbol::list_attributes(bool of_all_nodes) const {
  std::map<std::string, std::string> listed;
  if (of_all_nodes) {
    const Topology topology(*this);
    for (const NodeRef& node : topology.nodes()) list_node_attributes(*node, node->name + "$", listed);
  } else if (!outputs.empty()) {
    list_node_attributes(*outputs[0].node, "", listed);
  }
  return listed;
}

std::string Symbol::describe() const {
  if (outputs.size() == 1 && head()->is_variable()) return text("Variable:", head()->name, "\n");
  std::string out = "Symbol Outputs:\n";
  for (size_t index = 0; index < outputs.size(); ++index) {
    out += text("\toutput[", index, "]=", outputs[index].node->name, "(", outputs[index].output, ")\n");
  }
  const Topology topology(*this);
  for (const NodeRef& node : topology.nodes()) {
    if (node->is_variable()) {
      out += text("Variable:", node->name, "\n");
    } else {
      describe_operator(*node, out);
    }
  }
  return out;
}

}  // namespace mx

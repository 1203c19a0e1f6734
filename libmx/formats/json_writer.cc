#include "mx/common/atomic_file.h"
#include "mx/common/json_text.h"
#include "mx/common/shape_mode.h"
#include "mx/formats/symbol_json.h"
#include "mx/symbol/topology.h"

namespace mx {
namespace {

std::string joined(const std::vector<std::string>& items, std::string_view separator = ", ") {
  std::string out;
  for (const std::string& item : items) {
    if (!out.empty()) out += separator;
    out += item;
  }
  return out;
}

// The layout is MXNet's, down to the space after each comma, so that equal graphs give equal files.
std::string block(char open, const std::vector<std::string>& items, char close) {
  std::string out(1, open);
  if (items.empty()) return out + close;
  for (const char letter : "\n" + joined(items, ", \n")) {
    out += letter;
    if (letter == '\n') out += "  ";
  }
  return out + '\n' + close;
}

std::string list_json(const std::vector<std::string>& items) {
  constexpr size_t most_on_one_line = 10;
  return items.size() > most_on_one_line ? block('[', items, ']') : text("[", joined(items), "]");
}

std::string attributes_json(const std::vector<std::string>& members) {
  return text("\"attrs\": ", members.size() == 1 ? text("{", members[0], "}") : block('{', members, '}'));
}

std::string entry_json(const Topology& topology, const Entry& entry, bool is_mutated) {
  return text("[", topology.index(*entry.node), ", ", entry.output, ", ", is_mutated, "]");
}

std::vector<std::string> graph_members(const Symbol& symbol, bool marks_mutations = true);

std::string node_json(const Topology& topology, const Node& node, bool marks_mutations) {
  std::vector<std::string> members = {"\"op\": " + json_string(node.is_variable() ? "null" : node.op->name()),
                                      "\"name\": " + json_string(node.name)};
  std::vector<std::string> attributes;
  for (const auto& [key, value] : node.attributes)
    attributes.push_back(text(json_string(key), ": ", json_string(value)));
  if (!attributes.empty()) members.push_back(attributes_json(attributes));

  std::vector<std::string> inputs;
  for (const Entry& input : node.inputs)
    inputs.push_back(entry_json(topology, input, marks_mutations && node.op->mutates(inputs.size(), true)));
  members.push_back("\"inputs\": " + list_json(inputs));

  std::vector<std::string> dependencies;
  for (const NodeRef& dependency : node.control_dependencies)
    dependencies.push_back(text(topology.index(*dependency)));
  if (!dependencies.empty()) members.push_back("\"control_deps\": " + list_json(dependencies));
  if (!node.is_variable() && !node.op->subgraphs().empty()) {
    const bool is_control_flow = !node.op->definition().subgraph_names.empty();
    std::vector<std::string> bodies;
    for (const auto& body : node.op->subgraphs())
      bodies.push_back(block('{', graph_members(*body, is_control_flow), '}'));
    members.push_back("\"subgraphs\": " + block('[', bodies, ']'));
  }
  return block('{', members, '}');
}

std::vector<std::string> graph_members(const Symbol& symbol, bool marks_mutations) {
  const Topology topology(symbol);
  std::vector<std::string> nodes;
  std::vector<std::string> variables;
  std::vector<std::string> first_entries = {"0"};
  for (const NodeRef& node : topology.nodes()) {
    if (node->is_variable()) variables.push_back(text(nodes.size()));
    nodes.push_back(node_json(topology, *node, marks_mutations));
    first_entries.push_back(text(topology.first_entry(static_cast<int>(nodes.size()))));
  }
  std::vector<std::string> heads;
  for (const Entry& output : symbol.outputs) heads.push_back(entry_json(topology, output, false));
  return {"\"nodes\": " + block('[', nodes, ']'), "\"arg_nodes\": " + list_json(variables),
          "\"node_row_ptr\": " + list_json(first_entries), "\"heads\": " + list_json(heads)};
}

}  // namespace

std::string symbol_to_json(const Symbol& symbol) {
  std::vector<std::string> attributes;
  if (is_numpy_shape())
    attributes.push_back(text(R"("is_np_shape": ["int", )", static_cast<int>(numpy_shape_mode()), "]"));
  attributes.push_back(text(R"("mxnet_version": ["int", )", mxnet_version, "]"));
  std::vector<std::string> members = graph_members(symbol);
  members.push_back(attributes_json(attributes));
  return block('{', members, '}');
}

void save_symbol(const std::string& path, const Symbol& symbol) {
  AtomicFile file(path);
  file.write(symbol_to_json(symbol));
  file.commit();
}

}  // namespace mx

#include "mx/common/file.h"
#include "mx/common/shape_mode.h"
#include "mx/symbol/json.h"
#include "mx/symbol/topology.h"

namespace mx {
namespace {

// Text outside ASCII stays raw UTF-8, since MXNet rejects \u escapes.
std::string quoted(std::string_view source) {
  std::string out = "\"";
  for (const char letter : valid_utf8(source)) {
    constexpr std::string_view special = "\"\\\n\r\t";
    constexpr std::string_view escaped = "\"\\nrt";
    constexpr std::string_view hex = "0123456789abcdef";
    if (const size_t index = special.find(letter); index != std::string_view::npos) {
      out += {'\\', escaped[index]};
    } else if (static_cast<unsigned char>(letter) < ' ') {
      out += {'\\', 'u', '0', '0', hex[letter / 16], hex[letter % 16]};
    } else {
      out += letter;
    }
  }
  return out + '"';
}

std::string joined(const std::vector<std::string>& items, std::string_view separator = ", ") {
  std::string out;
  for (const std::string& item : items) {
    if (!out.empty()) out += separator;
    out += item;
  }
  return out;
}

std::string entry_json(const Topology& topology, const Entry& entry, bool is_mutated) {
  return text("[", topology.index(*entry.node), ", ", entry.output, ", ", is_mutated, "]");
}

std::string graph_json(const Symbol& symbol);

std::string node_json(const Topology& topology, const Node& node) {
  std::vector<std::string> members = {"\"op\": " + quoted(node.is_variable() ? "null" : node.op->name()),
                                      "\"name\": " + quoted(node.name)};
  std::vector<std::string> attributes;
  for (const auto& [key, value] : node.attributes)
    attributes.push_back(text(quoted(key), ": ", quoted(value)));
  if (!attributes.empty())
    members.push_back(text("\"attrs\": {\n        ", joined(attributes, ",\n        "), "\n      }"));

  std::vector<std::string> inputs;
  for (const Entry& input : node.inputs)
    inputs.push_back(entry_json(topology, input, node.op->mutates(inputs.size(), true)));
  members.push_back(text("\"inputs\": [", joined(inputs), "]"));

  std::vector<std::string> dependencies;
  for (const NodeRef& dependency : node.control_dependencies)
    dependencies.push_back(text(topology.index(*dependency)));
  if (!dependencies.empty()) members.push_back(text("\"control_deps\": [", joined(dependencies), "]"));
  if (!node.is_variable() && !node.op->subgraphs().empty()) {
    std::vector<std::string> bodies;
    for (const auto& body : node.op->subgraphs()) bodies.push_back(text("{\n", graph_json(*body), "\n}"));
    members.push_back(text("\"subgraphs\": [", joined(bodies), "]"));
  }
  return text("    {\n      ", joined(members, ",\n      "), "\n    }");
}

// The members of a graph's JSON object, without the braces.
std::string graph_json(const Symbol& symbol) {
  const Topology topology(symbol);
  std::vector<std::string> nodes;
  std::vector<std::string> variables;
  std::vector<std::string> first_entries = {"0"};
  for (const NodeRef& node : topology.nodes()) {
    if (node->is_variable()) variables.push_back(text(nodes.size()));
    nodes.push_back(node_json(topology, *node));
    first_entries.push_back(text(topology.first_entry(static_cast<int>(nodes.size()))));
  }
  std::vector<std::string> heads;
  for (const Entry& output : symbol.outputs) heads.push_back(entry_json(topology, output, false));
  return text("  \"nodes\": [\n", joined(nodes, ",\n"), "\n  ],\n  \"arg_nodes\": [", joined(variables),
              "],\n  \"node_row_ptr\": [", joined(first_entries), "],\n  \"heads\": [", joined(heads), "]");
}

}  // namespace

std::string symbol_to_json(const Symbol& symbol) {
  const std::string mode =
      is_numpy_shape() ? text(R"("is_np_shape": ["int", )", static_cast<int>(numpy_shape_mode()), "], ") : "";
  return text("{\n", graph_json(symbol), ",\n  \"attrs\": {", mode, R"("mxnet_version": ["int", )",
              mxnet_version, "]}\n}");
}

void save_symbol(const std::string& path, const Symbol& symbol) {
  AtomicFile file(path);
  file.write(symbol_to_json(symbol));
  file.commit();
}

}  // namespace mx

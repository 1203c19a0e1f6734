#include "json_document.h"
#include "mx/common/error.h"
#include "mx/common/file.h"
#include "mx/common/text_decoder.h"
#include "mx/formats/stand_ins.h"
#include "mx/formats/symbol_json.h"
#include "mx/symbol/absent_operators.h"
#include "upgrade.h"

namespace mx {
namespace {

using Json = nlohmann::json;

constexpr int deepest_subgraph = 16;
// One short node can claim a million outputs. A file may have this many, and one more for each of its bytes.
constexpr int64_t free_outputs = 1 << 21;

const Json& member(const Json& object, const char* key, Json::value_t type) {
  require(object.is_object() && object.contains(key), "\"", key, "\" is missing");
  const Json& value = object[key];
  require(value.type() == type, "\"", key, "\" must be of type ", Json(type).type_name(), ", not ",
          value.type_name());
  return value;
}

const Json& list(const Json& object, const char* key) { return member(object, key, Json::value_t::array); }

std::string word(const Json& object, const char* key) {
  return member(object, key, Json::value_t::string).get<std::string>();
}

// MXNet writes only strings, but people who edit a file write 3, true and [3, 3].
std::string attribute_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null()) return "None";
  if (value.is_primitive()) return value.dump();
  require(value.is_array() && std::ranges::all_of(value, &Json::is_primitive),
          "an attribute must be text, a number or a list of numbers");
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(attribute_text(item));
  return text(items);
}

const Definition& definition_of(const std::string& op, size_t subgraph_count) {
  if (const AbsentOperator* absent = find_absent_operator(op)) absent->refuse();
  const Definition& definition = definition_in_files(op);
  // MXNet's fused operators carry the nodes that they replaced.
  const bool is_fused = op.starts_with("_sg_") && subgraph_count == 1;
  require(is_fused || subgraph_count == definition.subgraph_names.size(),
          "it has the wrong number of subgraphs");
  return definition;
}

class GraphReader {
 public:
  GraphReader(const FileOrigin& origin, StandIns* stand_ins, int64_t& outputs_left, int depth = 0)
      : origin_(origin), stand_ins_(stand_ins), outputs_left_(outputs_left), depth_(depth) {
    require(depth <= deepest_subgraph, "subgraphs are nested more than ", deepest_subgraph, " deep");
  }

  Symbol read(const Json& graph) {
    for (const Json& node : list(graph, "nodes")) nodes_.push_back(read_node(node));
    Symbol symbol;
    for (const Json& head : list(graph, "heads")) {
      symbol.outputs.push_back(at_place([] { return "heads"; }, [&] { return read_entry(head); }));
    }
    return symbol;
  }

 private:
  // Only earlier nodes can be named, so a file cannot hold a cycle.
  const NodeRef& earlier_node(const Json& index) const {
    require(index.is_number_unsigned(), "a node must be given by its number");
    require(index.get<uint64_t>() < nodes_.size(), "node ", index.dump(), " does not come before it");
    return nodes_[index.get<size_t>()];
  }

  Entry read_entry(const Json& entry) const {
    require(entry.is_array() && entry.size() >= 2 && entry[1].is_number_unsigned(),
            "an input must be [node, output]");
    const NodeRef& node = earlier_node(entry[0]);
    if (stand_ins_ != nullptr) stand_ins_->provide_output(*node, entry[1].get<uint64_t>());
    require(entry[1].get<uint64_t>() < static_cast<uint64_t>(node->output_count()), node->place(),
            " has no output ", entry[1].dump());
    return {node, entry[1].get<int>()};
  }

  NodeRef read_node(const Json& json) const {
    auto node = std::make_shared<Node>();
    std::string op;
    Subgraphs subgraphs;
    at_place([&] { return label_of(*node); },
             [&] {
               node->name = word(json, "name");
               op = word(json, "op");
               // Oldest first: later ones win.
               for (const char* key : {"param", "attr", "attrs"}) {
                 if (!json.contains(key)) continue;
                 for (const auto& [name, value] : member(json, key, Json::value_t::object).items())
                   node->attributes[name] = attribute_text(value);
               }
               for (const Json& input : list(json, "inputs")) node->inputs.push_back(read_entry(input));
               if (json.contains("subgraphs")) {
                 for (const Json& body : list(json, "subgraphs"))
                   subgraphs.push_back(std::make_shared<const Symbol>(
                       GraphReader(origin_, stand_ins_, outputs_left_, depth_ + 1).read(body)));
               }
               if (json.contains("control_deps")) {
                 for (const Json& index : list(json, "control_deps"))
                   node->control_dependencies.push_back(earlier_node(index));
               }
             });
    if (op == "null") {
      finish_loaded_node(*node, nullptr, {}, origin_);
    } else {
      give_operator(*node, op, std::move(subgraphs));
    }
    outputs_left_ -= node->output_count();
    require(outputs_left_ >= 0, "the nodes have too many outputs; the limit is ", free_outputs,
            " and one for each byte of the file");
    return node;
  }

  void give_operator(Node& node, const std::string& op, Subgraphs subgraphs) const {
    try {
      const Definition* definition =
          at_place([&] { return label_of(node); }, [&] { return &definition_of(op, subgraphs.size()); });
      finish_loaded_node(node, definition, std::move(subgraphs), origin_);
    } catch (const Error& error) {
      if (stand_ins_ == nullptr) throw;
      // Without the layer's name, so that layers with one reason are reported together.
      const std::string message = error.what();
      const size_t name_length = message.starts_with(node.name) ? node.name.size() : 0;
      const std::string reason(trim(message.substr(message.find(':', name_length) + 1)));
      const AbsentOperator* absent = find_absent_operator(op);
      stand_ins_->replace(node, op, absent == nullptr ? reason : absent->explanation);
    }
  }

  std::string label_of(const Node& node) const {
    return node.name.empty() ? text("node ", nodes_.size()) : node.name;
  }

  FileOrigin origin_;
  StandIns* stand_ins_;  // null unless missing operators are allowed
  int64_t& outputs_left_;
  int depth_;
  std::vector<NodeRef> nodes_;
};

// Graph attributes look like "key": ["int", 10901].
int64_t graph_attribute(const Json& graph, const char* key, int64_t fallback) {
  if (!graph.contains("attrs") || !graph["attrs"].contains(key)) return fallback;
  const Json& pair = list(graph["attrs"], key);
  require(pair.size() == 2 && pair[1].is_number_integer(), "\"", key, R"(" must be ["int", NUMBER])");
  return pair[1].get<int64_t>();
}

SalvagedSymbol read_symbol(std::string_view json, StandIns* stand_ins) {
  const JsonDocument document(json);
  const Json& graph = document.root();
  require(graph.contains("nodes"), "this is JSON, but not a symbol: it has no \"nodes\"");
  const FileOrigin origin{graph_attribute(graph, "mxnet_version", FileOrigin().version),
                          graph_attribute(graph, "is_np_shape", 0) != 0};
  const bool has_version = origin.version != FileOrigin().version;
  int64_t outputs_left = free_outputs + std::ssize(json);
  return {GraphReader(origin, stand_ins, outputs_left).read(graph),
          has_version ? std::optional(origin.version) : std::nullopt};
}

bool may_be_json_object(std::string_view start) {
  if (TextDecoder::is_utf16(start)) return true;
  const std::string content = TextDecoder::decoded(start);
  return trim(content).empty() || trim(content).starts_with('{');
}

}  // namespace

Symbol symbol_from_json(std::string_view json) { return read_symbol(json, nullptr).symbol; }

SalvagedSymbol salvage_symbol(std::string_view json, StandIns& stand_ins) {
  return read_symbol(json, &stand_ins);
}

Symbol load_symbol(const std::string& path) {
  const std::string json = read_file(path, may_be_json_object);
  return at_place([&] { return path; }, [&] { return symbol_from_json(TextDecoder::decoded(json)); });
}

}  // namespace mx

#include "mx/common/error.h"
#include "mx/graph/registry.h"
#include "mx/symbol/node_setup.h"

namespace mx {

Node::~Node() {
  // The outermost destructor on this thread frees what the inner ones hand over.
  thread_local std::vector<NodeRef>* handed_over = nullptr;
  std::vector<NodeRef> pending;
  std::vector<NodeRef>& sink = handed_over == nullptr ? pending : *handed_over;
  try {
    for (Entry& input : inputs) sink.push_back(std::move(input.node));
    for (NodeRef& dependency : control_dependencies) sink.push_back(std::move(dependency));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the rest go with the members
  }
  if (handed_over != nullptr) return;
  handed_over = &pending;
  while (!pending.empty()) {
    const NodeRef last = std::move(pending.back());
    pending.pop_back();
  }
  handed_over = nullptr;
}

std::string Node::place() const { return is_variable() ? name : place_of(name, op->name()); }

std::string Entry::name() const {
  if (node->is_variable()) return node->name;
  if (const auto own = node->attributes.find(output_name_tag(output)); own != node->attributes.end())
    return own->second;
  const std::string& port = node->op->outputs()[output].name;
  return node->name.empty() ? port : text(node->name, "_", port);
}

std::string stored_key(const std::string& key) {
  return std::ranges::find(short_tags, key) == short_tags.end() ? key : text("__", key, "__");
}

void parse_operator(Node& node, const Definition& definition, size_t input_count, Subgraphs subgraphs) {
  Attributes settings;
  for (const auto& [key, value] : node.attributes) {
    if (!is_tag_key(key)) settings.emplace_back(key, value);
  }
  const std::string& counter = definition.count_attribute;
  if (!counter.empty() && !node.attributes.contains(counter))
    settings.emplace_back(counter, input_count + subgraphs.size());
  node.op = at_place([&] { return place_of(node.name, definition.name); },
                     [&] { return definition.create(std::move(settings), std::move(subgraphs)); });
}

NodeRef make_node(std::string_view op, std::string name, std::map<std::string, std::string> attributes,
                  std::vector<Entry> inputs, Subgraphs subgraphs) {
  auto node = std::make_shared<Node>();
  node->name = std::move(name);
  node->attributes = std::move(attributes);
  node->inputs = std::move(inputs);
  parse_operator(*node, Registry::get().at(op), node->inputs.size(), std::move(subgraphs));
  return node;
}

void set_operator(Node& node, OperatorRef op) {
  node.op = std::move(op);
  for (const auto& [key, value] : node.op->attributes()) node.attributes[key] = value;
}

void tag_type(Node& variable, const TensorType& type) {
  variable.attributes["__dtype__"] = text(static_cast<int>(type.dtype));
  if (type.shape.has_rank()) variable.attributes["__shape__"] = text(static_cast<const Dims&>(type.shape));
}

Entry make_missing_input(const Node& node, size_t input) {
  const std::string& port = node.op->inputs()[input].name;
  const Symbol variable = Symbol::variable(node.name.empty() ? port : text(node.name, "_", port));
  variable.head()->attributes = node.attributes;
  return variable.outputs[0];
}

void add_default_initializers(const Node& node) {
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const char* initializer = node.op->inputs()[input].initializer;
    Node& source = *node.inputs[input].node;
    if (initializer != nullptr && source.is_variable()) source.attributes.emplace("__init__", initializer);
  }
}

}  // namespace mx

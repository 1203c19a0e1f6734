#include "mx/common/error.h"
#include "mx/symbol/node_setup.h"
#include "mx/symbol/topology.h"

namespace mx {
namespace {

Entry single_output(const Symbol& input, const std::string& name) {
  require(input.outputs.size() == 1, "input ", name, " has ", input.outputs.size(),
          " outputs; pick one, as in symbol[0]");
  return input.outputs[0];
}

// For each of `names`, the input given for it, or an entry without a node.
std::vector<Entry> match_inputs(const std::vector<std::string>& names, std::span<const std::string> keys,
                                std::span<const Symbol> inputs) {
  if (keys.empty() && inputs.size() > names.size()) {
    fail("it takes ", names.size(), " inputs (", name_list(names), "), but got ", inputs.size());
  }
  std::vector<Entry> matched(names.size());
  if (keys.empty()) {
    for (size_t given = 0; given < inputs.size(); ++given)
      matched[given] = single_output(inputs[given], names[given]);
    return matched;
  }
  std::multimap<std::string_view, size_t> by_name;
  for (size_t index = 0; index < names.size(); ++index) by_name.emplace(names[index], index);
  for (size_t given = 0; given < inputs.size(); ++given) {
    const auto [first, last] = by_name.equal_range(keys[given]);
    if (first == last) fail("there is no input '", keys[given], "'; the inputs are ", name_list(names));
    for (auto place = first; place != last; ++place) {
      require(matched[place->second].node == nullptr, "input ", keys[given], " is given twice");
      matched[place->second] = single_output(inputs[given], keys[given]);
    }
  }
  return matched;
}

Symbol finish_atomic(const Node& atomic, const std::string& name, std::span<const std::string> keys,
                     std::span<const Symbol> inputs) {
  const auto node = std::make_shared<Node>(atomic);
  node->name = name;
  const Definition& definition = node->op->definition();
  const bool lacked_count = !definition.count_attribute.empty() &&
                            node->attributes.emplace(definition.count_attribute, text(inputs.size())).second;
  Subgraphs subgraphs;
  for (const std::string& subgraph : definition.subgraph_names) {
    require(keys.empty() && !inputs.empty(), node->place(), ": subgraph ", subgraph,
            " must be given, in order, before the inputs");
    subgraphs.push_back(std::make_shared<const Symbol>(inputs.front().deep_copy()));
    inputs = inputs.subspan(1);
  }
  if (lacked_count || !subgraphs.empty())
    parse_operator(*node, definition, inputs.size(), std::move(subgraphs));
  std::vector<std::string> names;
  for (const InputPort& port : node->op->inputs()) names.push_back(port.name);
  node->inputs = at_place([&] { return node->place(); }, [&] { return match_inputs(names, keys, inputs); });
  for (size_t input = 0; input < names.size(); ++input) {
    if (node->inputs[input].node == nullptr) node->inputs[input] = make_missing_input(*node, input);
  }
  add_default_initializers(*node);
  return outputs_of(node);
}

Symbol replace_variables(const Symbol& symbol, std::span<const std::string> keys,
                         std::span<const Symbol> inputs) {
  const std::vector<Entry> matched = match_inputs(symbol.variable_names(InputKind::all), keys, inputs);
  size_t next_variable = 0;
  return rebuild(symbol, [&](const Node& original, const Node& /*copy*/) -> std::vector<Entry> {
    if (!original.is_variable()) return {};
    const Entry& given = matched[next_variable++];
    return given.node ? std::vector{given} : std::vector<Entry>();
  });
}

std::string tag_of(const Node& node) {
  const auto tag = node.attributes.find("__subgraph_name__");
  return tag == node.attributes.end() ? std::string() : tag->second;
}

bool has_body_with_tag(const Node& node, const std::string& tag) {
  if (node.op == nullptr) return false;
  return std::ranges::any_of(node.op->subgraphs(), [&](const auto& body) {
    return std::ranges::any_of(Topology(*body).nodes(), [&](const NodeRef& inner) {
      return (!inner->is_variable() && tag_of(*inner) == tag) || has_body_with_tag(*inner, tag);
    });
  });
}

}  // namespace

Symbol rebuild(const Symbol& symbol,
               FunctionRef<std::vector<Entry>(const Node& original, Node& copy)> replace) {
  const Topology topology(symbol);
  std::vector<Entry> copies(topology.entry_count());
  for (const NodeRef& node : topology.nodes()) {
    const auto copy = std::make_shared<Node>(*node);
    for (Entry& input : copy->inputs) input = copies[topology.entry(input)];
    for (NodeRef& dependency : copy->control_dependencies)
      dependency = copies[topology.entry(*dependency)].node;
    const std::vector<Entry> replacement = replace(*node, *copy);
    for (int output = 0; output < node->output_count(); ++output) {
      copies[topology.entry(*node, output)] =
          replacement.empty() ? Entry{copy, output} : replacement.at(output);
    }
  }
  Symbol result;
  for (const Entry& output : symbol.outputs) result.outputs.push_back(copies[topology.entry(output)]);
  return result;
}

Symbol Symbol::atomic(const Definition& definition, const Attributes& attributes) {
  const auto node = std::make_shared<Node>();
  for (const Attribute& attribute : attributes) node->attributes[stored_key(attribute.key)] = attribute.value;
  parse_operator(*node, definition, 1);
  return outputs_of(node);
}

void Symbol::compose(const std::optional<std::string>& name, std::span<const std::string> keys,
                     std::span<const Symbol> inputs) {
  const Node* node = head();
  require(node == nullptr || !node->is_variable(), "a variable has no inputs to compose");
  if (node != nullptr && node->inputs.empty()) {
    *this = finish_atomic(*node, name.value_or(node->name), keys, inputs);
    return;
  }
  // A group has no node of its own to name, even if all its outputs now come from one of `inputs`.
  const bool is_renamed = name && node != nullptr;
  *this = replace_variables(*this, keys, inputs);
  if (is_renamed) head()->name = *name;
}

Symbol Symbol::deep_copy() const {
  return rebuild(*this, [](const Node& /*original*/, const Node& /*copy*/) { return std::vector<Entry>(); });
}

std::vector<Entry> cut_subgraph(Symbol& body) {
  require(!body.outputs.empty(), "the subgraph has no outputs");
  const std::string tag = tag_of(*body.outputs[0].node);
  const Topology whole(body);
  std::map<const Node*, Entry> original_of;
  // Composing copies nodes that were made outside, so what is computed from the body belongs to it too.
  std::vector<bool> is_inside(whole.nodes().size());
  for (const NodeRef& node : whole.nodes()) {
    // Tags are unique only within a process: the weights of a loaded loop may have this one too.
    const bool has_namesakes = has_body_with_tag(*node, tag);
    const auto comes_from_inside = [&](const Entry& input) {
      return is_inside[whole.index(*input.node)] && !(has_namesakes && input.node->is_variable());
    };
    is_inside[whole.index(*node)] =
        tag_of(*node) == tag || (!tag.empty() && std::ranges::any_of(node->inputs, comes_from_inside));
  }
  body = rebuild(body, [&](const Node& original, const Node& /*copy*/) {
    const NodeRef& shared = whole.nodes()[whole.index(original)];
    // Variables stay the very nodes that the graph around the body uses.
    if (original.is_variable()) {
      if (!is_inside[whole.index(original)]) original_of[&original] = {shared, 0};
      return outputs_of(shared).outputs;
    }
    std::vector<Entry> variables;
    for (int output = 0; !is_inside[whole.index(original)] && output < original.output_count(); ++output) {
      variables.push_back(Symbol::variable(Entry{shared, output}.name()).outputs[0]);
      original_of[variables.back().node.get()] = {shared, output};
    }
    return variables;
  });
  std::vector<Entry> cut;
  for (const NodeRef& variable : body.variables(InputKind::all)) {
    if (const auto found = original_of.find(variable.get()); found != original_of.end())
      cut.push_back(found->second);
  }
  return cut;
}

Symbol bypass(const Symbol& symbol, FunctionRef<bool(const Node&)> is_dropped) {
  return rebuild(symbol, [&](const Node& original, const Node& copy) {
    return !original.is_variable() && is_dropped(original) ? copy.inputs : std::vector<Entry>();
  });
}

}  // namespace mx

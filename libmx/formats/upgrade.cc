#include "upgrade.h"

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/common/shape_mode.h"
#include "mx/symbol/node_setup.h"

namespace mx {
namespace {

// "weight_lr_mult" on an operator is "__lr_mult__" on the variable that feeds its weight.
struct InputTag {
  std::string input;
  std::string key;
  std::string value;
};

void spell_out_short_tags(Node& node) {
  for (const std::string_view tag : short_tags) {
    if (auto entry = node.attributes.extract(std::string(tag)))
      node.attributes[stored_key(entry.key())] = entry.mapped();
  }
}

std::vector<InputTag> take_input_tags(Node& node) {
  std::vector<InputTag> tags;
  std::erase_if(node.attributes, [&](const auto& attribute) {
    const auto& [key, value] = attribute;
    const auto* tag = std::ranges::find_if(
        short_tags, [&](std::string_view name) { return key.ends_with(text("_", name)); });
    if (tag == short_tags.end()) return false;
    tags.push_back({key.substr(0, key.size() - tag->size() - 1), text("__", *tag, "__"), value});
    return true;
  });
  return tags;
}

void move_to_input(const Node& node, const InputTag& tag) {
  const std::vector<InputPort>& ports = node.op->inputs();
  const auto port = std::ranges::find(ports, tag.input, &InputPort::name);
  require(port != ports.end(), "it sets ", tag.key, " for '", tag.input, "', which is not one of its inputs");
  Node& source = *node.inputs[port - ports.begin()].node;
  if (source.is_variable()) source.attributes[tag.key] = tag.value;
}

void respell_unknown_sizes(Node& variable) {
  const auto shape = variable.attributes.find("__shape__");
  if (shape == variable.attributes.end() || is_none(shape->second)) return;
  Dims dims = parse_dims(shape->second);
  if (std::ranges::find(dims, 0) == dims.end()) return;
  std::ranges::replace(dims, 0, unknown_size);
  shape->second = text(dims);
}

}  // namespace

void finish_loaded_node(Node& node, const Definition* definition, Subgraphs subgraphs,
                        const FileOrigin& origin) {
  spell_out_short_tags(node);
  if (definition == nullptr) {
    require(node.inputs.empty(), "variable ", node.name, " has inputs");
    if (is_numpy_shape() && !origin.is_numpy_shape) respell_unknown_sizes(node);
    return;
  }

  const std::vector<InputTag> input_tags = take_input_tags(node);
  // An axis of -1 once meant all axes.
  if (origin.version < 905 && (definition->name == "argmax" || definition->name == "argmin")) {
    std::erase_if(node.attributes, [](const auto& attribute) {
      return attribute.first == "axis" && attribute.second == "-1";
    });
  }
  parse_operator(node, *definition, node.inputs.size(), std::move(subgraphs));
  at_place([&] { return node.place(); },
           [&] {
             // Auxiliary states were not always inputs.
             constexpr size_t most_missing = 16;
             const bool may_lack =
                 origin.version < 900 && node.op->inputs().size() <= node.inputs.size() + most_missing;
             while (may_lack && node.inputs.size() < node.op->inputs().size()) {
               node.inputs.push_back(make_missing_input(node, node.inputs.size()));
             }
             node.op->check_input_count(node.inputs.size());
             for (const InputTag& tag : input_tags) move_to_input(node, tag);
           });
  if (origin.version < 904) add_default_initializers(node);
}

}  // namespace mx

#include "conversions.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/graph/registry.h"
#include "mx/ndarray/invoke.h"
#include "mx/operator/onnx.h"
#include "mx/symbol/node_setup.h"
#include "weight_rounding.h"

namespace mx::quantizer {
namespace {

NodeRef onnx_node(const char* op, std::string name, std::vector<Entry> inputs,
                  std::map<std::string, std::string> attributes = {}) {
  Dims positions(inputs.size(), 0);
  std::iota(positions.begin(), positions.end(), 0);
  attributes["inputs"] = text(positions);
  return make_node(text(onnx_prefix, op), std::move(name), std::move(attributes), std::move(inputs));
}

Entry literal(std::string name, const View& value) {
  const NodeRef node = Symbol::variable(std::move(name)).outputs[0].node;
  set_operator(*node, constant_operator(value));
  return {node};
}

/// Quantises `value` and dequantises it.
Entry rounded(const Entry& value, const std::string& name, float scale, uint8_t zero_point) {
  std::vector<Entry> parts = {value, literal(name + "_scale", view_of(&scale)),
                              literal(name + "_zero_point", view_of(&zero_point))};
  parts[0] = {onnx_node("QuantizeLinear", name + "_quantize", parts)};
  return {onnx_node("DequantizeLinear", name + "_dequantize", parts)};
}

Entry rounded(const Entry& value, const std::string& name, const Range& range) {
  const auto scale = static_cast<float>((double{range.highest} - range.lowest) / 255);
  if (!std::isnormal(scale)) return rounded(value, name, 1, 0);
  return rounded(value, name, scale,
                 static_cast<uint8_t>(std::min(255.0F, std::round(-range.lowest / scale))));
}

/// Rows of whole numbers up to 127, and the scale of each. One scale for all would let a row with an outlier
/// spoil the others, and make a result depend on the rest of its batch.
struct ScaledRows {
  ScaledRows(const Entry& rows, const std::string& name) {
    const auto step = [&](const char* op, const char* result, const Entry& first, const auto& number) {
      return Entry{onnx_node(op, text(name, "_", result), {first, literal(text(name, "_", op), number)})};
    };
    const int64_t last_axis = -1;
    const float levels = 127;
    const float least = 1e-30F;  // for a row of zeros
    scales = step("ReduceMax", "largest", {onnx_node("Abs", name + "_magnitudes", {rows})},
                  view_of(&last_axis, {1}));
    scales = step("Max", "scales", step("Div", "steps", scales, view_of(&levels)), view_of(&least));
    integers = rounded({onnx_node("Div", name + "_levels", {rows, scales})}, name, 1, 128);
  }

  Entry scales;
  Entry integers;
};

/// Lets the node that `finish` makes give the result of `layer`, under its name.
NodeRef followed_by(const NodeRef& layer, FunctionRef<NodeRef(const std::string& name)> finish) {
  auto output_name = layer->attributes.extract(output_name_tag(0));
  const NodeRef last = finish(std::exchange(layer->name, layer->name + "_int8"));
  last->attributes.insert(std::move(output_name));
  return last;
}

size_t data_inputs(const Node& node) {
  const Part part = part_of(node);
  if (part == Part::sum || part == Part::selection) return node.inputs.size();
  return part == Part::activation || part == Part::average ? 1 : 0;
}

}  // namespace

IntegerRegion::IntegerRegion(const FloatNetwork& network, const Choice& chosen) : network_(network) {
  std::set<const Node*> is_at_hand;  // as integers
  for (const size_t number : chosen) {
    const Layer& layer = network.layers[number];
    if (layer.part == Part::lookup) continue;
    products_.insert(layer.node.get());
    is_at_hand.insert({layer.node.get(), layer.node->inputs[0].node.get()});
  }
  std::vector<const Node*> candidates;
  for (const NodeRef& node : network.topology().nodes()) {
    const auto inputs = std::span(node->inputs).first(std::min(data_inputs(*node), node->inputs.size()));
    if (inputs.empty() || !std::ranges::all_of(inputs, [&](const Entry& input) {
          return is_at_hand.contains(input.node.get());
        }))
      continue;
    is_at_hand.insert(node.get());
    candidates.push_back(node.get());
  }
  std::set<const Node*> is_wanted;
  for (const Node* product : products_) is_wanted.insert(product->inputs[0].node.get());
  for (const Node* node : std::views::reverse(candidates)) {
    if (!is_wanted.contains(node)) continue;
    between_.insert(node);
    for (size_t input = 0; input < data_inputs(*node); ++input)
      is_wanted.insert(node->inputs[input].node.get());
  }
}

bool IntegerRegion::rounds(const Node& reader, size_t input) const {
  if (products_.contains(&reader)) return input == 0;
  if (!between_.contains(&reader) || input >= data_inputs(reader)) return false;
  return part_of(reader) != Part::activation || network_.readers(reader.inputs[0]).size() > 1;
}

Entry IntegerRegion::owner_of_range(Entry value) const {
  const Topology& topology = network_.topology();
  while (network_.readers(value).size() == 1) {
    const Node* const reader = network_.readers(value)[0];
    if (!between_.contains(reader) || part_of(*reader) != Part::selection) break;
    value = {topology.nodes()[topology.index(*reader)]};
  }
  return value;
}

const std::vector<Entry>& Converter::weight_of(const Layer& layer) {
  const Entry& variable = layer.node->inputs[layer.weight_input];
  std::vector<Entry>& parts = weights_[{variable.node.get(), layer.scale_axis}];
  if (!parts.empty()) return parts;
  const auto [integers, scales] =
      at_place([&] { return "the weight of " + layer.node->name; },
               [&] { return round_weight(network_.weight(variable), layer.scale_axis); });
  const std::string& name = variable.node->name;
  return parts = {network_.add_weight(name + "_int8", integers), network_.add_weight(name + "_scale", scales),
                  network_.add_weight(name + "_zero_point", zeros({scales.shape(), DType::int8}, {}))};
}

NodeRef Converter::with_integer_weight(const Layer& layer, const NodeRef& copy) {
  std::vector<Entry> parts = weight_of(layer);
  if (layer.part != Part::lookup) {
    copy->inputs[1] = {onnx_node("DequantizeLinear", copy->name + "_weight_dequantize", parts,
                                 {{"axis", text(layer.scale_axis)}})};
    return copy;
  }
  // Only the rows that are looked up are dequantised.
  return followed_by(copy, [&](const std::string& name) {
    copy->inputs[layer.weight_input] = std::exchange(parts[0], {copy});
    if (copy->op->name() == "Embedding") {
      std::swap(copy->inputs[0], copy->inputs[1]);
      copy->attributes.clear();
      parse_operator(*copy, Registry::get().at("take"), 2);
    }
    return onnx_node("DequantizeLinear", name, parts, {{"axis", "-1"}});
  });
}

// The scales come after the product, and so the bias must come after them.
NodeRef Converter::with_scaled_rows(const Layer& layer, const NodeRef& copy) {
  const bool is_classic = copy->op->name() == "FullyConnected";
  Entry& data = copy->inputs[0];
  if (is_classic && parse_bool(copy->op->setting("flatten")))
    data = {onnx_node("Flatten", copy->name + "_rows", {data})};
  const ScaledRows rows(data, copy->name + "_data");
  data = rows.integers;
  return followed_by(with_integer_weight(layer, copy), [&](const std::string& name) {
    if (copy->inputs.size() == 2) return onnx_node("Mul", name, {{copy}, rows.scales});
    Entry bias = copy->inputs[2];
    copy->inputs.pop_back();
    copy->attributes[is_classic ? "no_bias" : "inputs"] = is_classic ? "True" : "(0, 1)";
    parse_operator(*copy, copy->op->definition(), 2);
    // Old checkpoints hold it as a column.
    if (const NDArray saved = network_.weight(bias); is_classic && !saved.is_none())
      bias = network_.add_weight(bias.name() + "_vector", saved.reshaped({saved.shape().elements()}));
    return onnx_node("Add", name, {{onnx_node("Mul", name + "_scaled", {{copy}, rows.scales})}, bias});
  });
}

Symbol Converter::convert(const Choice& chosen, const Calibration* calibration,
                          std::span<const Entry> outputs) {
  const Topology& topology = network_.topology();
  const IntegerRegion region(network_, chosen);
  std::map<const Node*, const Layer*> layers;
  for (const size_t number : chosen) layers[network_.layers[number].node.get()] = &network_.layers[number];
  std::vector<NodeRef> copies;
  std::map<int, Entry> roundings;
  const auto copy_of = [&](const Entry& value) {
    return Entry{copies[topology.index(*value.node)], value.output};
  };
  const auto rounded_copy_of = [&](const Entry& value) {
    Entry& made = roundings[topology.entry(value)];
    if (!made.node)
      made = rounded(copy_of(value), value.name(),
                     calibration->at(topology.entry(region.owner_of_range(value))));
    return made;
  };
  for (const NodeRef& node : topology.nodes()) {
    NodeRef copy = std::make_shared<Node>(*node);
    for (NodeRef& earlier : copy->control_dependencies) earlier = copy_of({earlier}).node;
    for (size_t input = 0; input < node->inputs.size(); ++input) {
      const bool rounds = calibration != nullptr && region.rounds(*node, input);
      copy->inputs[input] = rounds ? rounded_copy_of(node->inputs[input]) : copy_of(node->inputs[input]);
    }
    if (layers.contains(node.get())) {
      const Layer& layer = *layers[node.get()];
      const bool is_dynamic = calibration == nullptr && layer.part == Part::dense;
      copy = is_dynamic ? with_scaled_rows(layer, copy) : with_integer_weight(layer, copy);
    }
    copies.push_back(copy);
  }
  Symbol converted;
  std::ranges::transform(outputs, std::back_inserter(converted.outputs), copy_of);
  return converted;
}

}  // namespace mx::quantizer

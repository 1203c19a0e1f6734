#include "mx/symbol/quantization.h"

#include <ranges>

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/symbol/node_setup.h"
#include "mx/symbol/topology.h"

namespace mx {
namespace {

using Entries = std::vector<Entry>;
using NodeAttributes = std::map<std::string, std::string>;

// Calibration finds by these names which value of the float graph a node quantises.
constexpr std::string_view quantize_suffix = "_quantize";
constexpr std::string_view requantize_prefix = "requantize_";

// The quantised form of an operator that loses nothing in 8 bits, or null.
const char* form_that_keeps_bytes(const Node& node) {
  const std::string& name = node.op->name();
  if (name == "Flatten") return "_contrib_quantized_flatten";
  if (name == "Concat") return "_contrib_quantized_concat";
  if (name == "Activation" && node.op->setting("act_type") == "relu") return "_contrib_quantized_act";
  if (name == "Pooling" && node.op->setting("pool_type") == "max") return "_contrib_quantized_pooling";
  return nullptr;
}

/// Changes the nodes of a symbol. Each value is converted only when a reader needs its other form.
class SymbolQuantizer {
 public:
  SymbolQuantizer(const Symbol& symbol, const QuantizationPolicy& policy)
      : policy_(policy), topology_(symbol), forms_(topology_.entry_count()), result_{symbol} {}

  QuantizedSymbol run() && {
    for (const NodeRef& node : topology_.nodes()) {
      if (node->is_variable() || (!is_excluded(*node) && replace(node))) continue;
      for (Entry& input : node->inputs) input = floats(input);
    }
    for (Entry& output : result_.symbol.outputs) output = floats(output);
    return std::move(result_);
  }

 private:
  struct Forms {
    Entry floats;
    Entries integers;  ///< With the two ends of their range.
    bool is_made_as_integers = false;
  };

  Forms& forms(const Entry& value) { return forms_[topology_.entry(value)]; }
  const char* out_type() const { return policy_.allows_unsigned ? "auto" : "int8"; }

  // A fused node goes by the names of all that it holds, and by the operator of the first.
  bool is_excluded(const Node& node) const {
    std::vector<const Node*> layers = {&node};
    for (const auto& subgraph : node.op->subgraphs()) {
      const Topology inner(*subgraph);
      for (const NodeRef& layer : inner.nodes()) {
        if (!layer->is_variable()) layers.push_back(layer.get());
      }
    }
    const auto by_name = [&](const Node* layer) { return policy_.excluded_nodes.contains(layer->name); };
    const auto by_operator = [&](const Node* layer) {
      return policy_.excluded_operators.contains(layer->op->name());
    };
    return std::ranges::any_of(layers, by_name) ||
           std::ranges::any_of(layers | std::views::take(2), by_operator);
  }

  Entry floats(const Entry& value) {
    Forms& known = forms(value);
    if (!known.floats.node && known.is_made_as_integers)
      known.floats = {make_node("_contrib_dequantize", value.node->name + "_dequantize", {}, known.integers)};
    return known.floats.node ? known.floats : value;
  }

  const Entries& integers(const Entry& value, bool is_parameter) {
    Entries& known = forms(value).integers;
    if (!known.empty()) return known;
    const std::string name = text(value.name(), quantize_suffix);
    // MXNet's Python package fills in only the variables with such names.
    if (is_parameter && policy_.parameters.contains(value.name()) &&
        (value.name().ends_with("weight") || value.name().ends_with("bias"))) {
      for (const char* part : {"", "_min", "_max"}) known.push_back(Symbol::variable(name + part).outputs[0]);
      return known;
    }
    if (!is_parameter) result_.calibrated_values.push_back(value.name());
    return known = outputs_of(make_node("_contrib_quantize_v2", name,
                                        {{"out_type", is_parameter ? "int8" : out_type()}}, {floats(value)}))
                       .outputs;
  }

  // Returns the outputs of the quantised node.
  Entries apply(const Node& node, const std::string& op, NodeAttributes added, bool takes_float_parameters) {
    Entries inputs;
    Entries ranges;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const bool is_parameter = node.op->inputs()[input].is_parameter;
      const Entries parts = is_parameter && takes_float_parameters
                                ? Entries{floats(node.inputs[input])}
                                : integers(node.inputs[input], is_parameter);
      inputs.push_back(parts[0]);
      ranges.insert(ranges.end(), parts.begin() + 1, parts.end());
    }
    inputs.insert(inputs.end(), ranges.begin(), ranges.end());
    added.insert(node.attributes.begin(), node.attributes.end());
    return outputs_of(make_node(op, "quantized_" + node.name, added, inputs, node.op->subgraphs())).outputs;
  }

  Entries requantized(const NodeRef& node, const Entries& sums) {
    result_.calibrated_values.push_back(node->name + "_output");
    return outputs_of(make_node("_contrib_requantize", text(requantize_prefix, node->name),
                                {{"out_type", out_type()}}, sums))
        .outputs;
  }

  // Returns false if the node is to stay as it is.
  bool replace(const NodeRef& node) {
    const std::string& name = node->op->name();
    const bool is_fused = name == fused_convolution || name == fused_dense;
    if (is_fused && parse_bool(node->op->setting("quantized"))) return false;
    Forms& made = forms({node, 0});
    const auto is_in_bytes = [&](const Entry& input) { return forms(input).is_made_as_integers; };
    if (name == fused_dense) {
      NodeAttributes added = {{"quantized", "true"}, {"enable_float_output", "true"}};
      if (policy_.is_channel_wise) added["channel_wise_quantize"] = "true";
      made.floats = apply(*node, name, added, policy_.is_channel_wise)[0];
      return true;
    }
    if (name == fused_convolution) {
      made.integers = requantized(node, apply(*node, name, {{"quantized", "true"}}, true));
    } else if (name == "Convolution") {
      made.integers = requantized(node, apply(*node, "_contrib_quantized_conv", {}, false));
    } else if (name == "FullyConnected") {
      made.integers = requantized(node, apply(*node, "_contrib_quantized_fully_connected", {}, false));
    } else if (const char* op = form_that_keeps_bytes(*node);
               op && std::ranges::all_of(node->inputs, is_in_bytes)) {
      made.integers = apply(*node, op, {}, false);
    }
    return made.is_made_as_integers = !made.integers.empty();
  }

  const QuantizationPolicy& policy_;
  const Topology topology_;
  std::vector<Forms> forms_;  // by entry
  QuantizedSymbol result_;
};

std::optional<std::string> value_quantized_by(const Node& node) {
  if (node.is_variable()) return std::nullopt;
  if (node.op->name() == "_contrib_quantize_v2" && node.name.ends_with(quantize_suffix))
    return node.name.substr(0, node.name.size() - quantize_suffix.size());
  if (node.op->name() == "_contrib_requantize" && node.name.starts_with(requantize_prefix))
    return node.name.substr(requantize_prefix.size()) + "_output";
  return std::nullopt;
}

}  // namespace

QuantizedSymbol quantize_symbol(const Symbol& symbol, const QuantizationPolicy& policy) {
  return SymbolQuantizer(symbol.deep_copy(), policy).run();
}

Symbol calibrate_symbol(const Symbol& quantized,
                        const std::map<std::string, std::pair<float, float>>& ranges) {
  const Symbol result = quantized.deep_copy();
  const Topology topology(result);
  std::set<const Node*> needless;
  for (const NodeRef& node : topology.nodes()) {
    const std::optional<std::string> value = value_quantized_by(*node);
    const auto range = value ? ranges.find(*value) : ranges.end();
    if (range == ranges.end()) continue;
    // A fused convolution that knows its range rounds to 8 bits by itself.
    Node& source = *node->inputs[0].node;
    const bool is_fused = node->inputs.size() == 3 && source.op && source.op->name() == fused_convolution;
    if (is_fused) needless.insert(node.get());
    Node& target = is_fused ? source : *node;
    target.attributes["min_calib_range"] = text(range->second.first);
    target.attributes["max_calib_range"] = text(range->second.second);
    parse_operator(target, target.op->definition(), target.inputs.size(), target.op->subgraphs());
  }
  return bypass(result, [&](const Node& node) { return needless.contains(&node); });
}

}  // namespace mx

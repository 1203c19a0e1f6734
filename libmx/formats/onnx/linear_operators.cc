#include "linear_operators.h"

#include <algorithm>
#include <span>

namespace mx::onnx_file {
namespace {

constexpr std::string_view linear_operators[] = {
    "QLinearAdd",       "QLinearAveragePool", "QLinearConcat",  "QLinearGlobalAveragePool",
    "QLinearLeakyRelu", "QLinearMul",         "QLinearSigmoid", "QLinearSoftmax"};

std::string attribute_or(const NodeMessage& node, std::string_view key, const char* fallback) {
  return node.attributes.contains(key) ? node.attributes.at(key).text : fallback;
}

}  // namespace

std::vector<NodeMessage> spell_out_linear(const NodeMessage& node,
                                          FunctionRef<std::string_view(std::string_view)> new_name) {
  const bool is_gemm = node.op == "QGemm";
  if (node.domain != "com.microsoft" || (!is_gemm && std::ranges::count(linear_operators, node.op) == 0) ||
      attribute_or(node, "channels_last", "0") != "0")
    return {};
  // Each operand comes with its scale and zero point, and the result's two come last.
  Names inputs = node.inputs;
  if (is_gemm) inputs.resize(9);
  if (inputs.size() < 5) return {};
  if (node.op == "QLinearConcat") std::rotate(inputs.begin(), inputs.begin() + 2, inputs.end());
  const std::span coding = std::span(inputs).last(2);
  const bool gives_floats = is_gemm && coding[0].empty();
  // Without its zero point, the result's dtype is not known yet.
  if (!is_gemm && inputs.size() % 3 != 2) return {};
  if (!gives_floats && coding[1].empty()) return {};

  std::vector<NodeMessage> nodes;
  const auto add = [&](std::string_view op, Names operands, AttributeMessages attributes = {}) {
    const std::string_view name = new_name(op);
    nodes.push_back({.name = name,
                     .op = op,
                     .inputs = std::move(operands),
                     .outputs = {name},
                     .attributes = std::move(attributes)});
    return name;
  };
  AttributeMessages attributes = node.attributes;
  for (const char* own : {"channels_last", "opset"}) attributes.erase(own);
  const std::string weight_axis = attribute_or(node, "transB", "0") == "0" ? "1" : "0";
  Names operands;
  for (size_t first = 0; first + 5 <= inputs.size(); first += 3)
    operands.push_back(add("DequantizeLinear", {inputs[first], inputs[first + 1], inputs[first + 2]},
                           {{"axis", {weight_axis}}}));
  if (is_gemm && !inputs[6].empty()) {
    operands.push_back(
        add("DequantizeLinear", {inputs[6], add("Mul", {inputs[1], inputs[4]})}, {{"axis", {"-1"}}}));
    attributes["beta"].text = attribute_or(node, "alpha", "1.0");
  }
  const std::string_view result =
      add(node.op.substr(is_gemm ? 1 : std::size("QLinear") - 1), operands, attributes);
  if (!gives_floats) add("QuantizeLinear", {result, coding[0], coding[1]});
  nodes.back().outputs = node.outputs;
  return nodes;
}

}  // namespace mx::onnx_file

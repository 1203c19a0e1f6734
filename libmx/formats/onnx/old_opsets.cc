#include "old_opsets.h"

#include "mx/common/parse.h"

namespace mx::onnx_file {
namespace {

struct MovedAttribute {
  std::string_view op;
  std::string_view name;
  size_t position;
};

constexpr MovedAttribute moved_attributes[] = {
    {"Clip", "min", 1},   {"Clip", "max", 2},      {"Dropout", "ratio", 1}, {"Pad", "pads", 1},
    {"Pad", "value", 2},  {"Reduce", "axes", 1},   {"Resize", "scales", 2}, {"Slice", "starts", 1},
    {"Slice", "ends", 2}, {"Slice", "axes", 3},    {"Split", "split", 1},   {"Squeeze", "axes", 1},
    {"TopK", "k", 1},     {"Unsqueeze", "axes", 1}};

void upgrade_resize(NodeMessage& node) {
  node.op = "Resize";
  if (node.inputs.size() == 2) node.inputs.insert(node.inputs.begin() + 1, "");
  node.attributes["coordinate_transformation_mode"].text = "asymmetric";
  node.attributes["nearest_mode"].text = "floor";
  std::string& mode = node.attributes["mode"].text;
  mode = mode.ends_with("linear") ? "linear" : mode.empty() ? "nearest" : mode;
}

// It took its axis and all after it as one.
Written old_softmax(std::string_view op, const Written& x, const std::string* axis_text) {
  const int64_t axis = axis_text == nullptr ? 1 : parse_integer(*axis_text);
  if (axis == -1 || (!x.shapes.empty() && x.shapes[0].rank() == axis + 1)) return node(op, {x});
  return node("Reshape", {node(op, {node("Flatten", {x}, {{"axis", axis}})}), node("Shape", {x})});
}

// It rounded up along the axes that shrink.
Written old_nearest_resize(const Written& x, Written scales, const Attributes& attributes) {
  scales.dtype = DType::float32;  // which a value in a body does not know
  const Written one = number(scales, 1);
  const Written shrunk =
      node("Resize", {x, {}, node("Min", {scales, one})}, with(attributes, {{"nearest_mode", "ceil"}}));
  return node("Resize", {shrunk, {}, node("Max", {scales, one})}, attributes);
}

}  // namespace

MovedAttributes upgrade_node(NodeMessage& node, int64_t opset) {
  if (node.op == "Upsample" || (node.op == "Resize" && opset < 11)) upgrade_resize(node);
  if (node.op == "Scatter") node.op = "ScatterElements";
  if (node.op == "RoiAlign" && opset < 16)
    node.attributes["coordinate_transformation_mode"].text = "output_half_pixel";
  if (node.op == "BatchNormalization")
    node.attributes.erase("spatial");  // the shapes of the statistics tell it
  if (node.op == "Split" && node.inputs.size() == 1 && !node.attributes.contains("split"))
    node.attributes["num_outputs"].text = text(node.outputs.size());

  MovedAttributes moved;
  for (const auto& [op, name, position] : moved_attributes) {
    if (!node.op.starts_with(op) || !node.attributes.contains(name)) continue;
    const std::string value = node.attributes.extract(name).mapped().text;
    // An empty list of axes meant the same as none.
    if (value != "()") moved.emplace_back(position, op == "TopK" ? "(" + value + ")" : value);
  }
  return moved;
}

Written write_with_old_meaning(std::string_view op, int64_t opset, WrittenList inputs,
                               const Attributes& attributes) {
  if (opset < 13 && (op.ends_with("Softmax") || op == "Hardmax"))
    return old_softmax(op, inputs.at(0), find_attribute(attributes, "axis"));
  const std::string* const mode = find_attribute(attributes, "mode");
  if (opset == 10 && op == "Resize" && mode != nullptr && *mode == "nearest")
    return old_nearest_resize(inputs.at(0), inputs.at(2), attributes);
  if (opset >= 11 || (op != "Clip" && op != "Pad") || inputs.at(0).dtype == DType::float32) return {};
  // The bounds and the value to pad with were float32 for all data.
  for (size_t index = op == "Pad" ? 2 : 1; index < inputs.size(); ++index) {
    if (!inputs[index].name.empty()) inputs[index] = node("CastLike", {inputs[index], inputs[0]});
  }
  return node(op, inputs, attributes);
}

}  // namespace mx::onnx_file

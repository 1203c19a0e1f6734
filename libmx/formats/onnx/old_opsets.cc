#include "old_opsets.h"

#include "mx/common/text.h"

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

}  // namespace mx::onnx_file

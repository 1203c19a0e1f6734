#pragma once

#include "graph_writer.h"

namespace mx::onnx_file {

/// The attributes of `node` that are inputs from `onnx_base_opset` on, with their positions.
using MovedAttributes = std::vector<std::pair<size_t, std::string>>;

/// Gives a node of `opset` the form that it has in `onnx_base_opset`.
MovedAttributes upgrade_node(NodeMessage& node, int64_t opset);

/// What an upgraded node meant in `opset`, or nothing if it means the same in `onnx_base_opset`.
Written write_with_old_meaning(std::string_view op, int64_t opset, WrittenList inputs,
                               const Attributes& attributes);

}  // namespace mx::onnx_file

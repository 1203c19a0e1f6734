#pragma once

#include "messages.h"

namespace mx::onnx_file {

/// The attributes of `node` that are inputs from `onnx_base_opset` on, with their positions.
using MovedAttributes = std::vector<std::pair<size_t, std::string>>;

/// Gives a node of `opset` the form that it has in `onnx_base_opset`.
MovedAttributes upgrade_node(NodeMessage& node, int64_t opset);

}  // namespace mx::onnx_file

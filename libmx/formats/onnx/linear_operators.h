#pragma once

#include "messages.h"

namespace mx::onnx_file {

/// The standard nodes that do what one of ONNX Runtime's own QLinear operators does, which its quantiser
/// writes beside QLinearConv. Empty for any other node. `new_name(role)` names a value or a node, for good.
std::vector<NodeMessage> spell_out_linear(const NodeMessage& node,
                                          FunctionRef<std::string_view(std::string_view)> new_name);

}  // namespace mx::onnx_file

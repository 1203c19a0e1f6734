#pragma once

#include <map>
#include <memory>
#include <vector>

#include "mx/common/function_ref.h"
#include "mx/common/shape.h"
#include "mx/common/text.h"

/// \file
/// The messages of onnx.proto, as far as libmx reads them. They point into the file's bytes.

namespace mx::onnx_file {

inline constexpr int deepest_nesting = 16;  // as for the subgraphs of a saved symbol

/// On a node: the number of axes that its file declares for an output of the model.
inline std::string rank_tag(int output) { return text("__rank", output, "__"); }

struct Tensor {
  std::string_view name;
  int64_t dtype = 0;
  Dims shape;
  std::string_view message;  ///< For values that are listed one by one.
  std::string_view raw;
  std::map<std::string_view, std::string_view> external;
};

struct GraphMessage;

struct AttributeMessage {
  /// As a symbol has it: 1, 1.0, word, or a tuple of one of those.
  std::string text;
  std::shared_ptr<const Tensor> tensor;
  std::shared_ptr<const GraphMessage> graph;
  std::string_view reference;  ///< In a function: the caller's attribute that it stands for.
};

using AttributeMessages = std::map<std::string_view, AttributeMessage>;
using Names = std::vector<std::string_view>;

struct NodeMessage {
  std::string_view name;
  std::string_view domain;
  std::string_view op;
  std::string_view overload;
  Names inputs;  ///< Empty names stand for those that are left out.
  Names outputs;
  AttributeMessages attributes;
};

struct ValueInfo {
  std::string_view name;
  bool is_tensor = false;
  int64_t dtype = 0;
  Shape shape = Shape::unknown();
};

struct GraphMessage {
  std::vector<NodeMessage> nodes;
  std::vector<std::shared_ptr<const Tensor>> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

/// `call` has its name, its formal inputs and outputs, and the defaults of its attributes.
struct FunctionMessage {
  NodeMessage call;
  std::vector<NodeMessage> nodes;
  int64_t opset = 0;
};

struct ModelMessage {
  int64_t opset = 0;
  std::shared_ptr<const GraphMessage> graph;
  std::vector<FunctionMessage> functions;
};

/// The text of a float attribute, which must not look like an integer.
std::string float_text(double number);

ModelMessage parse_model(std::string_view bytes);

/// Calls one of the functions with each of the values that `tensor` lists one by one.
void for_each_listed(const Tensor& tensor, FunctionRef<void(int64_t)> integer,
                     FunctionRef<void(double)> real);

}  // namespace mx::onnx_file

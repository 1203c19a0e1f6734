#pragma once

#include "model_file.h"
#include "mx/formats/onnx.h"

namespace mx::onnx_file {

/// Makes the nodes of a symbol, and settles how each is evaluated.
///
/// A value is static if it follows from sizes and small tensors alone. Inference computes the static values
/// that sizes depend on. An operator whose sizes depend on other values runs on the host, between compiled
/// segments.
class SymbolBuilder {
 public:
  SymbolBuilder(ModelFile& file, StandIns& stand_ins) : file_(file), stand_ins_(stand_ins) {}

  /// An input of the model.
  Entry input(const ValueInfo& info, size_t position);
  /// An input of a body. `outer` is the value that it always stands for, if there is one.
  Entry body_input(std::string_view name, size_t position, const Entry& outer = {});
  /// A weight or a constant. `is_literal` if it comes from a node, and not from an initializer.
  Entry tensor(const Tensor& source, std::string_view name, bool is_literal);
  Entry constant(const View& values, std::string_view name);
  /// The same from the text of an attribute.
  Entry constant(const std::string& value, std::string_view name);
  /// Gives `node`, which has its inputs and attributes, the operator `op`. `positions` are those of the
  /// inputs.
  void finish(const NodeRef& node, std::string_view op, const Dims& positions, size_t outputs,
              Subgraphs bodies = {});

  /// Whether it is a tensor without elements.
  bool is_empty(const Entry& value) const;
  OnnxModel take_model(Symbol symbol) const;

  /// `wanted` as valid text that is not yet taken.
  std::string unique_name(std::string_view wanted);

 private:
  struct Facts {
    NodeRef node;  // so that its address is not used again
    bool is_static = false;
    bool is_inferred = false;
    NDArray array;
    NodeRef outer;
  };

  NodeRef add_node(std::string name);
  void have_inferred(const NodeRef& value);

  ModelFile& file_;
  StandIns& stand_ins_;
  std::unordered_map<const Node*, Facts> facts_;
  std::unordered_map<std::string, int> name_counts_;
};

}  // namespace mx::onnx_file

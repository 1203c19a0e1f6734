#pragma once

#include <set>

#include "mx/model/model.h"
#include "mx/symbol/topology.h"

namespace mx::quantizer {

/// What an operator is to the quantiser.
enum class Part : uint8_t {
  other,
  convolution,
  dense,
  lookup,      ///< Of rows in a table.
  activation,  ///< One that the rounding after it can do.
  selection,   ///< Its result is made of its inputs' elements.
  average,
  sum,
  softmax,
  ranking  ///< The least change of its input may put other things in its result.
};

Part part_of(const Node& node);

/// A node with a weight that can be quantised.
struct Layer {
  NodeRef node;
  Part part;
  size_t weight_input;
  int scale_axis;  ///< The weight gets a scale for each entry of this axis.
};

/// A model's graph, with each BatchNorm folded into the layer before it where that can be done.
class FloatNetwork {
 public:
  explicit FloatNetwork(const Model& model);

  const Topology& topology() const { return *topology_; }
  const std::vector<Node*>& readers(const Entry& value) const {
    return readers_->of(*value.node, value.output);
  }
  /// None unless `value` is a float32 weight.
  NDArray weight(const Entry& value) const;
  /// Where the error is measured: the outputs, or the values before a ranking or a last softmax.
  std::vector<Entry> probes() const;

  /// A new variable, whose array is among `weights` from now on.
  Entry add_weight(const std::string& wanted_name, const NDArray& array);
  /// With the inputs of the original.
  Model model_of(const Symbol& graph) const { return {graph, weights_, inputs_}; }

  Symbol symbol;
  std::vector<Layer> layers;

 private:
  void expose_weights();
  void survey();
  std::optional<Layer> layer_at(const NodeRef& node) const;
  /// Returns false if `norm` is not of that kind.
  bool fold(const Node& norm);

  NamedArrays weights_;
  std::vector<std::string> inputs_;
  std::set<std::string> names_;
  std::optional<Topology> topology_;
  std::optional<Readers> readers_;
};

}  // namespace mx::quantizer

#pragma once

#include "float_network.h"

namespace mx::quantizer {

/// Some layers of a FloatNetwork, by their numbers.
using Choice = std::set<size_t>;

/// Of the values that an activation has taken, and zero.
struct Range {
  float lowest = 0;
  float highest = 0;
};
/// By the numbers of the network's entries.
using Calibration = std::map<int, Range>;

/// Where activations are 8-bit: at the inputs of the chosen layers, and on the way from one to the next.
class IntegerRegion {
 public:
  IntegerRegion(const FloatNetwork& network, const Choice& chosen);

  /// Whether that input of `reader` is rounded. Other readers of the value get it as it is.
  bool rounds(const Node& reader, size_t input) const;
  /// The value whose range `value` takes. A later one, if that spares a second rounding.
  Entry owner_of_range(Entry value) const;

 private:
  const FloatNetwork& network_;
  std::set<const Node*> products_;
  std::set<const Node*> between_;
};

/// Makes graphs in which the chosen layers are quantised.
class Converter {
 public:
  explicit Converter(FloatNetwork& network) : network_(network) {}

  /// The graph that gives `outputs`. Without a calibration, each row of a dense layer's input gets its scale
  /// as the model runs.
  Symbol convert(const Choice& chosen, const Calibration* calibration, std::span<const Entry> outputs);

 private:
  /// The integers, their scales and their zero points.
  const std::vector<Entry>& weight_of(const Layer& layer);
  /// These change the copy of a layer's node, and return the node that gives its result.
  NodeRef with_integer_weight(const Layer& layer, const NodeRef& copy);
  NodeRef with_scaled_rows(const Layer& layer, const NodeRef& copy);

  FloatNetwork& network_;
  std::map<std::pair<const Node*, int>, std::vector<Entry>> weights_;
};

}  // namespace mx::quantizer

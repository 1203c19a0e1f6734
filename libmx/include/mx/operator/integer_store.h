#pragma once

#include "mx/operator/quantized.h"

namespace mx {

/// What an integer kernel does with its int32 sums as it stores them, in the order of the members. Any part
/// may be missing. Scales and zero points have one element; the three vectors one, or one for each channel.
struct IntegerStore {
  Value integer_bias;
  bool is_float = false;  ///< All that follows needs this.
  Value multiplier;
  Value row_multiplier;  ///< Of the result's shape, but for a last axis of 1.
  Value bias;
  Coding rounding;  ///< Quantises and dequantises.
  Value residual;
  Coding residual_coding;  ///< If the residual has 8 bits.
  Activation activation;
  Coding coding;  ///< Quantises the result.
};

/// An integer kernel, with operands in a graph that is being built.
struct IntegerStep {
  /// Empty unless `op` is such a kernel, or a `dequantize` that one can do.
  static std::optional<IntegerStep> of(const OperatorRef& op, const Values& operands,
                                       const std::string& place);
  /// Appends it to the graph.
  Value apply() const;

  OperatorRef product;  ///< Null if the integers themselves are stored.
  Values factors;
  IntegerStore store;
  std::string place;  ///< A product keeps the name of its layer, whatever joins it.
};

}  // namespace mx

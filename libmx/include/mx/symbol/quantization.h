#pragma once

#include <set>

#include "mx/symbol/symbol.h"

/// \file
/// The steps of `mxnet.contrib.quantization`. They give graphs of MXNet's operators, which it can load too.

namespace mx {

/// Operators that run a chain of others, which they hold as a subgraph.
inline constexpr const char* fused_convolution = "_sg_mkldnn_conv";
inline constexpr const char* fused_dense = "_sg_mkldnn_fully_connected";

/// Puts each dense layer, and each convolution with the BatchNorm, sum and activation after it, into a fused
/// operator. That has the name of the last node that it replaces.
Symbol fuse_layers(const Symbol& symbol);

struct QuantizationPolicy {
  std::set<std::string> excluded_nodes;
  std::set<std::string> excluded_operators;
  /// The caller can replace the variable NAME with NAME_quantize, NAME_quantize_min and NAME_quantize_max.
  std::set<std::string> parameters;
  bool allows_unsigned = true;   ///< Where calibration finds no negative values.
  bool is_channel_wise = false;  ///< For the weights of fused dense layers; fused convolutions always are.
};

struct QuantizedSymbol {
  Symbol symbol;
  /// The values of the float graph whose ranges it would use.
  std::vector<std::string> calibrated_values;
};

/// Quantises convolutions and dense layers, and keeps their results in 8 bits through operators that only
/// move or select values. Ranges are measured in each run until they are calibrated.
QuantizedSymbol quantize_symbol(const Symbol& symbol, const QuantizationPolicy& policy);

/// Fixes the ranges, as (lowest, highest), of the values that are named.
Symbol calibrate_symbol(const Symbol& quantized,
                        const std::map<std::string, std::pair<float, float>>& ranges);

}  // namespace mx

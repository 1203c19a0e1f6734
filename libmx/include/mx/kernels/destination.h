#pragma once

#include "mx/kernels/activation.h"

namespace mx {

/// Where the rows of a product or the pixels of a convolution go, and what happens on the way:
/// `data[row][column] = activation(result + bias[column] + residual[row][column])`.
struct Destination {
  float* data = nullptr;
  int64_t stride = 0;
  const float* bias = nullptr;
  const float* residual = nullptr;  ///< May be `data` itself, with the same stride.
  int64_t residual_stride = 0;
  Activation activation;
  /// Of a PReLU, by column. If there are any, it comes before the activation.
  const float* slopes = nullptr;

  /// The part that starts at a row and a column.
  Destination from(int64_t row, int64_t column) const {
    Destination part = *this;
    part.data += (row * stride) + column;
    if (bias != nullptr) part.bias += column;
    if (slopes != nullptr) part.slopes += column;
    if (residual != nullptr) part.residual += (row * residual_stride) + column;
    return part;
  }

  /// For one of several partial sums that add up in `data`.
  Destination for_part(bool is_first, bool is_last) const {
    Destination part = is_first ? *this : Destination{data, stride, nullptr, data, stride};
    part.activation = is_last ? activation : Activation();
    part.slopes = is_last ? slopes : nullptr;
    return part;
  }
};

}  // namespace mx

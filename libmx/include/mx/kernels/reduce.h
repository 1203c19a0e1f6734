#pragma once

#include "mx/common/tensor.h"

namespace mx {

enum class Reduction : uint8_t {
  sum,
  mean,
  product,
  maximum,
  minimum,
  sum_without_nan,
  product_without_nan,
  sum_of_magnitudes,
  sum_of_squares,
  euclidean_norm
};

/// Reduces `input` over the axes on which `output`, which has the same rank, has size one. Floats are
/// combined in float64, in an order that depends on the shapes alone. Integers are exact, and a result that
/// an integer output cannot hold is an error. Any dtypes; threaded; takes a few tiles of scratch.
void reduce(Reduction kind, const View& input, const View& output);

/// The mean and the variance over the same axes.
void reduce_to_moments(const View& input, const View& mean, const View& variance);

}  // namespace mx

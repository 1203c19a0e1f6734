#pragma once

#include <vector>

#include "mx/kernels/gemm.h"

namespace mx {

/// A product whose sums are too long for float32. All of its terms but the last few are summed here, in parts
/// that add up in float64; the caller adds the product of the rest.
struct LongProduct {
  static constexpr int64_t longest_part = 1 << 16;

  LongProduct(GemmSizes sizes, Matrix<float> a, Matrix<float> b);

  std::vector<double> sums;  ///< (row, column)
  GemmSizes rest;
  Matrix<float> rest_of_a;
  Matrix<float> rest_of_b;
};

}  // namespace mx

#pragma once

#include <span>

#include "vector_kernels.h"

namespace mx {

/// The extremes among the magnitudes of a layer's weights.
class WeightRange {
 public:
  WeightRange() = default;
  explicit WeightRange(std::span<const float> weights);

  void include(const WeightRange& other);
  bool is_finite() const;

  /// Weight decay leaves subnormal numbers in filters that have died, and Intel's cores multiply those in
  /// microcode. This sets them to zero, unless all of the layer's weights are tiny.
  void drop_subnormals(std::span<float> weights) const;

 private:
  Magnitude least_nonzero_ = INT32_MAX;
  Magnitude largest_ = 0;
};

}  // namespace mx

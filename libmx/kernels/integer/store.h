#pragma once

#include "integer_kernels.h"
#include "mx/resource/scratch.h"

namespace mx {

/// How far a store may read past the end of a row.
inline constexpr int64_t store_margin = 64;

/// Takes sums of products with the source's bytes as they are, and corrects them for its zero point.
class SumStore {
 public:
  /// `weight_sums` has the sum of each column's weights; null stands for ones.
  SumStore(const IntegerKernels& kernels, const IntegerDestination& to, int64_t columns, int32_t source_zero,
           const int32_t* weight_sums);

  void operator()(const SumBlock& block) const { kernels_.store(block, plan_); }

 private:
  /// Returns the scale that the multipliers and the biases are divided by.
  float fold_scales(const IntegerDestination& to);

  const IntegerKernels& kernels_;
  Scratch<int32_t> offsets_;
  Scratch<float> factors_;
  StorePlan plan_{};
};

}  // namespace mx

#pragma once

#include "mx/kernels/convolution.h"
#include "mx/kernels/gemm.h"
#include "mx/resource/scratch.h"

namespace mx {

/// Products of many short matrices with one weight. `gemm` would rearrange the weight every time, which costs
/// as much as the arithmetic. As a convolution with a kernel of one, it is rearranged once.
template <class T>
class RepeatedProduct {
 public:
  /// `weight` has no gaps between its rows. With `accumulates`, `apply` adds to its result.
  RepeatedProduct(GemmSizes sizes, Matrix<T> weight, bool accumulates, int64_t uses)
      : sizes_(sizes), weight_(weight), accumulates_(accumulates) {
    if constexpr (std::is_same_v<T, float>) {
      if (uses >= least_uses && sizes.rows > 0) pack();
    }
  }

  void apply(const T* left, T* result) const {
    if constexpr (std::is_same_v<T, float>) {
      const Destination to{result, sizes_.columns, nullptr, accumulates_ ? result : nullptr, sizes_.columns};
      if (packed_) return prepared_->run(left, packed_->data(), to);
    }
    gemm<T>(sizes_, {left, sizes_.depth}, weight_, result, sizes_.columns, 1, accumulates_ ? 1 : 0);
  }

 private:
  static constexpr int64_t least_uses = 8;

  void pack() {
    PackedConvolution convolution;
    ConvolutionGeometry& geometry = convolution.geometry;
    geometry.window.rank = 1;
    geometry.window.axes.back() = {.input = sizes_.rows, .output = sizes_.rows};
    convolution.is_transposed = !weight_.is_transposed;
    geometry.channels = weight_.is_transposed ? sizes_.depth : sizes_.columns;
    geometry.filters = weight_.is_transposed ? sizes_.columns : sizes_.depth;
    if (!convolution.is_possible()) return;
    convolution.pack(weight_.data, packed_.emplace(convolution.packed_elements()).data());
    prepared_.emplace(convolution, sizes_.depth);
  }

  GemmSizes sizes_;
  Matrix<T> weight_;
  bool accumulates_;
  std::optional<PreparedConvolution> prepared_;
  std::optional<Scratch<float>> packed_;
};

}  // namespace mx

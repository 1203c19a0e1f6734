#pragma once

#include "mx/common/parallel.h"
#include "mx/kernels/convolution.h"
#include "mx/kernels/gemm.h"
#include "mx/kernels/strided.h"
#include "mx/resource/scratch.h"

namespace mx {

/// Products of many short matrices with one weight. `gemm` would rearrange the weight every time, which costs
/// as much as the arithmetic. As a convolution with a kernel of one, it is rearranged once.
template <class T>
class RepeatedProduct {
 public:
  /// `weight` has no gaps between its rows. With `accumulates`, `apply` adds to its result.
  RepeatedProduct(GemmSizes sizes, Matrix<T> weight, bool accumulates, int64_t uses)
      : sizes_(sizes), weight_(weight) {
    convolution_.has_residual = accumulates;
    if constexpr (std::is_same_v<T, float>) {
      if (uses >= least_uses && sizes.rows > 0) pack();
    }
  }

  void apply(const T* left, T* result) const {
    if constexpr (std::is_same_v<T, float>) {
      if (packed_) return convolution_.run(left, packed_->data(), nullptr, result);
    }
    gemm<T>(sizes_, {left, sizes_.depth}, weight_, result, sizes_.columns, 1,
            convolution_.has_residual ? 1 : 0);
  }

 private:
  static constexpr int64_t least_uses = 8;

  void pack() {
    ConvolutionGeometry& geometry = convolution_.geometry;
    geometry.window.rank = 1;
    geometry.window.axes.back() = {.input = sizes_.rows, .output = sizes_.rows};
    geometry.channels = sizes_.depth;
    geometry.filters = sizes_.columns;
    convolution_.threads = available_threads();
    if (!PackedConvolution::is_available(geometry)) return;
    float* packed = packed_.emplace(convolution_.packed_elements()).data();
    if (weight_.is_transposed) return convolution_.pack(weight_.data, packed);
    const ScratchView filters({sizes_.columns, sizes_.depth}, DType::float32);
    copy_strided(Strided(view_of(weight_.data, {sizes_.depth, sizes_.columns})).permuted({1, 0}), filters);
    convolution_.pack(filters.as<float>(), packed);
  }

  GemmSizes sizes_;
  Matrix<T> weight_;
  PackedConvolution convolution_;
  std::optional<Scratch<float>> packed_;
};

}  // namespace mx

#pragma once

#include "mx/kernels/convolution.h"
#include "vector_kernels.h"

/// \file
/// The ways to convolve, a file each. convolution.cc chooses among them.

namespace mx {

namespace patches {
template <class T>
void convolve(const ConvolutionGeometry& geometry, const T* data, const T* weight, const T* bias, T* output);
template <class T>
void convolve_to_data(const ConvolutionGeometry& geometry, const T* output, const T* weight, const T* bias,
                      T* data);
template <class T>
void convolve_to_weight(const ConvolutionGeometry& geometry, const T* data, const T* output, T* weight);
}  // namespace patches

namespace direct {
int count_threads(int64_t pixels, int64_t weights);
/// How threads split the work, where each task is a band of pixels and one of `parts` of the weights.
bool shares_weights(int64_t pixels, int64_t parts, int threads);
int64_t count_bands(int64_t pixels, int64_t most_pixels, int64_t parts, int threads);
void run(const PackedConvolution& convolution, const TermTables& tables, const float* source,
         int64_t source_stride, const float* packed, const Destination& to,
         ProductKernel multiply = vector_kernels().multiply);
void convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                        float* weight);
}  // namespace direct

namespace skipping_zeros {
/// By their shape. They must also be finite, since zero times anything else is NaN.
bool suits_weights(const PackedConvolution& convolution);
/// Does nothing and returns false unless it is likely to beat `direct::run`, whose result it gives.
bool try_run(const PreparedConvolution& convolution, const float* source, const float* packed,
             const Destination& to);
}  // namespace skipping_zeros

namespace depthwise {
void run(const PreparedConvolution& convolution, const float* source, const float* packed,
         const Destination& to);
void run_by_column(ProductKernel kernel, const PreparedConvolution& convolution, const float* source,
                   const float* packed, const Destination& to);
/// Does nothing and returns false unless the window is of a common kind.
bool try_strips(const PreparedConvolution& convolution, const float* source, const float* packed,
                const Destination& to);
void convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                        float* weight);
}  // namespace depthwise

namespace narrow_groups {
/// Null if the groups do not suit. It runs on the tables of a depthwise convolution.
ProductKernel kernel_for(const ConvolutionGeometry& geometry);
int64_t packed_elements(const ConvolutionGeometry& geometry);
void pack(const PackedConvolution& convolution, const float* weight, float* packed);
}  // namespace narrow_groups

namespace bfloat16 {
/// Two channels make one word, so to packing and blocking it is a direct convolution with half the channels.
PackedConvolution on_pairs(const PackedConvolution& convolution);
void pack(const PackedConvolution& convolution, const float* weight, float* packed);
void run(const PreparedConvolution& convolution, const float* source, const float* packed,
         const Destination& to);
}  // namespace bfloat16

namespace winograd {
bool is_possible(const ConvolutionGeometry& geometry);
/// Whether `multiply_few_tiles` can do it, whose panels are one vector wide.
bool has_few_tiles(const ConvolutionGeometry& geometry, bool is_transposed);
/// Its cost, with its transforms, as a share of the direct method's.
double relative_cost(const ConvolutionGeometry& geometry);
int64_t packed_elements(const PackedConvolution& convolution);
/// Weights with masked taps, or that are not finite, are packed for the direct method, which `run` then uses.
void pack(const PackedConvolution& convolution, const float* weight, float* packed);
void run(const PackedConvolution& convolution, const float* source, int64_t source_stride,
         const float* packed, const Destination& to);

struct Weights {
  const float* taps;
  const float* discounts;  ///< For the guard, by channel.
};
void run_tiles(const PackedConvolution& convolution, const float* source, int64_t source_stride,
               const Weights& weights, const Destination& to);
void convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                        float* weight);
}  // namespace winograd

}  // namespace mx

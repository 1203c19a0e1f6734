#pragma once

#include "mx/kernels/convolution.h"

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
void run(const PackedConvolution& convolution, const float* source, int64_t source_stride,
         const float* packed, const Destination& to);
void convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                        float* weight);
}  // namespace direct

namespace depthwise {
void run(const PackedConvolution& convolution, const float* source, int64_t source_stride,
         const float* packed, const Destination& to);
void convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                        float* weight);
}  // namespace depthwise

namespace winograd {
bool is_possible(const ConvolutionGeometry& geometry);
/// Whether it saves more multiplications than its transforms cost.
bool pays(const ConvolutionGeometry& geometry);
void run(const PackedConvolution& convolution, const float* source, int64_t source_stride,
         const float* packed, const Destination& to);
void convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                        float* weight);
}  // namespace winograd

}  // namespace mx

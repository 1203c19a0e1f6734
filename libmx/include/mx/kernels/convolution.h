#pragma once

#include "mx/kernels/activation.h"
#include "mx/kernels/window.h"

/// \file
/// Convolutions of channels-last images with weights of shape (filters, channels / groups, taps...).
/// float goes through oneDNN where it can; the portable path gathers patches and multiplies them.

namespace mx {

struct ConvolutionGeometry {
  SlidingWindow window;
  int64_t channels = 1;
  int64_t filters = 1;
  int64_t groups = 1;

  friend auto operator<=>(const ConvolutionGeometry&, const ConvolutionGeometry&) = default;
};

/// `bias` may be null.
template <class T>
void convolve(const ConvolutionGeometry& geometry, const T* data, const T* weight, const T* bias, T* output);

/// The adjoint of `convolve` in its data, also known as transposed convolution.
template <class T>
void convolve_to_data(const ConvolutionGeometry& geometry, const T* output, const T* weight, T* data);

/// The adjoint of `convolve` in its weight.
template <class T>
void convolve_to_weight(const ConvolutionGeometry& geometry, const T* data, const T* output, T* weight);

/// `activation(convolution + bias + residual)`, with weights rearranged beforehand for this very use.
struct PackedConvolution {
  ConvolutionGeometry geometry;
  bool has_bias = false;
  bool has_residual = false;
  Activation activation;
  int threads = 1;  ///< The arrangement may depend on it.

  /// Whether `pack` and `run` can be used for this geometry.
  static bool is_available(const ConvolutionGeometry& geometry);

  int64_t packed_elements() const;
  void pack(const float* weight, float* packed) const;
  /// With a residual, `output` holds it on entry.
  void run(const float* data, const float* packed, const float* bias, float* output) const;

  friend auto operator<=>(const PackedConvolution&, const PackedConvolution&) = default;
};

}  // namespace mx

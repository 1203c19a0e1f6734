#pragma once

#include <memory>
#include <optional>

#include "mx/kernels/destination.h"
#include "mx/kernels/window.h"

/// \file
/// Convolutions of channels-last images with weights of shape (filters, channels / groups, taps...).
/// float has kernels of its own; double, and windows of extreme sizes, gather patches and multiply them.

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
void convolve_to_data(const ConvolutionGeometry& geometry, const T* output, const T* weight, const T* bias,
                      T* data);

/// The adjoint of `convolve` in its weight.
template <class T>
void convolve_to_weight(const ConvolutionGeometry& geometry, const T* data, const T* output, T* weight);

enum class ConvolutionMethod : uint8_t {
  direct,
  depthwise,
  narrow_groups,  ///< For groups that fit in one vector, with as many filters as channels.
  winograd,
  winograd_small,  ///< For so few tiles that weights are best transformed in registers.
  bfloat16         ///< The direct method with both factors rounded to that type. Sums stay float32.
};

inline bool is_winograd(ConvolutionMethod method) {
  return method == ConvolutionMethod::winograd || method == ConvolutionMethod::winograd_small;
}

/// Whether this CPU multiplies bfloat16.
bool has_bfloat16_products();

/// A float32 convolution, or its adjoint in the data, with weights that were rearranged beforehand.
/// Their arrangement depends on the method and their own shape alone.
struct PackedConvolution {
  ConvolutionGeometry geometry;
  bool is_transposed = false;
  ConvolutionMethod method = ConvolutionMethod::direct;

  /// With the fastest method, if any fits.
  static std::optional<PackedConvolution> choose(const ConvolutionGeometry& geometry,
                                                 bool is_transposed = false, bool allows_bfloat16 = false);
  /// Whether the method can pack such weights, and whether it can also run on such images.
  bool can_pack() const;
  bool is_possible() const;

  int64_t source_channels() const { return is_transposed ? geometry.filters : geometry.channels; }
  int64_t target_channels() const { return is_transposed ? geometry.channels : geometry.filters; }

  int64_t packed_elements() const;
  void pack(const float* weight, float* packed) const;

  friend auto operator<=>(const PackedConvolution&, const PackedConvolution&) = default;
};

struct TermTables;

/// A PackedConvolution with the tables that its method needs.
struct PreparedConvolution : PackedConvolution {
  /// The source's pixels lie `stride` apart.
  PreparedConvolution(const PackedConvolution& convolution, int64_t stride);

  void run(const float* source, const float* packed, const Destination& to) const;

  /// Max pooling can use the tables of a depthwise convolution, where there are any.
  static std::optional<PreparedConvolution> for_maxima(const SlidingWindow& window, int64_t channels);
  void take_maxima(const float* images, float* maxima) const;

  int64_t source_stride;
  std::shared_ptr<const TermTables> tables;
};

}  // namespace mx

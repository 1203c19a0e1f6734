#include "methods.h"
#include "mx/common/parallel.h"
#include "weight_range.h"

// The packed weights are (tap, vector of channels, shift, lane). A channel's weight at a shift is for the
// filter that lies `shift + 1` places further on in its group, counting round.

namespace mx {
namespace {

int64_t width_of_groups(const ConvolutionGeometry& geometry) { return geometry.channels / geometry.groups; }

}  // namespace

ProductKernel narrow_groups::kernel_for(const ConvolutionGeometry& geometry) {
  if (geometry.groups == 1 || geometry.channels != geometry.filters) return nullptr;
  return vector_kernels().group_kernel(width_of_groups(geometry));
}

int64_t narrow_groups::packed_elements(const ConvolutionGeometry& geometry) {
  return geometry.window.taps() * whole_vectors(geometry.channels) * width_of_groups(geometry);
}

void narrow_groups::pack(const PackedConvolution& convolution, const float* weight, float* packed) {
  const ConvolutionGeometry& geometry = convolution.geometry;
  const int64_t lanes = vector_kernels().lanes;
  const int64_t width = width_of_groups(geometry);
  const int64_t taps = geometry.window.taps();
  const int64_t channels = whole_vectors(geometry.channels);
  parallel_each(channels / lanes, lanes * width * taps, [&](int64_t vector) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t source = (vector * lanes) + lane;
      const int64_t place = source % width;
      for (int64_t shift = 0; shift < width; ++shift) {
        const int64_t other_place = (place + shift + 1) % width;
        const int64_t first =
            taps * (convolution.is_transposed ? (source * width) + other_place
                                              : ((source - place + other_place) * width) + place);
        float* const to = packed + (((vector * width) + shift) * lanes) + lane;
        for (int64_t tap = 0; tap < taps; ++tap)
          to[tap * channels * width] = source < geometry.channels ? weight[first + tap] : 0;
      }
    }
  });
  const std::span weights(packed, packed_elements(geometry));
  WeightRange(weights).drop_subnormals(weights);
}

}  // namespace mx

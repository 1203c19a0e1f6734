#include "methods.h"
#include "mx/common/environment.h"
#include "mx/common/parallel.h"
#include "weight_sums.h"
#include "winograd_tiles.h"

// The gradient of transformed weights is, at each position, a product of transformed patches and gradients
// summed over tiles. It is found for a few channels at a time and transformed back at once.

namespace mx {
namespace {

constexpr int64_t tiles_per_sum = 128;
constexpr int64_t chunk_channels = 32;

}  // namespace

void winograd::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                                  float* weight) {
  const VectorKernels& kernels = vector_kernels();
  const WeightLayout layout({geometry});
  const WinogradTiles tiles(geometry, false);
  const std::vector<float> zeros(std::max(geometry.channels, geometry.filters));
  std::array<Term, tiles_per_sum> terms;
  for (int32_t tile = 0; tile < tiles_per_sum; ++tile)
    terms[tile] = {static_cast<int32_t>(tile * chunk_channels), tile};
  std::array<Row, chunk_channels> rows;
  for (int64_t channel = 0; channel < chunk_channels; ++channel) rows[channel] = {channel, channel};
  const int threads =
      threads_for(static_cast<double>(tiles.count()) * static_cast<double>(layout.elements()) / 8);

  sum_weight_gradient(
      layout, tiles.count(), threads, weight,
      [&](int64_t /*group*/, int64_t panel, int64_t begin, int64_t end, float* taps) {
        const int64_t columns = layout.columns_of(panel);
        const int64_t width = whole_vectors(columns);
        const int64_t block_tiles =
            ceil_div(end - begin, ceil_div(end - begin, environment_integer("WT3", 40)));
        const int64_t gradient_stride = position_stride(block_tiles * width);
        const int64_t patch_stride = position_stride(block_tiles * chunk_channels);
        const int64_t sum_stride = position_stride(chunk_channels * width);
        float* const gradients =
            thread_workspace(winograd_positions * (gradient_stride + patch_stride + sum_stride));
        float* const patches = gradients + (winograd_positions * gradient_stride);
        float* const sums = patches + (winograd_positions * patch_stride);
        std::vector<std::array<const float*, winograd_positions>> sources(block_tiles);

        for (int64_t first = begin; first < end; first += block_tiles) {
          const int64_t count = std::min(block_tiles, end - first);
          for (int64_t tile = 0; tile < count; ++tile) {
            const auto pixels =
                addresses_of(tiles.target_pixels(first + tile), output, geometry.filters, zeros.data());
            kernels.winograd.tile_adjoint(pixels.data(), panel * layout.panel, columns,
                                          gradients + (tile * width), gradient_stride);
            sources[tile] =
                addresses_of(tiles.source_pixels(first + tile), data, geometry.channels, zeros.data());
          }
          for (int64_t channel = 0; channel < geometry.channels; channel += chunk_channels) {
            const int64_t channels = std::min(chunk_channels, geometry.channels - channel);
            for (int64_t tile = 0; tile < count; ++tile)
              kernels.winograd.patch(sources[tile].data(), channel, channels,
                                     patches + (tile * chunk_channels), patch_stride);
            for (int64_t position = 0; position < winograd_positions; ++position) {
              kernels.multiply({patches + (position * patch_stride),
                                rows.data(),
                                channels,
                                gradients + (position * gradient_stride),
                                width,
                                terms.data(),
                                count,
                                {sums + (position * sum_stride), width}});
            }
            kernels.winograd.weights_adjoint(sums, sum_stride, channels, width, taps + (channel * 9 * width));
          }
        }
      });
}

}  // namespace mx

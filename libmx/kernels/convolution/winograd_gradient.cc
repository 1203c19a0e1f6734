#include <atomic>

#include "methods.h"
#include "mx/common/parallel.h"
#include "weight_sums.h"
#include "winograd_guard.h"

// The gradient of transformed weights is, at each position, a product of transformed patches and gradients
// summed over tiles. It is found for a few channels at a time and transformed back at once.

namespace mx {
namespace {

constexpr int64_t tiles_per_sum = 128;
constexpr int64_t chunk_channels = left_panel;
// Each task transforms all patches again, but needs room for the transformed gradients of its columns.
constexpr int64_t least_task_columns = 32;
constexpr int64_t most_task_columns = 128;

class WinogradGradient {
 public:
  WinogradGradient(const ConvolutionGeometry& geometry, const float* data, const float* output)
      : geometry_(geometry),
        layout_({geometry}),
        tiles_(geometry, false),
        data_(data),
        output_(output),
        zeros_(std::max(geometry.channels, geometry.filters)),
        verdicts_(tiles_.count()) {
    for (int64_t channel = 0; channel < chunk_channels; ++channel) rows_[channel] = {channel, channel};
  }

  void run(float* weight) {
    const int threads =
        threads_for(static_cast<double>(tiles_.count()) * static_cast<double>(layout_.elements()) / 8);
    const bool has_tiles_for_all = tiles_.count() >= tiles_per_sum * threads;
    layout_.panel = std::max(least_task_columns,
                             columns_per_task(layout_, has_tiles_for_all, threads, most_task_columns));
    sum_weight_gradient(layout_, tiles_.count(), threads, weight,
                        [&](int64_t /*group*/, int64_t panel, int64_t begin, int64_t end, float* taps) {
                          add_tiles(panel, begin, end, taps);
                        });
  }

 private:
  enum class Verdict : uint8_t { open, transformed, direct };

  /// Tiles that are summed at once, and the room to do it in.
  struct Block {
    Block(int64_t tiles, int64_t task_width)
        : width(task_width),
          panel(std::min(width, vector_kernels().panel)),
          gradient_stride(in_odd_lines(tiles * panel)),
          patch_stride(in_odd_lines(tiles * chunk_channels)),
          sum_stride(in_odd_lines(chunk_channels * panel)),
          patches(thread_workspace((winograd_positions * (patch_stride + sum_stride)) + offset_of(width))),
          sums(patches + (winograd_positions * patch_stride)),
          gradients(sums + (winograd_positions * sum_stride)) {
      sources.reserve(tiles);
    }

    /// Of the gradients' first panel from this column on.
    int64_t offset_of(int64_t column) const {
      return ceil_div(column, panel) * winograd_positions * gradient_stride;
    }

    int64_t width;
    int64_t panel;
    int64_t gradient_stride;
    int64_t patch_stride;
    int64_t sum_stride;
    float* patches;    ///< (position, tile, channel of the chunk)
    float* sums;       ///< (position, channel of the chunk, column of the panel)
    float* gradients;  ///< (panel, position, tile, column)
    std::vector<PatchPixels> sources;
  };

  void for_each_panel(int64_t columns, const auto& visit) const {
    for (int64_t column = 0; column < columns; column += kernels_.panel)
      visit(column, std::min(kernels_.panel, columns - column));
  }

  void add_tiles(int64_t panel, int64_t begin, int64_t end, float* taps) {
    const int64_t first_column = panel * layout_.panel;
    const int64_t columns = layout_.columns_of(panel);
    const int64_t block_tiles = ceil_div(end - begin, ceil_div(end - begin, tiles_per_sum));
    Block block(block_tiles, whole_vectors(columns));
    std::optional<DirectTile> direct;
    for (int64_t tile = begin; tile < end; ++tile) {
      const auto targets = tiles_.target_pixels(tile);
      const TilePixels gradients = addresses_of(targets, output_, geometry_.filters, zeros_.data());
      const PatchPixels patch =
          addresses_of(tiles_.source_pixels(tile), data_, geometry_.channels, zeros_.data());
      if (is_direct(tile, patch, gradients)) [[unlikely]] {
        if (!direct) direct.emplace(geometry_.channels);
        direct->load(patch, targets);
        for_each_panel(columns, [&](int64_t column, int64_t count) {
          direct->add_weight_gradient(output_ + first_column + column, geometry_.filters, count,
                                      {taps + column, block.width});
        });
        continue;
      }
      for_each_panel(columns, [&](int64_t column, int64_t count) {
        float* const transformed =
            block.gradients + block.offset_of(column) + (std::ssize(block.sources) * whole_vectors(count));
        kernels_.winograd.tile_adjoint(gradients.data(), first_column + column, count, transformed,
                                       block.gradient_stride);
      });
      block.sources.push_back(patch);
      if (std::ssize(block.sources) == block_tiles) add_block(block, taps);
    }
    if (!block.sources.empty()) add_block(block, taps);
  }

  // The first panel to reach a tile judges it for all.
  bool is_direct(int64_t tile, const PatchPixels& patch, const TilePixels& gradients) {
    Verdict verdict = verdicts_[tile].load(std::memory_order_relaxed);
    if (verdict == Verdict::open) {
      const bool is_safe = can_transform_gradient(geometry_, patch, gradients, zeros_.data());
      verdict = is_safe ? Verdict::transformed : Verdict::direct;
      verdicts_[tile].store(verdict, std::memory_order_relaxed);
    }
    return verdict == Verdict::direct;
  }

  void add_block(Block& block, float* taps) const {
    const int64_t count = std::ssize(block.sources);
    for (int64_t channel = 0; channel < geometry_.channels; channel += chunk_channels) {
      const int64_t channels = std::min(chunk_channels, geometry_.channels - channel);
      for (int64_t tile = 0; tile < count; ++tile)
        kernels_.winograd.patch(block.sources[tile].data(), channel, channels,
                                block.patches + (tile * chunk_channels), block.patch_stride);
      float* const chunk_taps = taps + (channel * 9 * block.width);
      // The taps of the next chunk arrive meanwhile.
      const float* ahead = chunk_taps + (channels * 9 * block.width);
      const int64_t later_channels = std::min(chunk_channels, geometry_.channels - channel - channels);
      for_each_panel(block.width, [&](int64_t column, int64_t width) {
        const float* const gradients = block.gradients + block.offset_of(column);
        const int64_t share = later_channels * 9 * width / winograd_positions;
        for (int64_t position = 0; position < winograd_positions; ++position, ahead += share) {
          kernels_.multiply({block.patches + (position * block.patch_stride),
                             rows_.data(),
                             channels,
                             gradients + (position * block.gradient_stride),
                             width,
                             Terms::evenly(count, chunk_channels),
                             {block.sums + (position * block.sum_stride), width},
                             ahead,
                             share});
        }
        kernels_.winograd.weights_adjoint(block.sums, block.sum_stride, channels, width, chunk_taps + column,
                                          block.width);
      });
    }
    block.sources.clear();
  }

  const VectorKernels& kernels_ = vector_kernels();
  const ConvolutionGeometry& geometry_;
  WeightLayout layout_;
  WinogradTiles tiles_;
  const float* data_;
  const float* output_;
  std::vector<float> zeros_;
  std::vector<std::atomic<Verdict>> verdicts_;  // by tile
  std::array<Row, chunk_channels> rows_{};
};

}  // namespace

void winograd::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                                  float* weight) {
  WinogradGradient(geometry, data, output).run(weight);
}

}  // namespace mx

#include <atomic>

#include "methods.h"
#include "mx/common/parallel.h"
#include "weight_sums.h"
#include "winograd_guard.h"

// The gradient of transformed weights is, at each position, a product of transformed patches and gradients
// summed over tiles. It is found for a few channels at a time and transformed back at once.

namespace mx {
namespace {

constexpr int64_t tiles_per_sum = 40;
constexpr int64_t chunk_channels = 32;
// Each task transforms all patches again, so it takes several of the micro-kernel's panels if they are
// narrow.
constexpr int64_t least_task_columns = 32;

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
    layout_.panel = std::max(layout_.panel, least_task_columns);
    for (int32_t tile = 0; tile < tiles_per_sum; ++tile)
      terms_[tile] = {static_cast<int32_t>(tile * chunk_channels), tile};
    for (int64_t channel = 0; channel < chunk_channels; ++channel) rows_[channel] = {channel, channel};
  }

  void run(float* weight) {
    const int threads =
        threads_for(static_cast<double>(tiles_.count()) * static_cast<double>(layout_.elements()) / 8);
    sum_weight_gradient(layout_, tiles_.count(), threads, weight,
                        [&](int64_t /*group*/, int64_t panel, int64_t begin, int64_t end, float* taps) {
                          add_tiles(panel, begin, end, taps);
                        });
  }

 private:
  enum class Verdict : uint8_t { open, transformed, direct };

  /// Tiles that are summed at once, and the room to do it in.
  struct Block {
    Block(int64_t most_tiles, int64_t task_width)
        : tiles(most_tiles),
          width(task_width),
          gradient_stride(in_odd_lines(tiles * width)),
          patch_stride(in_odd_lines(tiles * chunk_channels)),
          sum_stride(in_odd_lines(chunk_channels * width)),
          gradients(thread_workspace(winograd_positions * (gradient_stride + patch_stride + sum_stride))),
          patches(gradients + (winograd_positions * gradient_stride)),
          sums(patches + (winograd_positions * patch_stride)) {
      sources.reserve(tiles);
    }

    int64_t tiles;
    int64_t width;
    int64_t gradient_stride;
    int64_t patch_stride;
    int64_t sum_stride;
    float* gradients;  ///< (position, panel, tile, column)
    float* patches;
    float* sums;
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
            block.gradients + (column * block_tiles) + (std::ssize(block.sources) * whole_vectors(count));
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
      for (int64_t position = 0; position < winograd_positions; ++position) {
        for_each_panel(block.width, [&](int64_t column, int64_t width) {
          kernels_.multiply({block.patches + (position * block.patch_stride),
                             rows_.data(),
                             channels,
                             block.gradients + (position * block.gradient_stride) + (column * block.tiles),
                             width,
                             {terms_.data(), count},
                             {block.sums + (position * block.sum_stride) + column, block.width}});
        });
      }
      kernels_.winograd.weights_adjoint(block.sums, block.sum_stride, channels, block.width,
                                        taps + (channel * 9 * block.width));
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
  std::array<Term, tiles_per_sum> terms_{};
  std::array<Row, chunk_channels> rows_{};
};

}  // namespace

void winograd::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                                  float* weight) {
  WinogradGradient(geometry, data, output).run(weight);
}

}  // namespace mx

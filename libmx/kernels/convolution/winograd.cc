#include "methods.h"
#include "mx/common/parallel.h"
#include "packing.h"
#include "winograd_tiles.h"

// Transformed weights are four times as large as plain ones, and reading them from memory would take longer
// than making them. So they are never stored: each thread transforms a chunk at a time in its own cache.

namespace mx {
namespace {

constexpr int64_t most_block_tiles = 128;
constexpr int64_t most_chunk_channels = 128;

/// A task is a block of tiles and a panel of columns.
class WinogradRun {
 public:
  WinogradRun(const PackedConvolution& convolution, const float* source, int64_t source_stride,
              const float* packed, const Destination& to)
      : layout_(convolution),
        tiles_(convolution.geometry, convolution.is_transposed),
        source_(source),
        source_stride_(source_stride),
        packed_(packed),
        to_(to),
        threads_(
            threads_for(static_cast<double>(tiles_.count()) * static_cast<double>(layout_.elements()) / 8)) {
    choose_sizes();
    for (int32_t channel = 0; channel < chunk_; ++channel) terms_[channel] = {channel, channel};
    for (int64_t tile = 0; tile < block_tiles_; ++tile) rows_[tile] = {tile * chunk_, tile};
  }

  void run() const {
    SmallVector<Kept, 16> kept(threads_);
    parallel_tasks(blocks_ * layout_.panels(), threads_, [&](int64_t task, int member) {
      run_task(task / layout_.panels(), task % layout_.panels(), kept[member]);
    });
  }

 private:
  /// What a thread's workspace holds from its earlier tasks.
  struct alignas(64) Kept {
    int64_t block = -1;
    uint64_t weight_panels = 0;
  };

  void choose_sizes() {
    const int64_t cache = core_cache_bytes() / int64_t{sizeof(float)};
    const int64_t width = whole_vectors(layout_.columns_of(0));
    keeps_weights_ = 4 * layout_.elements() <= cache * 60 / 100 && layout_.panels() <= 64 &&
                     tiles_.count() > 24 * int64_t{threads_};
    const int64_t longest = keeps_weights_ ? most_chunk_channels : 2048 / width;
    chunk_ = whole_vectors(
        ceil_div(layout_.channels, ceil_div(layout_.channels, std::min(longest, most_chunk_channels))));
    chunks_ = ceil_div(layout_.channels, chunk_);
    blocks_ = ceil_div(tiles_.count(), keeps_weights_ ? 12 : 48);
    while (blocks_ * layout_.panels() % threads_ != 0 &&
           blocks_ < std::min<int64_t>(4L * threads_, tiles_.count()))
      ++blocks_;
    block_tiles_ = ceil_div(tiles_.count(), blocks_);
    patch_stride_ = position_stride(block_tiles_ * chunk_);
    weight_stride_ = position_stride(chunk_ * width);
    sum_stride_ = position_stride(block_tiles_ * width);
  }

  void run_task(int64_t block, int64_t panel, Kept& kept) const {
    const int64_t weight_slots = keeps_weights_ ? layout_.panels() * chunks_ : 1;
    float* const patches = thread_workspace(
        winograd_positions * ((chunks_ * patch_stride_) + sum_stride_ + (weight_slots * weight_stride_)) +
        layout_.channels);
    float* const sums = patches + (winograd_positions * chunks_ * patch_stride_);
    float* const all_weights = sums + (winograd_positions * sum_stride_);
    float* const zeros = all_weights + (winograd_positions * weight_slots * weight_stride_);
    const int64_t first = tiles_.count() * block / blocks_;
    const int64_t count = (tiles_.count() * (block + 1) / blocks_) - first;
    if (kept.block < 0) std::fill_n(zeros, layout_.channels, 0.0F);
    if (std::exchange(kept.block, block) != block) transform_patches(first, count, zeros, patches);

    const int64_t columns = layout_.columns_of(panel);
    const int64_t width = whole_vectors(columns);
    const bool has_weights = keeps_weights_ && (kept.weight_panels >> panel & 1) != 0;
    if (keeps_weights_) kept.weight_panels |= uint64_t{1} << panel;
    const float* taps = packed_ + layout_.offset_of(0, panel);
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const int64_t channels = std::min(chunk_, layout_.channels - (chunk * chunk_));
      float* const weights =
          all_weights +
          (keeps_weights_ ? ((panel * chunks_) + chunk) * winograd_positions * weight_stride_ : 0);
      if (!has_weights) kernels_.winograd.weights(taps, channels, width, weights, weight_stride_);
      taps += channels * 9 * width;
      const int64_t ahead = has_weights ? 0
                                        : std::min(chunk_ * 9 * width, packed_ + layout_.elements() - taps) /
                                              winograd_positions;
      for (int64_t position = 0; position < winograd_positions; ++position) {
        const Destination total{sums + (position * sum_stride_), width};
        kernels_.multiply({patches + (((chunk * winograd_positions) + position) * patch_stride_),
                           rows_.data(), count, weights + (position * weight_stride_), width, terms_.data(),
                           channels, total.for_part(chunk == 0, false), taps + (position * ahead), ahead});
      }
    }

    const Destination to = to_.from(0, panel * layout_.panel);
    for (int64_t tile = 0; tile < count; ++tile)
      kernels_.winograd.tile(sums + (tile * width), sum_stride_, columns,
                             tiles_.target_pixels(first + tile).data(), to);
  }

  // Into (chunk, position, tile, channel).
  void transform_patches(int64_t first, int64_t count, const float* zeros, float* patches) const {
    for (int64_t tile = 0; tile < count; ++tile) {
      const auto pixels = addresses_of(tiles_.source_pixels(first + tile), source_, source_stride_, zeros);
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        kernels_.winograd.patch(
            pixels.data(), chunk * chunk_, std::min(chunk_, layout_.channels - (chunk * chunk_)),
            patches + (chunk * winograd_positions * patch_stride_) + (tile * chunk_), patch_stride_);
      }
    }
  }

  const VectorKernels& kernels_ = vector_kernels();
  WeightLayout layout_;
  WinogradTiles tiles_;
  const float* source_;
  int64_t source_stride_;
  const float* packed_;
  Destination to_;
  int threads_;

  bool keeps_weights_ = false;
  int64_t chunk_ = 0;  // in channels
  int64_t chunks_ = 0;
  int64_t blocks_ = 0;
  int64_t block_tiles_ = 0;
  int64_t patch_stride_ = 0;
  int64_t weight_stride_ = 0;
  int64_t sum_stride_ = 0;
  std::array<Term, most_chunk_channels> terms_{};
  std::array<Row, most_block_tiles> rows_{};
};

}  // namespace

void winograd::run(const PackedConvolution& convolution, const float* source, int64_t source_stride,
                   const float* packed, const Destination& to) {
  WinogradRun(convolution, source, source_stride, packed, to).run();
}

}  // namespace mx

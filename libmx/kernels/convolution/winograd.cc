#include <bitset>
#include <span>

#include "methods.h"
#include "mx/common/parallel.h"
#include "packing.h"
#include "winograd_guard.h"

// Transformed weights are four times as large as plain ones, and would take as long to read from memory as to
// make. So they are never stored: each thread transforms a chunk at a time in its own cache.

namespace mx {
namespace {

constexpr int64_t most_block_tiles = 64;
constexpr int64_t most_chunk_channels = 128;

/// How the work is cut up, and where things lie in a thread's workspace.
struct Blocking {
  Blocking(const WeightLayout& layout, int64_t tiles, int threads, bool is_small) {
    const int64_t width = whole_vectors(layout.columns_of(0));
    const int64_t cache = core_cache_bytes() / int64_t{sizeof(float)};
    // Where all transformed weights fit in the cache, they serve many small blocks.
    const bool has_blocks_for_all = tiles >= 20 * int64_t{threads};
    keeps_weights = has_blocks_for_all && 4 * layout.elements() <= cache * 3 / 5;
    const int64_t longest =
        keeps_weights ? most_chunk_channels : std::min(most_chunk_channels, cache / 64 / width);
    chunk = whole_vectors(ceil_div(layout.channels, ceil_div(layout.channels, longest)));
    blocks = ceil_div(tiles, keeps_weights ? 18 : most_block_tiles);
    // Threads with blocks of their own find the source in their own cache, but each transforms all the
    // weights.
    const int64_t tasks_per_block = has_blocks_for_all ? 1 : layout.panels();
    while (blocks * tasks_per_block % threads != 0 && blocks < tiles) ++blocks;
    block_tiles = ceil_div(tiles, blocks);
    patch_stride = in_odd_lines(block_tiles * chunk);
    weight_stride = in_odd_lines(chunk * width);
    sum_stride = in_odd_lines(block_tiles * width);
    if (is_small) {
      keeps_weights = false;
      blocks = ceil_div(tiles, FewTiles::tiles);
      block_tiles = FewTiles::tiles;
      chunk = FewTiles::chunk;
      patch_stride = FewTiles::tiles * chunk;
      weight_stride = 0;
      sum_stride = FewTiles::tiles * width;
    }
    chunks = ceil_div(layout.channels, chunk);
    weight_slots = keeps_weights ? layout.panels() * chunks : 1;
  }

  bool keeps_weights;
  int64_t chunk;  ///< In channels.
  int64_t chunks;
  int64_t blocks;
  int64_t block_tiles;
  int64_t weight_slots;
  int64_t patch_stride;
  int64_t weight_stride;
  int64_t sum_stride;
};

/// Ranges of memory to fetch, dealt out to the products of one chunk.
class Fetches {
 public:
  void add(const float* first, int64_t count) {
    ranges_.push_back({first, static_cast<size_t>(count)});
    total_ += count;
  }

  std::span<const float> next() {
    if (ranges_.empty()) return {};
    while (current_ + 1 < ranges_.size() && ranges_[current_].empty()) ++current_;
    std::span<const float>& range = ranges_[current_];
    const size_t share = ceil_div(total_, winograd_positions + 1 - std::ssize(ranges_));
    const std::span<const float> part = range.first(std::min(share, range.size()));
    range = range.subspan(part.size());
    return part;
  }

 private:
  SmallVector<std::span<const float>> ranges_;
  size_t current_ = 0;
  int64_t total_ = 0;
};

/// What a thread holds, partly from its earlier tasks.
struct Workspace {
  float* patches = nullptr;  ///< (chunk, position, tile, channel)
  float* sums = nullptr;     ///< (position, tile, column)
  float* weights = nullptr;  ///< (slot, position, channel, column)
  float* zeros = nullptr;
  int64_t block = -1;
  std::vector<bool> has_weights;            ///< By panel.
  std::bitset<most_block_tiles> is_direct;  ///< By tile of the block.
  std::optional<DirectTile> direct;
};

/// A task is a block of tiles and a panel of columns.
class WinogradRun {
 public:
  WinogradRun(const PackedConvolution& convolution, const float* source, int64_t source_stride,
              const winograd::Weights& weights, const Destination& to)
      : layout_(convolution),
        tiles_(convolution.geometry, convolution.is_transposed),
        threads_(
            threads_for(static_cast<double>(tiles_.count()) * static_cast<double>(layout_.elements()) / 8)),
        is_small_(convolution.method == ConvolutionMethod::winograd_small),
        sizes_(layout_, tiles_.count(), threads_, is_small_),
        source_(source),
        source_stride_(source_stride),
        packed_(weights.taps),
        discounts_(weights.discounts),
        to_(to) {
    for (int64_t tile = 0; tile < sizes_.block_tiles; ++tile) rows_[tile] = {tile * sizes_.chunk, tile};
  }

  void run() const {
    SmallVector<Workspace, 8> workspaces(threads_);
    parallel_tasks(sizes_.blocks * layout_.panels(), threads_, [&](int64_t task, int member) {
      Workspace& space = workspaces[member];
      if (space.block < 0) set_up(space);
      const int64_t block = task / layout_.panels();
      const int64_t panel = task % layout_.panels();
      const int64_t first = tiles_.count() * block / sizes_.blocks;
      const int64_t count = (tiles_.count() * (block + 1) / sizes_.blocks) - first;
      if (std::exchange(space.block, block) != block) transform_patches(first, count, space);
      is_small_ ? multiply_few(panel, space) : multiply(first, count, panel, space);
      store_tiles(first, count, panel, space);
    });
  }

 private:
  void set_up(Workspace& space) const {
    const int64_t patches = winograd_positions * sizes_.chunks * sizes_.patch_stride;
    const int64_t sums = winograd_positions * sizes_.sum_stride;
    const int64_t weights = winograd_positions * sizes_.weight_slots * sizes_.weight_stride;
    space.patches = thread_workspace(patches + sums + weights + layout_.channels);
    space.sums = space.patches + patches;
    space.weights = space.sums + sums;
    space.zeros = space.weights + weights;
    std::fill_n(space.zeros, layout_.channels, 0.0F);
    // A block with fewer tiles still multiplies them all.
    if (is_small_ && tiles_.count() % FewTiles::tiles != 0) std::fill_n(space.patches, patches, 0.0F);
    space.has_weights.resize(layout_.panels());
  }

  int64_t channels_of(int64_t chunk) const {
    return std::min(sizes_.chunk, layout_.channels - (chunk * sizes_.chunk));
  }
  float* patches_of(int64_t chunk, const Workspace& space) const {
    return space.patches + (chunk * winograd_positions * sizes_.patch_stride);
  }

  PatchPixels patch_of(int64_t tile, const Workspace& space) const {
    return addresses_of(tiles_.source_pixels(tile), source_, source_stride_, space.zeros);
  }

  void transform_patches(int64_t first, int64_t count, Workspace& space) const {
    for (int64_t tile = 0; tile < count; ++tile) {
      const PatchPixels pixels = patch_of(first + tile, space);
      for (int64_t chunk = 0; chunk < sizes_.chunks; ++chunk) {
        kernels_.winograd.patch(pixels.data(), chunk * sizes_.chunk, channels_of(chunk),
                                patches_of(chunk, space) + (tile * sizes_.chunk), sizes_.patch_stride);
      }
      space.is_direct[tile] = !can_transform(tiles_, first + tile, pixels, layout_.channels, discounts_);
    }
  }

  void multiply(int64_t first, int64_t count, int64_t panel, Workspace& space) const {
    const int64_t width = whole_vectors(layout_.columns_of(panel));
    const bool has_weights = space.has_weights[panel];
    space.has_weights[panel] = sizes_.keeps_weights;
    const float* taps = packed_ + layout_.offset_of(0, panel);
    for (int64_t chunk = 0; chunk < sizes_.chunks; ++chunk) {
      const int64_t channels = channels_of(chunk);
      const int64_t slot = sizes_.keeps_weights ? (panel * sizes_.chunks) + chunk : 0;
      float* const weights = space.weights + (slot * winograd_positions * sizes_.weight_stride);
      if (!has_weights) kernels_.winograd.weights(taps, channels, width, weights, sizes_.weight_stride);
      taps += channels * 9 * width;
      std::array<Term, most_chunk_channels> room;
      const Terms terms = consecutive_terms(channels, room.data());
      Fetches fetches;
      if (!has_weights)
        fetches.add(taps, std::min(sizes_.chunk * 9 * width, packed_ + layout_.elements() - taps));
      add_pixels(first, count, (panel * sizes_.chunks) + chunk, fetches);
      for (int64_t position = 0; position < winograd_positions; ++position) {
        const Destination sums{space.sums + (position * sizes_.sum_stride), width};
        const std::span<const float> ahead = fetches.next();
        kernels_.multiply({patches_of(chunk, space) + (position * sizes_.patch_stride), rows_.data(), count,
                           weights + (position * sizes_.weight_stride), width, terms,
                           sums.for_part(chunk == 0, false), ahead.data(), std::ssize(ahead),
                           !sizes_.keeps_weights});
      }
    }
  }

  // The transforms would wait for memory: one part of this block's target, and of the next block's source.
  void add_pixels(int64_t first, int64_t count, int64_t part, Fetches& fetches) const {
    const auto add = [&](const float* data, int64_t stride, int64_t channels, int64_t begin, int64_t end) {
      if (data == nullptr || stride != channels) return;
      const int64_t share = (end - begin) * stride / (layout_.panels() * sizes_.chunks);
      fetches.add(data + (begin * stride) + (part * share), share);
    };
    if (sizes_.blocks <= threads_) return;
    add(source_, source_stride_, layout_.channels, tiles_.source_ahead(first + count),
        tiles_.source_ahead(first + (2 * count)));
    const int64_t begin = tiles_.target_ahead(first);
    const int64_t end = tiles_.target_ahead(first + count);
    add(to_.data, to_.stride, layout_.columns, begin, end);
    if (to_.residual != to_.data) add(to_.residual, to_.residual_stride, layout_.columns, begin, end);
  }

  void multiply_few(int64_t panel, const Workspace& space) const {
    const float* const taps = packed_ + layout_.offset_of(0, panel);
    const Destination sums{space.sums, kernels_.lanes};
    for (int64_t chunk = 0; chunk < sizes_.chunks; ++chunk) {
      kernels_.winograd.multiply_few_tiles({patches_of(chunk, space),
                                            taps + (chunk * sizes_.chunk * 9 * kernels_.lanes),
                                            channels_of(chunk), sums.for_part(chunk == 0, false)});
    }
  }

  void store_tiles(int64_t first, int64_t count, int64_t panel, Workspace& space) const {
    const int64_t columns = layout_.columns_of(panel);
    const Destination to = to_.from(0, panel * layout_.panel);
    for (int64_t tile = 0; tile < count; ++tile) {
      const auto targets = tiles_.target_pixels(first + tile);
      if (space.is_direct[tile]) [[unlikely]] {
        if (!space.direct) space.direct.emplace(layout_.channels);
        space.direct->load(patch_of(first + tile, space), targets);
        space.direct->convolve(packed_ + layout_.offset_of(0, panel), columns, to);
      } else {
        kernels_.winograd.tile(space.sums + (tile * whole_vectors(columns)), sizes_.sum_stride, columns,
                               targets.data(), to);
      }
    }
  }

  const VectorKernels& kernels_ = vector_kernels();
  WeightLayout layout_;
  WinogradTiles tiles_;
  int threads_;
  bool is_small_;
  Blocking sizes_;
  const float* source_;
  int64_t source_stride_;
  const float* packed_;
  const float* discounts_;
  Destination to_;
  std::array<Row, most_block_tiles> rows_{};
};

}  // namespace

void winograd::run_tiles(const PackedConvolution& convolution, const float* source, int64_t source_stride,
                         const Weights& weights, const Destination& to) {
  WinogradRun(convolution, source, source_stride, weights, to).run();
}

}  // namespace mx

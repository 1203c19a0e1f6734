#include "integer_methods.h"
#include "mx/common/parallel.h"
#include "store.h"

// Without an instruction for bytes, products are made of int16. Those have room for the transformed values.

namespace mx {
namespace {

constexpr int64_t positions = IntegerWinograd::positions;

/// The weights are (panel, position, pair of channels, column).
struct WinogradLayout {
  explicit WinogradLayout(const IntegerConvolution& convolution)
      : kernels(*convolution.kernels),
        channels(convolution.geometry.channels),
        filters(convolution.geometry.filters),
        words(ceil_div(channels, 2)) {}

  int64_t offset(int64_t panel, int64_t position) const {
    return ((panel * positions) + position) * words * kernels.panel;
  }

  const IntegerKernels& kernels;
  int64_t channels;
  int64_t filters;
  int64_t words;
};

std::array<int32_t, 4> transform_taps(int32_t a, int32_t b, int32_t c) {
  return {2 * a, a + b + c, a - b + c, 2 * c};
}

void pack_winograd(const IntegerConvolution& convolution, const GivenWeight& weight, int32_t* packed) {
  const WinogradLayout layout(convolution);
  const int64_t panel = layout.kernels.panel;
  parallel_each(ceil_div(layout.filters, panel), panel * weight.length, [&](int64_t index) {
    for (int64_t channel = 0; channel < layout.channels; ++channel) {
      for (int64_t column = 0; column < std::min(panel, layout.filters - (index * panel)); ++column) {
        const auto row = [&](int64_t y) {
          const auto tap = [&](int64_t x) {
            return weight((index * panel) + column, (9 * channel) + (3 * y) + x);
          };
          return transform_taps(tap(0), tap(1), tap(2));
        };
        const std::array rows = {row(0), row(1), row(2)};
        int32_t* const first = packed + (channel / 2 * panel) + column;
        for (int64_t x = 0; x < 4; ++x) {
          const std::array<int32_t, 4> values = transform_taps(rows[0][x], rows[1][x], rows[2][x]);
          for (int64_t y = 0; y < 4; ++y)
            first[layout.offset(index, (4 * y) + x)] |= (values[y] & 0xffff) << (channel % 2 * 16);
        }
      }
    }
  });
}

class WinogradProduct : WinogradLayout {
 public:
  WinogradProduct(const IntegerConvolution& convolution, const IntegerWork& work)
      : WinogradLayout(convolution),
        work_(work),
        height_(convolution.geometry.window.axes[1]),
        width_(convolution.geometry.window.axes[2]),
        down_(ceil_div(height_.output, 2)),
        across_(ceil_div(width_.output, 2)),
        tiles_(convolution.geometry.window.batch * down_ * across_),
        padding_(channels, work.source.coding.zero_point()),
        store_(kernels, work.to, filters, work.source.coding.zero, work.weight_sums) {}

  void run() {
    const int threads = threads_for(static_cast<double>(tiles_ * filters) * static_cast<double>(2 * words));
    const int64_t most_tiles = std::clamp<int64_t>(core_cache_bytes() / 2 / (4 * positions * words), 6, 30);
    block_tiles_ = ceil_div(tiles_, ceil_div(tiles_, most_tiles));
    // The positions' rows lie no power of two apart.
    left_stride_ = round_up(block_tiles_ * words, 16) | 16;
    sums_stride_ = (block_tiles_ * kernels.panel) | 16;
    const int64_t room =
        (positions * (left_stride_ + sums_stride_)) + (4 * block_tiles_ * task_columns) + store_margin;
    for_each_staged(
        ceil_div(tiles_, block_tiles_), ceil_div(filters, task_columns), threads, room,
        [&](int64_t block, int32_t* memory) { stage(block * block_tiles_, memory); },
        [&](int64_t block, int64_t chunk, int32_t* memory) {
          multiply(block * block_tiles_, chunk * task_columns, memory);
        });
  }

 private:
  struct Place {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Place place_of(int64_t tile) const {
    return {tile / across_ / down_, 2 * (tile / across_ % down_), 2 * (tile % across_)};
  }
  int64_t tiles_from(int64_t first) const { return std::min(block_tiles_, tiles_ - first); }

  void stage(int64_t first, int32_t* memory) const {
    for (int64_t tile = 0; tile < tiles_from(first); ++tile) {
      const Place place = place_of(first + tile);
      std::array<const uint8_t*, positions> pixels;
      for (int64_t index = 0; index < positions; ++index) {
        const int64_t y = place.y - height_.pad + (index / 4);
        const int64_t x = place.x - width_.pad + (index % 4);
        const int64_t pixel = (((place.image * height_.input) + y) * width_.input) + x;
        const bool is_inside = y >= 0 && y < height_.input && x >= 0 && x < width_.input;
        pixels[index] = is_inside ? work_.source.data + (pixel * work_.stride) : padding_.data();
      }
      kernels.winograd.patch(pixels.data(), channels, work_.source.coding.flip, memory + (tile * words),
                             left_stride_);
    }
  }

  void multiply(int64_t first, int64_t first_column, int32_t* memory) const {
    const int64_t tiles = tiles_from(first);
    const int64_t count = std::min(task_columns, filters - first_column);
    int32_t* const sums = memory + (positions * left_stride_);
    int32_t* const upper = sums + (positions * sums_stride_);
    int32_t* const lower = upper + (2 * block_tiles_ * task_columns);
    for (int64_t column = 0; column < count; column += kernels.panel) {
      const int64_t panel = (first_column + column) / kernels.panel;
      for (int64_t position = 0; position < positions; ++position) {
        kernels.winograd.multiply({memory + (position * left_stride_), words, tiles,
                                   work_.packed + offset(panel, position), kernels.panel, words,
                                   sums + (position * sums_stride_), kernels.panel,
                                   work_.packed + offset(panel, position + 1)});
      }
      kernels.winograd.tiles(sums, sums_stride_, tiles, upper + column, lower + column, task_columns);
    }
    for (int64_t tile = 0, run = 0; tile < tiles; tile += run) {
      const Place place = place_of(first + tile);
      run = std::min(tiles - tile, across_ - (place.x / 2));
      for (int64_t y = place.y; y < std::min(place.y + 2, height_.output); ++y) {
        store_({(y == place.y ? upper : lower) + (2 * tile * task_columns), task_columns,
                (((place.image * height_.output) + y) * width_.output) + place.x,
                std::min(2 * run, width_.output - place.x), first_column, count});
      }
    }
  }

  const IntegerWork& work_;
  const WindowAxis& height_;
  const WindowAxis& width_;
  int64_t down_;
  int64_t across_;
  int64_t tiles_;
  std::vector<uint8_t> padding_;
  SumStore store_;
  int64_t block_tiles_ = 0;
  int64_t left_stride_ = 0;
  int64_t sums_stride_ = 0;
};

}  // namespace

const IntegerMethodTable integer_winograd = {
    [](const IntegerConvolution& convolution) {
      const WinogradLayout layout(convolution);
      return layout.offset(ceil_div(layout.filters, layout.kernels.panel), 0);
    },
    pack_winograd,
    [](const IntegerConvolution& convolution, const IntegerWork& work) {
      WinogradProduct(convolution, work).run();
    }};

}  // namespace mx

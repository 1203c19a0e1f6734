#include "integer_methods.h"
#include "mx/common/parallel.h"
#include "store.h"

// Without an instruction that sums bytes into 32 bits, products of int16 are almost as fast. Those have room
// for the transformed values.

namespace mx {
namespace {

// The first word of the weights tells the side of the tiles that they were transformed for.
constexpr int64_t tile_words = 16;
constexpr size_t most_positions = 36;

/// The weights are (panel, position, pair of channels, column).
struct WinogradLayout {
  WinogradLayout(const IntegerConvolution& convolution, int64_t tile_side)
      : kernels(*convolution.kernels),
        channels(convolution.geometry.channels),
        filters(convolution.geometry.filters),
        words(ceil_div(channels, 2)),
        tile(tile_side),
        side(tile + 2),
        positions(side * side) {}

  int64_t offset(int64_t panel, int64_t position) const {
    return tile_words + (((panel * positions) + position) * words * kernels.panel);
  }

  const IntegerKernels& kernels;
  int64_t channels;
  int64_t filters;
  int64_t words;
  int64_t tile;
  int64_t side;  ///< Of a patch.
  int64_t positions;
};

int64_t wanted_tile(const IntegerConvolution& convolution) {
  return convolution.method == IntegerMethod::winograd_large ? 4 : 2;
}

// Large tiles scale a weight by up to 144 in an int16, and a result by 64 in an int32.
bool fits_large_tiles(const GivenWeight& weight, int64_t filters) {
  for (int64_t filter = 0; filter < filters; ++filter) {
    std::array<int64_t, 2> by_sign{};
    for (int64_t index = 0; index < weight.length; ++index) {
      const int32_t number = weight(filter, index);
      if (144 * std::abs(number) > INT16_MAX) return false;
      by_sign[number < 0 ? 1 : 0] += std::abs(number);
    }
    if (std::ranges::max(by_sign) * 255 * 64 > INT32_MAX) return false;
  }
  return true;
}

std::array<int32_t, 6> transform_taps(int64_t tile, int32_t a, int32_t b, int32_t c) {
  if (tile == 2) return {2 * a, a + b + c, a - b + c, 2 * c};
  return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + (2 * b) + (4 * c), a - (2 * b) + (4 * c), 6 * c};
}

void pack_winograd(const IntegerConvolution& convolution, const GivenWeight& weight, int32_t* packed) {
  const bool is_large =
      wanted_tile(convolution) == 4 && fits_large_tiles(weight, convolution.geometry.filters);
  const WinogradLayout layout(convolution, packed[0] = is_large ? 4 : 2);
  const int64_t panel = layout.kernels.panel;
  parallel_each(ceil_div(layout.filters, panel), panel * weight.length, [&](int64_t index) {
    for (int64_t channel = 0; channel < layout.channels; ++channel) {
      for (int64_t column = 0; column < std::min(panel, layout.filters - (index * panel)); ++column) {
        const auto row = [&](int64_t y) {
          const auto tap = [&](int64_t x) {
            return weight((index * panel) + column, (9 * channel) + (3 * y) + x);
          };
          return transform_taps(layout.tile, tap(0), tap(1), tap(2));
        };
        const std::array rows = {row(0), row(1), row(2)};
        int32_t* const first = packed + (channel / 2 * panel) + column;
        for (int64_t x = 0; x < layout.side; ++x) {
          const auto values = transform_taps(layout.tile, rows[0][x], rows[1][x], rows[2][x]);
          for (int64_t y = 0; y < layout.side; ++y)
            first[layout.offset(index, (layout.side * y) + x)] |= (values[y] & 0xffff) << (channel % 2 * 16);
        }
      }
    }
  });
}

class WinogradProduct : WinogradLayout {
 public:
  WinogradProduct(const IntegerConvolution& convolution, const IntegerWork& work)
      : WinogradLayout(convolution, work.packed[0]),
        transforms_(kernels.winograd[tile / 4]),
        work_(work),
        height_(convolution.geometry.window.axes[1]),
        width_(convolution.geometry.window.axes[2]),
        down_(ceil_div(height_.output, tile)),
        across_(ceil_div(width_.output, tile)),
        tiles_(convolution.geometry.window.batch * down_ * across_),
        padding_(channels, work.source.coding.zero_point()),
        store_(kernels, work.to, filters, work.source.coding.zero, work.weight_sums) {}

  void run() {
    const int threads =
        threads_for(static_cast<double>(tiles_ * filters) * static_cast<double>(positions * words) / 8);
    const int64_t most_tiles = std::clamp<int64_t>(core_cache_bytes() / 2 / (4 * positions * words), 6, 30);
    block_tiles_ = ceil_div(tiles_, ceil_div(tiles_, most_tiles));
    // The positions' rows lie no power of two apart.
    left_stride_ = round_up(block_tiles_ * words, 16) | 16;
    sums_stride_ = (block_tiles_ * kernels.panel) | 16;
    row_stride_ = tile * block_tiles_ * task_columns;
    const int64_t room = (positions * (left_stride_ + sums_stride_)) + (tile * row_stride_) + store_margin;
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

  Place place_of(int64_t number) const {
    return {number / across_ / down_, tile * (number / across_ % down_), tile * (number % across_)};
  }
  int64_t tiles_from(int64_t first) const { return std::min(block_tiles_, tiles_ - first); }

  void stage(int64_t first, int32_t* memory) const {
    for (int64_t index = 0; index < tiles_from(first); ++index) {
      const Place place = place_of(first + index);
      std::array<const uint8_t*, most_positions> pixels;
      const uint8_t** next = pixels.data();
      for (int64_t y = place.y - height_.pad; y < place.y - height_.pad + side; ++y) {
        const int64_t row = ((place.image * height_.input) + y) * width_.input;
        const int64_t width = y >= 0 && y < height_.input ? width_.input : 0;
        for (int64_t x = place.x - width_.pad, end = x + side; x < end; ++x)
          *next++ = x >= 0 && x < width ? work_.source.data + ((row + x) * work_.stride) : padding_.data();
      }
      transforms_.patch(pixels.data(), channels, work_.source.coding.flip, memory + (index * words),
                        left_stride_);
    }
  }

  void multiply(int64_t first, int64_t first_column, int32_t* memory) const {
    const int64_t tiles = tiles_from(first);
    const int64_t count = std::min(task_columns, filters - first_column);
    int32_t* const sums = memory + (positions * left_stride_);
    int32_t* const pixels = sums + (positions * sums_stride_);
    for (int64_t column = 0; column < count; column += kernels.panel) {
      const int64_t panel = (first_column + column) / kernels.panel;
      for (int64_t position = 0; position < positions; ++position) {
        kernels.multiply_shorts({memory + (position * left_stride_), words, tiles,
                                 work_.packed + offset(panel, position), kernels.panel, words,
                                 sums + (position * sums_stride_), kernels.panel,
                                 work_.packed + offset(panel, position + 1)});
      }
      transforms_.tiles(sums, sums_stride_, tiles, pixels + column, row_stride_);
    }
    for (int64_t index = 0, run = 0; index < tiles; index += run) {
      const Place place = place_of(first + index);
      run = std::min(tiles - index, across_ - (place.x / tile));
      for (int64_t row = 0; row < std::min(tile, height_.output - place.y); ++row) {
        store_({pixels + (row * row_stride_) + (tile * index * task_columns), task_columns,
                (((place.image * height_.output) + place.y + row) * width_.output) + place.x,
                std::min(tile * run, width_.output - place.x), first_column, count});
      }
    }
  }

  const IntegerWinograd& transforms_;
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
  int64_t row_stride_ = 0;
};

}  // namespace

const IntegerMethodTable integer_winograd = {
    [](const IntegerConvolution& convolution) {
      const WinogradLayout layout(convolution, wanted_tile(convolution));
      return layout.offset(ceil_div(layout.filters, layout.kernels.panel), 0);
    },
    pack_winograd,
    [](const IntegerConvolution& convolution, const IntegerWork& work) {
      WinogradProduct(convolution, work).run();
    }};

}  // namespace mx

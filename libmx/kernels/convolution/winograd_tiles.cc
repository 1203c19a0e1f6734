#include "winograd_tiles.h"

#include <cmath>

#include "methods.h"
#include "mx/common/parallel.h"

namespace mx {

WinogradTiles::WinogradTiles(const ConvolutionGeometry& geometry, bool is_transposed)
    : batch_(geometry.window.batch) {
  for (int side = 0; side < 2; ++side) {
    const WindowAxis& axis = geometry.window.axes[side + 1];
    sides_[side] =
        is_transposed ? Side{axis.output, axis.input, 2 - axis.pad} : Side{axis.input, axis.output, axis.pad};
    sides_[side].tiles = ceil_div(sides_[side].target, winograd_tile);
  }
}

template <int64_t length>
std::array<int64_t, length * length> WinogradTiles::square(int64_t tile, int64_t Side::* size,
                                                           bool is_padded) const {
  const auto& [height, width] = sides_;
  const int64_t image = tile / width.tiles / height.tiles;
  const int64_t top = (tile / width.tiles % height.tiles * winograd_tile) - (is_padded ? height.pad : 0);
  const int64_t left = (tile % width.tiles * winograd_tile) - (is_padded ? width.pad : 0);
  std::array<int64_t, length * length> pixels;
  auto pixel = pixels.begin();
  for (int64_t y = top; y < top + length; ++y) {
    const bool has_row = y >= 0 && y < height.*size;
    const int64_t row = ((image * height.*size) + y) * width.*size;
    for (int64_t x = left; x < left + length; ++x)
      *pixel++ = has_row && x >= 0 && x < width.*size ? row + x : -1;
  }
  return pixels;
}

std::array<int64_t, winograd_tile * winograd_tile> WinogradTiles::target_pixels(int64_t tile) const {
  return square<winograd_tile>(tile, &Side::target, false);
}

std::array<int64_t, winograd_positions> WinogradTiles::source_pixels(int64_t tile) const {
  return square<winograd_patch>(tile, &Side::source, true);
}

int64_t WinogradTiles::pixel_ahead(int64_t tile, int64_t Side::* size, int64_t lead) const {
  const int64_t width = sides_[1].*size;
  const int64_t pixels = batch_ * sides_[0].*size * width;
  return std::min(pixels, (pixels * tile / count()) + (lead * width));
}

bool winograd::is_possible(const ConvolutionGeometry& geometry) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return geometry.groups == 1 && geometry.window.rank == 2 && fits(geometry.window.axes[1]) &&
         fits(geometry.window.axes[2]);
}

// Each block of tiles reads all the weights again.
bool winograd::has_few_tiles(const ConvolutionGeometry& geometry, bool is_transposed) {
  constexpr int64_t most_tiles = 16;
  const int64_t tiles = WinogradTiles(geometry, is_transposed).count();
  const bool are_weights_cached =
      geometry.channels * geometry.filters <= 4 * core_cache_bytes() / (9 * int64_t{sizeof(float)});
  return vector_kernels().winograd.multiply_few_tiles != nullptr &&
         tiles <= (are_weights_cached ? most_tiles : FewTiles::tiles);
}

// Costs are in multiplications of vectors.
double winograd::relative_cost(const ConvolutionGeometry& geometry) {
  constexpr double transform_of_pixels = 300;
  const int64_t lanes = vector_kernels().lanes;
  const auto tiles = static_cast<double>(WinogradTiles(geometry, false).count());
  // In registers, weights are transformed for each block, which is always a whole one.
  const double blocks = std::ceil(tiles / FewTiles::tiles);
  const double products = has_few_tiles(geometry, false) ? blocks * 230 : (tiles * winograd_positions) + 200;
  const auto channel_vectors = static_cast<double>(ceil_div(geometry.channels, lanes));
  const auto filter_vectors = static_cast<double>(ceil_div(geometry.filters, lanes));
  const double weight_vectors = static_cast<double>(geometry.channels) * filter_vectors;
  const double direct = 9 * static_cast<double>(geometry.window.output_pixels()) * weight_vectors;
  const double own =
      (weight_vectors * products) + (tiles * (channel_vectors + filter_vectors) * transform_of_pixels);
  return own / direct;
}

}  // namespace mx

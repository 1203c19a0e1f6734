#include "winograd_guard.h"

namespace mx {
namespace {

constexpr int64_t window_side = 3;
constexpr int64_t window_taps = window_side * window_side;
constexpr PixelSet whole_tile = 0b001111'001111'001111'001111;

// The number in a patch of a pixel of a smaller square, such as a tile or a window.
constexpr int64_t in_patch(int64_t index, int64_t side) {
  return (index / side * winograd_patch) + (index % side);
}

PixelSet inside_image(const WinogradTiles& tiles, int64_t tile) {
  const auto targets = tiles.target_pixels(tile);
  PixelSet inside = 0;
  for (int64_t index = 0; index < std::ssize(targets); ++index) {
    if (targets[index] >= 0) inside |= PixelSet{1} << in_patch(index, winograd_tile);
  }
  return inside;
}

}  // namespace

bool can_transform(const WinogradTiles& tiles, int64_t tile, const PatchPixels& source, int64_t channels,
                   const float* discounts) {
  const PixelSet large = vector_kernels().winograd.large_in_patch(source.data(), channels, discounts);
  PixelSet has_large = 0;
  for (int64_t tap = 0; tap < window_taps; ++tap) has_large |= large >> in_patch(tap, window_side);
  const PixelSet spoilt = whole_tile & ~has_large;
  return spoilt == 0 || (spoilt & inside_image(tiles, tile)) == 0;
}

bool can_transform_gradient(const ConvolutionGeometry& geometry, const PatchPixels& data,
                            const TilePixels& gradients, const float* zeros) {
  const WinogradTransforms& kernels = vector_kernels().winograd;
  const PixelSet large_data = kernels.large_in_patch(data.data(), geometry.channels, zeros);
  // A single filter's gradient may be zero around a fill value, so here every pixel of the image must be
  // large.
  for (int64_t pixel = 0; pixel < winograd_positions; ++pixel) {
    if (((large_data >> pixel) & 1) == 0 && data[pixel] != zeros) return false;
  }
  const PixelSet large_gradients = kernels.large_in_tile(gradients.data(), geometry.filters, zeros);
  for (int64_t tap = 0; tap < window_taps; ++tap) {
    if (((large_data >> in_patch(tap, window_side)) & large_gradients) == 0) return false;
  }
  return true;
}

DirectTile::DirectTile(int64_t channels) : channels_(channels), patch_(winograd_positions * channels) {
  for (int64_t row = 0; row < channels * window_taps; ++row) {
    const int64_t offset = (in_patch(row % window_taps, window_side) * channels) + (row / window_taps);
    tap_terms_.push_back({static_cast<int32_t>(offset), static_cast<int32_t>(row)});
    tap_rows_.push_back({offset, row});
  }
}

void DirectTile::load(const PatchPixels& source,
                      const std::array<int64_t, winograd_tile * winograd_tile>& targets) {
  auto next = patch_.begin();
  for (const float* pixel : source) next = std::copy_n(pixel, channels_, next);
  pixels_.clear();
  for (int64_t index = 0; index < std::ssize(targets); ++index) {
    if (targets[index] >= 0) pixels_.push_back({in_patch(index, winograd_tile) * channels_, targets[index]});
  }
}

void DirectTile::convolve(const float* taps, int64_t columns, const Destination& to) const {
  vector_kernels().multiply({patch_.data(),
                             pixels_.data(),
                             std::ssize(pixels_),
                             taps,
                             columns,
                             {tap_terms_.data(), std::ssize(tap_terms_)},
                             to,
                             nullptr,
                             0,
                             false});
}

// The rows and terms of the convolution change places.
void DirectTile::add_weight_gradient(const float* gradients, int64_t stride, int64_t columns,
                                     const Destination& taps) {
  const int64_t width = whole_vectors(columns);
  const int64_t count = std::ssize(pixels_);
  std::array<Term, winograd_tile * winograd_tile> terms;
  for (int32_t pixel = 0; pixel < count; ++pixel)
    terms[pixel] = {static_cast<int32_t>(pixels_[pixel].left), pixel};
  packed_gradients_.resize(terms.size() * width);
  vector_kernels().pack_right({gradients, stride, count, pixels_.data(), &Row::target}, columns,
                              packed_gradients_.data());
  vector_kernels().multiply({patch_.data(),
                             tap_rows_.data(),
                             std::ssize(tap_rows_),
                             packed_gradients_.data(),
                             width,
                             {terms.data(), count},
                             taps.for_part(false, false),
                             nullptr,
                             0,
                             false});
}

}  // namespace mx

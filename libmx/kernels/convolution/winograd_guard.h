#pragma once

#include "winograd_tiles.h"

/// \file
/// Winograd's method rounds by the largest value in a patch, whichever windows hold that value. The guard
/// finds the tiles where this would show, and those are computed directly.

namespace mx {

using PatchPixels = std::array<const float*, winograd_positions>;
using TilePixels = std::array<const float*, winograd_tile * winograd_tile>;

/// Whether every window of a tile holds a value near the largest of its patch.
bool can_transform(const WinogradTiles& tiles, int64_t tile, const PatchPixels& source, int64_t channels,
                   const float* discounts);

/// Whether the pixels of the patch are all near its largest, and every tap of the weights' gradient takes one
/// of them times a large one of the tile. Pixels outside the image are `zeros`.
bool can_transform_gradient(const ConvolutionGeometry& geometry, const PatchPixels& data,
                            const TilePixels& gradients, const float* zeros);

/// The direct method for single tiles. A panel's weights and their gradients are (channel, tap, column).
class DirectTile {
 public:
  explicit DirectTile(int64_t channels);

  /// `targets` are the tile's pixels, with -1 for those outside the image.
  void load(const PatchPixels& source, const std::array<int64_t, winograd_tile * winograd_tile>& targets);

  void convolve(const float* taps, int64_t columns, const Destination& to) const;
  /// `gradients` is the panel's first column in the first pixel.
  void add_weight_gradient(const float* gradients, int64_t stride, int64_t columns, const Destination& taps);

 private:
  int64_t channels_;
  std::vector<float> patch_;
  std::vector<Row> pixels_;
  std::vector<Term> tap_terms_;
  std::vector<Row> tap_rows_;
  std::vector<float> packed_gradients_;
};

}  // namespace mx

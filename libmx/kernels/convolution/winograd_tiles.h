#pragma once

#include <vector>

#include "mx/kernels/convolution.h"
#include "vector_kernels.h"

namespace mx {

/// The tiles that cover the target images of a 3x3 convolution, numbered through the batch.
class WinogradTiles {
 public:
  WinogradTiles(const ConvolutionGeometry& geometry, bool is_transposed);

  int64_t count() const { return batch_ * sides_[0].tiles * sides_[1].tiles; }

  /// The numbers of a tile's pixels in the target, and of its patch's in the source. -1 lies outside.
  std::array<int64_t, winograd_tile * winograd_tile> target_pixels(int64_t tile) const;
  std::array<int64_t, winograd_positions> source_pixels(int64_t tile) const;

  /// A pixel such that the tiles before this one touch about all pixels before it.
  int64_t source_ahead(int64_t tile) const { return pixel_ahead(tile, &Side::source, 3); }
  int64_t target_ahead(int64_t tile) const { return pixel_ahead(tile, &Side::target, 2); }

 private:
  struct Side {
    int64_t source;
    int64_t target;
    int64_t pad;
    int64_t tiles;
  };

  template <int64_t length>
  std::array<int64_t, length * length> square(int64_t tile, int64_t Side::* size, bool is_padded) const;

  int64_t pixel_ahead(int64_t tile, int64_t Side::* size, int64_t lead) const;

  int64_t batch_;
  std::array<Side, 2> sides_{};
};

/// The addresses of numbered pixels, with `zeros` for those outside.
template <size_t count>
std::array<const float*, count> addresses_of(const std::array<int64_t, count>& pixels, const float* first,
                                             int64_t stride, const float* zeros) {
  std::array<const float*, count> addresses;
  for (size_t index = 0; index < count; ++index)
    addresses[index] = pixels[index] < 0 ? zeros : first + (pixels[index] * stride);
  return addresses;
}

}  // namespace mx

#pragma once

#include <array>
#include <compare>

#include "mx/common/shape.h"

namespace mx {

/// How a window slides along one axis of an image.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  ///< Before the image. After it there is as much as `output` positions need.

  int64_t extent() const { return ((kernel - 1) * dilation) + 1; }
  int64_t first_input(int64_t position) const { return (position * stride) - pad; }

  friend auto operator<=>(const WindowAxis&, const WindowAxis&) = default;
};

/// The taps of one window that lie inside the image. There are none unless `begin < end`.
struct TapsInside {
  TapsInside(const WindowAxis& axis, int64_t position)
      : origin(axis.first_input(position)),
        begin(origin < 0 ? ceil_div(-origin, axis.dilation) : 0),
        end(origin + axis.extent() <= axis.input ? axis.kernel
                                                 : ceil_div(axis.input - origin, axis.dilation)) {}

  int64_t origin;  ///< Of the first tap.
  int64_t begin;
  int64_t end;
};

/// A window that slides over a batch of channels-last images with one to three spatial axes.
/// Pixels are numbered through the whole batch.
struct SlidingWindow {
  int64_t batch = 1;
  int rank = 2;
  std::array<WindowAxis, 3> axes;  ///< The last `rank` are used; the others have size one.

  int64_t input_pixels() const { return batch * axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }

  /// The image of an output pixel, and its position on each axis.
  std::array<int64_t, 4> locate(int64_t output_pixel) const {
    const int64_t row = output_pixel / axes[2].output;
    const int64_t plane = row / axes[1].output;
    return {plane / axes[0].output, plane % axes[0].output, row % axes[1].output,
            output_pixel % axes[2].output};
  }

  /// Calls `visit(tap, input_pixel)` for each tap of an output pixel's window that is inside the image.
  template <class Visitor>
  void for_each_tap(int64_t output_pixel, const Visitor& visit) const {
    const auto [image, z, y, x] = locate(output_pixel);
    const auto& [depth, height, width] = axes;
    const TapsInside along_z(depth, z);
    const TapsInside along_y(height, y);
    const TapsInside along_x(width, x);
    for (int64_t i = along_z.begin; i < along_z.end; ++i) {
      const int64_t plane = (image * depth.input) + along_z.origin + (i * depth.dilation);
      for (int64_t j = along_y.begin; j < along_y.end; ++j) {
        const int64_t row = (plane * height.input) + along_y.origin + (j * height.dilation);
        for (int64_t k = along_x.begin; k < along_x.end; ++k) {
          visit((((i * height.kernel) + j) * width.kernel) + k,
                (row * width.input) + along_x.origin + (k * width.dilation));
        }
      }
    }
  }

  friend auto operator<=>(const SlidingWindow&, const SlidingWindow&) = default;
};

/// Some of the channels of channels-last images.
struct ChannelRange {
  int64_t first;
  int64_t count;
  int64_t total;
};

/// Writes the windows of output pixels [begin, end) as rows of (taps, channels); padding gives zeros.
template <class T>
void gather_patches(const SlidingWindow& window, ChannelRange channels, const T* images, int64_t begin,
                    int64_t end, T* patches);

/// The adjoint: adds such rows into the images.
template <class T>
void scatter_patches(const SlidingWindow& window, ChannelRange channels, const T* patches, int64_t begin,
                     int64_t end, T* images);

}  // namespace mx

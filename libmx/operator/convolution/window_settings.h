#pragma once

#include "mx/kernels/window.h"
#include "mx/operator/declare.h"

namespace mx {

/// Sizes of windows are kept far below the range of the integers that positions are computed in.
inline constexpr double largest_window_size = 1 << 30;

/// The kernel, stride, dilation and padding that a user gives.
struct WindowSettings {
  Dims kernel;
  Dims stride;
  Dims dilate;
  Dims pad;

  /// All four, in that order.
  void window_fields(Fields& f);
  /// Checks their lengths, and fills in those that are empty.
  void complete_window();

  int spatial_rank() const { return static_cast<int>(kernel.size()); }
  int64_t extent(int axis) const { return ((kernel[axis] - 1) * dilate[axis]) + 1; }

  /// How many whole windows fit along each axis of `image`, whose sizes may be unknown.
  Shape positions_in(const Shape& image) const;
};

/// The window of a primitive. It takes the sizes of its images from channels-last operands.
struct PaddedWindow : WindowSettings {
  Dims pad_end;  ///< After the image. Where it is negative, the last pixels are in no window.

  /// With as much padding after the image as before it.
  static PaddedWindow evenly(const WindowSettings& window) { return {window, window.pad}; }

  void fields(Fields& f);
  void validate();

  SlidingWindow over(const Shape& images) const;
  /// The window whose results have that shape, for an adjoint.
  SlidingWindow giving(const Shape& results) const;
  /// Fits the padding to images of that shape, so that `giving` finds their size again.
  void fit_to(const Shape& images);

  /// An input that is a batch of channels-last images.
  const Shape& images_at(const Inference& io, int input) const;
};

/// The channels-last shapes before and after `window`.
Shape images_under(const SlidingWindow& window, int64_t channels);
Shape results_of(const SlidingWindow& window, int64_t channels);

/// Where the channels are in the arrays that a user passes.
struct ImageLayout {
  enum class Word : uint8_t { ncw, nchw, ncdhw, nwc, nhwc, ndhwc };

  std::optional<Word> word;

  void field(Fields& f);
  bool is_channels_last() const { return word >= Word::nwc; }
  /// Fails unless `shape` has `spatial_rank` axes beside the batch and the channels, as the layout must.
  void check_rank(const Shape& shape, int spatial_rank) const;

  int64_t channels(const Shape& shape) const { return is_channels_last() ? shape.back() : shape[1]; }
  Shape spatial(const Shape& shape) const;
  Shape shape(int64_t batch, int64_t channels, const Shape& spatial) const;
  /// To channels-last, and back.
  Value enter(const Value& x) const;
  Value leave(const Value& x) const;
};

}  // namespace mx

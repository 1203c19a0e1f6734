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
  /// The attributes of an ExactWindow.
  Attributes exact(int64_t batch, const Shape& image, const Shape& positions) const;
};

/// A window with all of its sizes, for the kernels that the user's operators expand to.
struct ExactWindow : WindowSettings {
  int64_t batch = 1;
  Dims image;
  Dims positions;
  SlidingWindow window;

  void fields(Fields& f);
  void validate();

  /// Channels-last shapes.
  Shape input_shape(int64_t channels) const { return join(join({batch}, image), {channels}); }
  Shape output_shape(int64_t channels) const { return join(join({batch}, positions), {channels}); }
};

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

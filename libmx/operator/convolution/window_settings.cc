#include "window_settings.h"

namespace mx {

void WindowSettings::window_fields(Fields& f) {
  f("kernel", kernel, "Size of the window on each spatial axis.")
      .required()
      .at_least(1)
      .at_most(largest_window_size);
  f("stride", stride, "Step between windows; 1 by default.").at_least(1).at_most(largest_window_size);
  f("dilate", dilate, "Step between the taps of a window; 1 by default.")
      .at_least(1)
      .at_most(largest_window_size);
  f("pad", pad, "Zeros added on both sides of each spatial axis; none by default.")
      .at_least(0)
      .at_most(largest_window_size);
}

void WindowSettings::complete_window() {
  require(spatial_rank() >= 1 && spatial_rank() <= 3, "kernel must have 1 to 3 sizes, not ", kernel);
  const auto complete = [&](const char* name, Dims& values, int64_t fallback) {
    if (values.empty()) values.resize(kernel.size(), fallback);
    require(values.size() == kernel.size(), name, " is ", values,
            ", but must have as many entries as kernel ", kernel);
  };
  complete("stride", stride, 1);
  complete("dilate", dilate, 1);
  complete("pad", pad, 0);
  Shape(kernel).elements();  // fails on overflow
}

Shape WindowSettings::positions_in(const Shape& image) const {
  Shape positions = image;
  for (int axis = 0; axis < spatial_rank(); ++axis) {
    if (image[axis] == unknown_size) continue;
    const int64_t room = image[axis] + (2 * pad[axis]) - extent(axis);
    require(room >= 0, "kernel ", kernel, " with dilate ", dilate, " does not fit in an image of size ",
            image, " with pad ", pad);
    positions[axis] = (room / stride[axis]) + 1;
  }
  return positions;
}

Attributes WindowSettings::exact(int64_t batch, const Shape& image, const Shape& positions) const {
  return {{"kernel", kernel}, {"stride", stride}, {"dilate", dilate},      {"pad", pad},
          {"batch", batch},   {"image", image},   {"positions", positions}};
}

void ExactWindow::fields(Fields& f) {
  window_fields(f);
  f("batch", batch, "Number of images.").at_least(0);
  f("image", image, "Size of an image.").at_least(0);
  f("positions", positions, "Number of windows along each axis.").at_least(0);
}

void ExactWindow::validate() {
  complete_window();
  require(image.size() == kernel.size() && positions.size() == kernel.size(),
          "image and positions must be as long as kernel");
  window = {.batch = batch, .rank = spatial_rank()};
  for (int axis = 0; axis < spatial_rank(); ++axis) {
    window.axes[3 - spatial_rank() + axis] = {image[axis],  positions[axis], kernel[axis],
                                              stride[axis], dilate[axis],    pad[axis]};
  }
}

void ImageLayout::field(Fields& f) {
  f.choice("layout", word, {"NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"},
           "Order of the axes. By default the channels are axis 1.");
}

void ImageLayout::check_rank(const Shape& shape, int spatial_rank) const {
  require(shape.rank() == spatial_rank + 2, "data has shape ", shape, ", but must have ", spatial_rank + 2,
          " axes: the batch, the channels, and one for each size of the kernel");
  require(!word || (static_cast<int>(*word) % 3) + 1 == spatial_rank, "layout does not have the ",
          shape.rank(), " axes of data ", shape);
}

Shape ImageLayout::spatial(const Shape& shape) const {
  return is_channels_last() ? shape.part(1, shape.rank() - 1) : shape.part(2, shape.rank());
}

Shape ImageLayout::shape(int64_t batch, int64_t channels, const Shape& spatial) const {
  return join({batch}, spatial.with_inserted(is_channels_last() ? spatial.rank() : 0, channels));
}

Value ImageLayout::enter(const Value& x) const {
  return is_channels_last() ? x : transpose(x, channels_last_order(x.rank()));
}

Value ImageLayout::leave(const Value& x) const {
  return is_channels_last() ? x : transpose(x, channels_first_order(x.rank()));
}

}  // namespace mx

#include "window_settings.h"

namespace mx {
namespace {

constexpr int64_t largest_reach = int64_t{1} << 61;

Shape shape_along(const SlidingWindow& window, int64_t WindowAxis::* size, int64_t channels) {
  Shape shape = {window.batch};
  for (const WindowAxis& axis : std::span(window.axes).last(window.rank)) shape.push_back(axis.*size);
  shape.push_back(channels);
  return shape;
}

}  // namespace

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

void PaddedWindow::fields(Fields& f) {
  window_fields(f);
  f("pad_end", pad_end, "Padding after the image; `pad` is that before it.");
}

void PaddedWindow::validate() {
  complete_window();
  const auto is_modest = [](int64_t size) { return -largest_reach <= size && size <= largest_reach; };
  require(pad_end.size() == kernel.size() && std::ranges::all_of(pad_end, is_modest), "pad_end ", pad_end,
          " does not fit kernel ", kernel);
}

SlidingWindow PaddedWindow::over(const Shape& images) const {
  SlidingWindow window{.batch = images[0], .rank = spatial_rank()};
  for (int axis = 0; axis < spatial_rank(); ++axis) {
    const int64_t input = images[axis + 1];
    const int64_t room = input + pad[axis] + pad_end[axis] - extent(axis);
    const int64_t positions = room < 0 ? 0 : (room / stride[axis]) + 1;
    window.axes[3 - spatial_rank() + axis] = {input,        positions,    kernel[axis],
                                              stride[axis], dilate[axis], pad[axis]};
  }
  return window;
}

SlidingWindow PaddedWindow::giving(const Shape& results) const {
  Shape images = results;
  for (int axis = 0; axis < spatial_rank(); ++axis) {
    const int64_t reach = checked_product(results[axis + 1], stride[axis]) - stride[axis] + extent(axis);
    images[axis + 1] = reach - pad[axis] - pad_end[axis];
    require(images[axis + 1] >= 0, "pad ", pad, " leaves nothing of the output");
  }
  return over(images);
}

void PaddedWindow::fit_to(const Shape& images) {
  const SlidingWindow window = over(images);
  for (int axis = 0; axis < spatial_rank(); ++axis) {
    const WindowAxis& along = window.axes[3 - spatial_rank() + axis];
    pad_end[axis] = along.first_input(along.output - 1) + along.extent() - along.input;
  }
}

const Shape& PaddedWindow::images_at(const Inference& io, int input) const {
  return io.shape(input, spatial_rank() + 2, "the batch, one for each size of the kernel, and the channels");
}

Shape images_under(const SlidingWindow& window, int64_t channels) {
  return shape_along(window, &WindowAxis::input, channels);
}

Shape results_of(const SlidingWindow& window, int64_t channels) {
  return shape_along(window, &WindowAxis::output, channels);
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

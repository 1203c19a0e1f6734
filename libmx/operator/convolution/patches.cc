#include "mx/kernels/convert.h"
#include "window_settings.h"

namespace mx {
namespace {

/// Between channels-last images and patches of shape (batch, positions, taps, channels).
struct Patches : ExactWindow {
  Shape patches_shape(int64_t channels) const {
    return {batch, Shape(positions).elements(), window.taps(), channels};
  }
  static ChannelRange all_channels(const View& view) { return {0, view.shape.back(), view.shape.back()}; }
};

struct GatherPatches : Patches {
  void infer(Inference& io) const {
    io.expect_input(0, input_shape(unknown_size));
    io.set_output(0, patches_shape(io.shape(0).back()));
  }
  template <class T>
  void compute(const KernelCall& call) const {
    gather_patches(window, all_channels(call.in[0]), call.input<T>(0), 0, window.output_pixels(),
                   call.output<T>(0));
  }
  Value gradient(const Grad& g) const { return call("_internal_scatter_patches", {g.dy}, g.attributes); }
};

struct ScatterPatches : Patches {
  void infer(Inference& io) const {
    io.expect_input(0, patches_shape(unknown_size));
    io.set_output(0, input_shape(io.shape(0).back()));
  }
  template <class T>
  void compute(const KernelCall& call) const {
    fill(call.out[0], 0);
    scatter_patches(window, all_channels(call.in[0]), call.input<T>(0), 0, window.output_pixels(),
                    call.output<T>(0));
  }
  Value gradient(const Grad& g) const { return call("_internal_gather_patches", {g.dy}, g.attributes); }
};

// Between (batch, positions, taps, channels) and (batch, channels, taps, positions).
const Dims swap_positions_and_channels = {0, 3, 2, 1};

struct ImageToColumns : WindowSettings {
  void fields(Fields& f) { window_fields(f); }
  void validate() { complete_window(); }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0);
    ImageLayout().check_rank(data, spatial_rank());
    io.set_output(0, {data[0], checked_product(data[1], Shape(kernel).elements()),
                      positions_in(ImageLayout().spatial(data)).elements()});
  }

  Value expand(const Call& c) const {
    const Shape image = ImageLayout().spatial(c.in[0].shape());
    const Value patches = call("_internal_gather_patches", {ImageLayout().enter(c.in[0])},
                               exact(c.in[0].shape()[0], image, positions_in(image)));
    return reshape(transpose(patches, swap_positions_and_channels), c.out_types[0].shape);
  }
};

struct ColumnsToImage : WindowSettings {
  Dims output_size;

  void fields(Fields& f) {
    f("output_size", output_size, "Spatial size of the images.").required().at_least(1);
    window_fields(f);
  }

  void validate() {
    complete_window();
    require(output_size.size() == kernel.size(), "output_size is ", output_size,
            ", but must have as many entries as kernel ", kernel);
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0, 3, "(batch, channels x taps, positions)");
    const int64_t taps = Shape(kernel).elements();
    require(data[1] % taps == 0, "data has shape ", data, ", but its axis 1 must be a multiple of the ", taps,
            " taps of kernel ", kernel);
    io.expect_input(0, data.with(2, positions_in(output_size).elements()));
    io.set_output(0, join({data[0], data[1] / taps}, output_size));
  }

  Value expand(const Call& c) const {
    const Shape& data = c.in[0].shape();
    const Value columns =
        reshape(c.in[0], {data[0], c.out_types[0].shape[1], Shape(kernel).elements(), data[2]});
    return ImageLayout().leave(call("_internal_scatter_patches",
                                    {transpose(columns, swap_positions_and_channels)},
                                    exact(data[0], output_size, positions_in(output_size))));
  }
};

void declare_patches() {
  declare<GatherPatches>("_internal_gather_patches", "The windows of channels-last images.");
  declare<ScatterPatches>("_internal_scatter_patches", "Adds windows into channels-last images.");
  declare<ImageToColumns>("im2col",
                          "Each window of the images as a column: (batch, channels x taps, positions).");
  declare<ColumnsToImage>("col2im", "Adds such columns back into images: the gradient of im2col.");
}

const Family family(declare_patches);

}  // namespace
}  // namespace mx

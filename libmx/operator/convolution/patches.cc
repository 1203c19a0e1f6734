#include "mx/kernels/convert.h"
#include "window_settings.h"

namespace mx {
namespace {

/// Between channels-last images and patches of shape (batch, positions, taps, channels).
struct Patches : PaddedWindow {
  Shape patches_of(const Shape& images) const {
    const Shape results = results_of(over(images), 1);
    return {images[0], results.product(1, results.rank()), Shape(kernel).elements(), images.back()};
  }
  static ChannelRange all_channels(const View& view) { return {0, view.shape.back(), view.shape.back()}; }
};

struct GatherPatches : Patches {
  void infer(Inference& io) const { io.set_output(0, patches_of(images_at(io, 0))); }
  template <class T>
  void compute(const KernelCall& call) const {
    const SlidingWindow window = over(call.in[0].shape);
    gather_patches(window, all_channels(call.in[0]), call.input<T>(0), 0, window.output_pixels(),
                   call.output<T>(0));
  }
  Value gradient(const Grad& g) const;
};

struct ScatterPatches : Patches {
  Dims image;

  void fields(Fields& f) {
    Patches::fields(f);
    f("image", image, "Size of an image.").at_least(0);
  }
  void infer(Inference& io) const {
    const Shape& patches = io.shape(0, 4, "(batch, positions, taps, channels)");
    require(image.size() == kernel.size(), "image must be as long as kernel");
    const Shape images = join(join({patches[0]}, image), {patches.back()});
    io.expect_input(0, patches_of(images));
    io.set_output(0, images);
  }
  template <class T>
  void compute(const KernelCall& call) const {
    const SlidingWindow window = over(call.out[0].shape);
    fill(call.out[0], 0);
    scatter_patches(window, all_channels(call.in[0]), call.input<T>(0), 0, window.output_pixels(),
                    call.output<T>(0));
  }
  Value gradient(const Grad& g) const { return call(GatherPatches{*this}, {g.dy}); }
};

Value GatherPatches::gradient(const Grad& g) const {
  return call(ScatterPatches{*this, g.x.shape().part(1, g.x.rank() - 1)}, {g.dy});
}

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
    const Value patches = call(GatherPatches{{PaddedWindow::evenly(*this)}}, {ImageLayout().enter(c.in[0])});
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
    return ImageLayout().leave(call(ScatterPatches{{PaddedWindow::evenly(*this)}, output_size},
                                    {transpose(columns, swap_positions_and_channels)}));
  }
};

const Family family([] {
  declare<GatherPatches>("_internal_gather_patches", "The windows of channels-last images.");
  declare<ScatterPatches>("_internal_scatter_patches", "Adds windows into channels-last images.");
  declare<ImageToColumns>("im2col",
                          "Each window of the images as a column: (batch, channels x taps, positions).");
  declare<ColumnsToImage>("col2im", "Adds such columns back into images: the gradient of im2col.");
});

}  // namespace
}  // namespace mx

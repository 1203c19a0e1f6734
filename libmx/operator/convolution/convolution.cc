#include "convolve.h"

namespace mx {
namespace {

/// What Convolution and Deconvolution share.
struct Filtering : WindowSettings {
  int64_t num_filter = 1;
  int64_t num_group = 1;
  bool no_bias = false;
  ImageLayout layout;

  void filter_fields(Fields& f, const char* workspace_type) {
    f("num_filter", num_filter, "Channels of the output.")
        .required()
        .at_least(1)
        .described_as("int (non-negative)");
    f("num_group", num_group, "Splits the channels into this many groups that do not mix.")
        .at_least(1)
        .described_as("int (non-negative)");
    f.ignored("workspace", workspace_type);
    f("no_bias", no_bias, "Leave the bias out.");
    f.ignored("cudnn_tune", "{None, 'fastest', 'limited_workspace', 'off'},optional, default='None'");
    f.ignored("cudnn_off", "boolean, optional, default=0");
    layout.field(f);
  }

  void validate() {
    complete_window();
    require(num_filter % num_group == 0, "num_group ", num_group, " must divide num_filter ", num_filter);
  }

  void ports(Ports& p) const {
    p.input("data", "A batch of images.");
    p.input("weight", "The filters, with their axes in the order of the layout.").parameter();
    p.input("bias", "One value for each channel of the output.").parameter().only_if(!no_bias);
  }

  // Checks what does not depend on the direction. Returns false while the data's rank is unknown.
  bool infer_common(Inference& io) const {
    if (!no_bias) io.expect_input(2, {num_filter});
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return false;
    layout.check_rank(data, spatial_rank());
    const int64_t channels = layout.channels(data);
    require(channels == unknown_size || channels % num_group == 0, "num_group ", num_group,
            " must divide the ", channels, " channels of data ", data);
    if (io.partial_output(0).rank() == data.rank())
      io.expect_input(0, data.with(0, data[0] == unknown_size ? io.partial_output(0)[0] : data[0]));
    return true;
  }

  // The kernels take their data channels-last, and their weight channels-first.
  Values kernel_inputs(const Call& c) const {
    Values inputs = c.in;
    inputs[0] = layout.enter(inputs[0]);
    if (layout.is_channels_last()) inputs[1] = transpose(inputs[1], channels_first_order(inputs[1].rank()));
    return inputs;
  }
};

struct Convolution : Filtering {
  void fields(Fields& f) {
    window_fields(f);
    filter_fields(f, "long (non-negative), optional, default=1024");
  }

  void infer(Inference& io) const {
    if (!infer_common(io)) return;
    const Shape& data = io.partial_input(0);
    const int64_t channels = layout.channels(data);
    io.expect_input(
        1, layout.shape(num_filter, channels == unknown_size ? unknown_size : channels / num_group, kernel));
    io.set_output(0, layout.shape(data[0], num_filter, positions_in(layout.spatial(data))));
    if (!data.is_known())
      io.expect_input(0, layout.shape(data[0], channels, image_behind(io.partial_output(0))));
  }

  // With a stride, several sizes give the same output.
  Shape image_behind(const Shape& output) const {
    Shape image = layout.spatial(output);
    for (int axis = 0; axis < spatial_rank(); ++axis) {
      const bool is_settled = image[axis] != unknown_size && stride[axis] == 1;
      const int64_t size = image[axis] + extent(axis) - 1 - (2 * pad[axis]);
      require(!is_settled || size >= 0, "no data gives output ", output, " with pad ", pad);
      image[axis] = is_settled ? size : unknown_size;
    }
    return image;
  }

  Value expand(const Call& c) const {
    return layout.leave(convolve({PaddedWindow::evenly(*this), num_group}, kernel_inputs(c)));
  }
};

struct Deconvolution : Filtering {
  Dims adj;
  Dims target_shape;

  Deconvolution() { no_bias = true; }

  void fields(Fields& f) {
    window_fields(f);
    f("adj", adj, "Added to the size of the output at the far end of each axis.")
        .at_least(0)
        .at_most(largest_window_size);
    f("target_shape", target_shape, "Spatial size of the output. If given, it decides `pad` and `adj`.")
        .at_least(0);
    filter_fields(f, "long (non-negative), optional, default=512");
  }

  void validate() {
    Filtering::validate();
    if (adj.empty()) adj.resize(kernel.size(), 0);
    // Old files spell "not given" as zeros.
    if (std::ranges::count(target_shape, 0) == std::ssize(target_shape)) target_shape.clear();
    require(adj.size() == kernel.size(), "adj is ", adj, ", but must have as many entries as kernel ",
            kernel);
    require(target_shape.empty() || target_shape.size() == kernel.size(), "target_shape is ", target_shape,
            ", but must have as many entries as kernel ", kernel);
  }

  int64_t full_size(int axis, int64_t input) const {
    return checked_product(input - 1, stride[axis]) + extent(axis);
  }

  // The size of the output along an axis, and the padding before it.
  std::pair<int64_t, int64_t> size_and_pad(int axis, int64_t input) const {
    const int64_t full = full_size(axis, input);
    if (target_shape.empty()) {
      require(full + adj[axis] > 2 * pad[axis], "pad ", pad, " leaves nothing of the output");
      return {full + adj[axis] - (2 * pad[axis]), pad[axis]};
    }
    require(target_shape[axis] <= full, "target_shape ", target_shape,
            " is too large: the input gives at most ", full);
    return {target_shape[axis], ceil_div(full - target_shape[axis], 2)};
  }

  void infer(Inference& io) const {
    if (!infer_common(io)) return;
    const Shape& data = io.partial_input(0);
    io.expect_input(1, layout.shape(layout.channels(data), num_filter / num_group, kernel));
    Shape sizes = layout.spatial(data);
    for (int axis = 0; axis < spatial_rank(); ++axis) {
      if (sizes[axis] != unknown_size) sizes[axis] = size_and_pad(axis, sizes[axis]).first;
    }
    io.set_output(0, layout.shape(data[0], num_filter, sizes));
  }

  Value expand(const Call& c) const {
    FilterWindow window{PaddedWindow::evenly(*this), num_group};
    for (int axis = 0; axis < spatial_rank(); ++axis) {
      window.pad_end[axis] -= adj[axis];
      if (target_shape.empty()) continue;
      const int64_t input = layout.spatial(c.in[0].shape())[axis];
      window.pad[axis] = size_and_pad(axis, input).second;
      window.pad_end[axis] = full_size(axis, input) - target_shape[axis] - window.pad[axis];
    }
    return layout.leave(convolve_to_data(window, kernel_inputs(c)));
  }
};

const Family family([] {
  declare<Convolution>("Convolution",
                       "Slides filters over images with 1 to 3 spatial axes. The weight has shape "
                       "(num_filter, channels / num_group, kernel...).")
      .aliases({"_npx_convolution"});
  declare<Convolution>("Convolution_v1", "An older name for Convolution.");
  declare<Deconvolution>(
      "Deconvolution",
      "Transposed convolution: the gradient of Convolution for its data. The weight has shape "
      "(channels, num_filter / num_group, kernel...).")
      .aliases({"_npx_deconvolution"});
});

}  // namespace
}  // namespace mx

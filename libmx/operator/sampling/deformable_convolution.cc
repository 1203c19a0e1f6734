#include "convolution/window_settings.h"
#include "floating.h"
#include "mx/operator/declare.h"
#include "sample_points.h"

namespace mx {
namespace {

struct DeformableConvolution : WindowSettings {
  enum class Layout : uint8_t { nchw, ncw, ncdhw };

  bool is_modulated = false;
  int num_filter = 1;
  int num_group = 1;
  int num_deformable_group = 1;
  bool no_bias = false;
  std::optional<Layout> layout;

  void fields(Fields& f) {
    const char* count = is_modulated ? "int (non-negative)" : "int";
    window_fields(f);
    f("num_filter", num_filter, "Channels of the result.").required().at_least(1).described_as(count);
    f("num_group", num_group, "Groups of channels that are convolved apart.").at_least(1).described_as(count);
    f("num_deformable_group", num_deformable_group, "Groups of channels with offsets of their own.")
        .at_least(1)
        .described_as(count);
    f.ignored("workspace", "long (non-negative), optional, default=1024");
    f("no_bias", no_bias, "Leave out the bias.");
    if (is_modulated) f.ignored("im2col_step", "int (non-negative), optional, default=64");
    f.choice("layout", layout, {"NCHW", "NCW", "NCDHW"}, "Order of the axes; only NCHW is possible.");
  }

  void validate() {
    require(kernel.size() == 2, "kernel is ", kernel, ", but must be (height, width)");
    complete_window();
    require(layout.value_or(Layout::nchw) == Layout::nchw, "layout must be NCHW");
    require(num_filter % num_group == 0, "num_filter ", num_filter, " must be a multiple of num_group ",
            num_group);
  }

  void ports(Ports& p) const {
    p.input("data", "(batch, channel, height, width) images.");
    p.input("offset",
            "For each pixel of the result, the shift in y and x of each tap of each deformable group.");
    if (is_modulated)
      p.input("mask", "For each pixel of the result, a factor for each tap of each such group.");
    p.input("weight").parameter();
    p.input("bias").parameter().only_if(!no_bias);
  }

  int weight_input() const { return is_modulated ? 3 : 2; }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0, 4, "(batch, channel, height, width)");
    require(data[1] % num_group == 0 && data[1] % num_deformable_group == 0, "data has shape ", data,
            ", but its channels must be a multiple of num_group ", num_group, " and num_deformable_group ",
            num_deformable_group);
    const Shape result = join({data[0], num_filter}, positions_in(data.part(2, 4)));
    const int64_t taps = checked_product(num_deformable_group, kernel[0] * kernel[1]);
    io.expect_input(1, result.with(1, checked_product(2, taps)));
    if (is_modulated) io.expect_input(2, result.with(1, taps));
    io.expect_input(weight_input(), join({num_filter, data[1] / num_group}, kernel));
    if (!no_bias) io.expect_input(weight_input() + 1, {num_filter});
    io.set_output(0, result);
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  /// Where the taps read along y (`axis` 0) or x (1), in the shape `points`.
  Value coordinates(const Value& offsets, const Shape& points, int axis) const {
    const Value pairs = reshape(as_floating(offsets), points.with_inserted(3, 2));
    const auto steps = [&](int along, int64_t step) {
      return along_axis(positions(pairs.graph(), points[along], pairs.dtype()), along, points.rank()) * step;
    };
    const Value regular = steps(1 + axis, dilate[axis]) + steps(3 + axis, stride[axis]) - pad[axis];
    return reshape(slice_axis(pairs, 3, axis, axis + 1), points) + regular;
  }

  // The first version of the operator does not fade out at the border: it repeats the last row and column for
  // one pixel, and is zero before the first.
  static Value with_hard_border(const Value& coordinate, int64_t size) {
    const Value clamped = select(coordinate >= size - 1, scalar_like(coordinate, size - 1), coordinate);
    return select((coordinate >= 0) * (coordinate < size), clamped, scalar_like(coordinate, -2));
  }

  Value expand(const Call& c) const {
    const Shape& data = c.in[0].shape();
    const Shape& result = c.out_types[0].shape;
    const Shape grouped =
        data.with(0, data[0] * num_deformable_group).with(1, data[1] / num_deformable_group);
    const Shape points = {grouped[0], kernel[0], kernel[1], result[2], result[3]};
    Value y = coordinates(c.in[1], points, 0);
    Value x = coordinates(c.in[1], points, 1);
    if (!is_modulated) {
      y = with_hard_border(y, data[2]);
      x = with_hard_border(x, data[3]);
    }
    Value taps = sample_points(reshape(c.in[0], grouped), y, x);
    if (is_modulated) taps = taps * reshape(c.in[2], points.with_inserted(1, 1));

    // With each tap as a channel, a convolution of 1 by 1 is what remains.
    const int64_t channels = data[1] * kernel[0] * kernel[1];
    Values inputs = {reshape(taps, result.with(1, channels)),
                     reshape(c.in[weight_input()], {num_filter, channels / num_group, 1, 1})};
    if (!no_bias) inputs.push_back(c.in.back());
    return call(
        "Convolution", inputs,
        {{"kernel", Dims{1, 1}}, {"num_filter", num_filter}, {"num_group", num_group}, {"no_bias", no_bias}});
  }
};

const Family family([] {
  declare<DeformableConvolution>("_contrib_DeformableConvolution",
                                 "A convolution whose taps are shifted by learned offsets.");
  declare("_contrib_ModulatedDeformableConvolution",
          "A convolution whose taps are shifted by learned offsets and scaled by a learned mask.",
          DeformableConvolution{.is_modulated = true});
});

}  // namespace
}  // namespace mx

#include "floating.h"
#include "mx/kernels/math.h"
#include "mx/operator/declare.h"
#include "resample.h"

namespace mx {
namespace {

const Shape& images_of(const Inference& io, int input) {
  const Shape& shape = io.shape(input, 4, "(batch, channel, height, width)");
  require(shape[2] > 0 && shape[3] > 0, io.input_name(input), " has shape ", shape,
          ", but must have at least one pixel");
  return shape;
}

Value resample_to(const Value& images, const Shape& shape, Resampling method) {
  return resample(images, shape[2], shape[3], method);
}

struct AdaptiveAvgPooling {
  Dims output_size;

  void fields(Fields& f) {
    f("output_size", output_size, "(height, width) of the result, or one size for both; 1 if unset.")
        .at_least(1);
  }

  void validate() {
    require(output_size.size() <= 2, "output_size is ", output_size, ", but must have at most 2 sizes");
    const int64_t side = output_size.empty() ? 1 : output_size[0];
    output_size.resize(2, side);
  }

  void infer(Inference& io) const { io.set_output(0, join(images_of(io, 0).part(0, 2), output_size)); }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value expand(const Call& c) const {
    return resample_to(c.in[0], c.out_types[0].shape, Resampling::average);
  }
};

struct BilinearResize {
  enum class Mode : uint8_t { size, odd_scale, like, to_even_down, to_even_up, to_odd_down, to_odd_up };

  int height = 1;
  int width = 1;
  std::optional<float> scale_height;
  std::optional<float> scale_width;
  Mode mode = Mode::size;
  bool align_corners = true;

  void fields(Fields& f) {
    f("height", height, "Height of the result in mode 'size', unless `scale_height` is set.").at_least(1);
    f("width", width, "Width of the result in mode 'size', unless `scale_width` is set.").at_least(1);
    f("scale_height", scale_height, "Factor of the height in modes 'size' and 'odd_scale'.").at_least(0);
    f("scale_width", scale_width, "Factor of the width in modes 'size' and 'odd_scale'.").at_least(0);
    f.choice("mode", mode,
             {"size", "odd_scale", "like", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"},
             "How the new size is found. 'odd_scale' takes an odd size n to (n - 1) * scale + 1, 'like' "
             "follows the second input, and the 'to_' modes change a size by at most one.");
    f("align_corners", align_corners, "Align the centres of the corner pixels instead of the outer edges.");
  }

  void validate() const {
    require(mode != Mode::odd_scale || (scale_height && scale_width),
            "mode 'odd_scale' needs scale_height and scale_width");
  }

  void ports(Ports& p) const {
    p.input("data", "(batch, channel, height, width) images.");
    p.input("like", "Gives the height and width in mode 'like'.")
        .usually_same_dtype()
        .only_if(mode == Mode::like);
  }

  int64_t resized(int64_t size, int64_t asked, std::optional<float> scale) const {
    const int64_t odd = size % 2;
    switch (mode) {
      case Mode::odd_scale: return math::to_integer((size - odd) * *scale) + odd;
      case Mode::to_even_down: return size - odd;
      case Mode::to_even_up: return size + odd;
      case Mode::to_odd_down: return size + odd - 1;
      case Mode::to_odd_up: return size - odd + 1;
      default: return scale ? math::to_integer(size * *scale) : asked;
    }
  }

  void infer(Inference& io) const {
    const Shape& data = images_of(io, 0);
    const Shape plane = mode == Mode::like ? images_of(io, 1).part(2, 4)
                                           : Shape{resized(data[2], height, scale_height),
                                                   resized(data[3], width, scale_width)};
    require(plane[0] > 0 && plane[1] > 0, "data ", data, " would be resized to ", plane,
            ", but must keep at least one pixel");
    io.set_output(0, join(data.part(0, 2), plane));
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value expand(const Call& c) const {
    return resample_to(c.in[0], c.out_types[0].shape,
                       align_corners ? Resampling::linear_corners : Resampling::linear);
  }
};

struct UpSampling {
  enum class Kind : uint8_t { nearest, bilinear };
  enum class Joining : uint8_t { concat, sum };

  int scale = 1;
  int num_filter = 0;
  Kind kind = Kind::nearest;
  Joining joining = Joining::concat;
  int num_args = 1;

  void fields(Fields& f) {
    f("scale", scale, "Factor of the first input's height and width.").required().at_least(1);
    f("num_filter", num_filter, "For 'bilinear', the number of channels; 0 takes it from the input.")
        .at_least(0);
    f.choice("sample_type", kind, {"nearest", "bilinear"},
             "Repeat pixels, or apply a transposed convolution to each channel, whose weight is the second "
             "input.")
        .required();
    f.choice("multi_input_mode", joining, {"concat", "sum"}, "How 'nearest' combines several inputs.");
    f("num_args", num_args, "Number of inputs for 'nearest'. All are brought to one size.")
        .required()
        .at_least(1);
    f.ignored("workspace", "long (non-negative), optional, default=512");
  }

  void ports(Ports& p) const {
    if (kind == Kind::nearest) {
      p.variadic("data", num_args, "(batch, channel, height, width) images.");
    } else {
      p.input("data");
      p.input("weight").parameter().initialized_by(R"(["bilinear", {}])");
    }
  }

  Dims kernel() const { return Dims(2, (int64_t{2} * scale) - (scale % 2)); }

  void infer(Inference& io) const {
    const Shape& first = images_of(io, 0);
    Shape result = {first[0], first[1], checked_product(first[2], scale), checked_product(first[3], scale)};
    if (kind == Kind::bilinear) {
      require(num_filter == 0 || num_filter == first[1], "num_filter is ", num_filter, ", but data ", first,
              " has ", first[1], " channels");
      io.expect_input(1, join({first[1], 1}, kernel()));
    }
    for (int input = 1; input < num_args && kind == Kind::nearest; ++input) {
      io.expect_input(
          input, {first[0], joining == Joining::sum ? first[1] : unknown_size, unknown_size, unknown_size});
      const Shape& other = images_of(io, input);
      require(result[2] % other[2] == 0 && result[3] % other[3] == 0, io.input_name(input), " has shape ",
              other, ", but its height and width must divide those of the result, ", result.part(2, 4));
      if (joining == Joining::concat) result[1] += other[1];
    }
    io.set_output(0, result);
  }

  Value expand(const Call& c) const {
    const Shape& result = c.out_types[0].shape;
    if (kind == Kind::bilinear) {
      return call("Deconvolution", c.in,
                  {{"kernel", kernel()},
                   {"stride", Dims(2, scale)},
                   {"pad", Dims(2, scale / 2)},
                   {"num_filter", result[1]},
                   {"num_group", result[1]},
                   {"no_bias", true}});
    }
    Values parts;
    for (const Value& input : c.in) parts.push_back(resample_to(input, result, Resampling::nearest));
    return joining == Joining::concat ? concat(parts, 1) : call("add_n", parts);
  }
};

const Family family([] {
  declare<AdaptiveAvgPooling>("_contrib_AdaptiveAvgPooling2D",
                              "Averages images down to a given size, whatever size they have.");
  declare<BilinearResize>("_contrib_BilinearResize2D", "Resizes images by bilinear interpolation.");
  declare<UpSampling>("UpSampling", "Enlarges images by a whole factor.").counted_by("num_args");
});

}  // namespace
}  // namespace mx

#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx::image {
namespace {

const Shape& image_or_batch(Inference& io, const char* axes) {
  const Shape& shape = io.shape(0);
  require(shape.rank() == 3 || shape.rank() == 4, "data must be (", axes, ") or (batch, ", axes,
          "), but has shape ", shape);
  return shape;
}

constexpr const char* channels_last = "height, width, channel";

struct ToTensor {
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::float32); }
  void infer(Inference& io) const {
    const Shape& shape = image_or_batch(io, channels_last);
    io.set_output(0, shape.permuted(order(shape.rank())));
  }
  Value expand(const Call& c) const {
    return cast(transpose(c.in[0], order(c.in[0].rank())), DType::float32) / 255;
  }

  static Dims order(int rank) { return rank == 3 ? Dims{2, 0, 1} : Dims{0, 3, 1, 2}; }
};

struct Normalize {
  std::vector<float> mean = {0, 0, 0, 0};
  std::vector<float> deviation = {1, 1, 1, 1};

  void fields(Fields& f) {
    f("mean", mean, "What to subtract: one value, or one for each channel.");
    f("std", deviation, "What to divide by: one value, or one for each channel.");
  }
  void validate() {
    if (mean == Normalize().mean) mean = {0};
    if (deviation == Normalize().deviation) deviation = {1};
  }

  void infer(Inference& io) const {
    io.same_shape();
    const Shape& shape = image_or_batch(io, "channel, height, width");
    for (const std::vector<float>& values : {mean, deviation}) {
      require(values.size() == 1 || (!values.empty() && std::ssize(values) == shape[shape.rank() - 3]),
              "mean and std need one value, or one for each channel of ", shape, ", not ", values);
    }
  }

  Value expand(const Call& c) const {
    const Value x = is_floating(c.in[0].dtype()) ? c.in[0] : cast(c.in[0], DType::float64);
    const auto by_channel = [&](const std::vector<float>& values) {
      Values parts;
      for (const float value : values) parts.push_back(full(c.graph, {1, 1, 1}, x.dtype(), value));
      return concat(parts, 0);
    };
    return cast((x - by_channel(mean)) / by_channel(deviation), c.in[0].dtype());
  }
};

struct Crop {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  void fields(Fields& f) {
    f("x", x, "The first column.").required().at_least(0);
    f("y", y, "The first row.").required().at_least(0);
    f("width", width, "Columns to keep.").required().at_least(1);
    f("height", height, "Rows to keep.").required().at_least(1);
  }

  void infer(Inference& io) const {
    const Shape& shape = image_or_batch(io, channels_last);
    const int rows = shape.rank() - 3;
    require(int64_t{y} + height <= shape[rows] && int64_t{x} + width <= shape[rows + 1], "a crop of ", width,
            " x ", height, " at (", x, ", ", y, ") does not fit an image of ", shape[rows + 1], " x ",
            shape[rows]);
    io.set_output(0, shape.with(rows, height).with(rows + 1, width));
  }

  Value expand(const Call& c) const {
    const int rows = c.in[0].rank() - 3;
    return slice_axis(slice_axis(c.in[0], rows, y, int64_t{y} + height), rows + 1, x, int64_t{x} + width);
  }
};

struct Flip {
  int axis;  // from the back

  void infer(Inference& io) const {
    io.same_shape();
    image_or_batch(io, channels_last);
  }
  Value expand(const Call& c) const { return call("reverse", c.in, {{"axis", c.in[0].rank() + axis}}); }
};

struct RandomFlip {
  int axis;  // from the back

  void infer(Inference& io) const { Flip{axis}.infer(io); }

  void run(const KernelCall& call) const {
    const Strided image = call.in[0];
    const int along = image.shape.axis(axis);
    const int64_t size = image.shape[along];
    const bool flips = RandomStream(call.random, 0).below(2) == 1;
    copy_strided(flips ? image.sliced(along, size - 1, size, -1) : image, call.out[0]);
  }
};

const Family family([] {
  const auto with_alias = [](const char* name, const char* doc, const auto& op) {
    return declare(name, doc, op).aliases({text("_npx_", name).c_str()});
  };
  with_alias("_image_to_tensor", "Moves the channels of images before the rows, and divides by 255.",
             ToTensor());
  with_alias("_image_normalize", "Subtracts a mean from each channel, and divides by a deviation.",
             Normalize());
  with_alias("_image_crop", "Cuts a rectangle out of images whose last axis is the channels.", Crop());
  with_alias("_image_flip_left_right", "Reverses the columns of an image.", Flip{-2});
  with_alias("_image_flip_top_bottom", "Reverses the rows of an image.", Flip{-3});
  with_alias("_image_random_flip_left_right", "Reverses the columns of an image half of the time.",
             RandomFlip{-2})
      .random();
  with_alias("_image_random_flip_top_bottom", "Reverses the rows of an image half of the time.",
             RandomFlip{-3})
      .random();
});

}  // namespace
}  // namespace mx::image

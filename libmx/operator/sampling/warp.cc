#include "floating.h"
#include "mx/operator/declare.h"
#include "sample_points.h"

// A grid is (batch, 2, height, width): x and then y, from -1 at the first pixel to 1 at the last.

namespace mx {
namespace {

constexpr const char* ignored_cudnn_off = "boolean or None, optional, default=None";

Value sample_grid(const Value& images, const Value& grid) {
  const auto in_pixels = [&](int coordinate, int64_t size) {
    const Value part = slice_axis(as_floating(grid), 1, coordinate, coordinate + 1);
    return (reshape(part, part.shape().without(1)) + 1) * ((size - 1) / 2.0);
  };
  return sample_points(images, in_pixels(1, images.shape()[2]), in_pixels(0, images.shape()[3]));
}

/// Moves a (batch, 2, height, width) array of steps in pixels to the grid that they lead to.
Value grid_of_flow(const Value& flow) {
  Values coordinates;
  for (const int coordinate : {0, 1}) {
    const int axis = 3 - coordinate;
    const int64_t size = flow.shape()[axis];
    const Value pixels = along_axis(positions(flow.graph(), size, flow.dtype()), axis, 4);
    const double pixel_size = 2.0 / std::max<int64_t>(size - 1, 1);
    coordinates.push_back(((slice_axis(flow, 1, coordinate, coordinate + 1) + pixels) * pixel_size) - 1);
  }
  return concat(coordinates, 1);
}

Value affine_grid(const Value& matrices, const Shape& plane) {
  const Value identity = grid_of_flow(full(matrices.graph(), join({1, 2}, plane), matrices.dtype(), 0));
  const Value ones = full(matrices.graph(), {1, plane.elements()}, matrices.dtype(), 1);
  const Value points = concat({reshape(identity, {2, plane.elements()}), ones}, 0);
  const int64_t batch = matrices.shape()[0];
  return reshape(matmul(reshape(matrices, {2 * batch, 3}), points), join({batch, 2}, plane));
}

void check_target_shape(const Dims& shape) {
  require(shape.size() == 2 && shape[0] > 0 && shape[1] > 0, "target_shape is ", shape,
          ", but must be a positive (height, width)");
}

struct BilinearSampler {
  void fields(Fields& f) { f.ignored("cudnn_off", ignored_cudnn_off); }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0, 4, "(batch, channel, height, width)");
    io.expect_input(1, {data[0], 2, unknown_size, unknown_size});
    io.set_output(0, io.shape(1).with(1, data[1]));
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value expand(const Call& c) const { return sample_grid(c.in[0], c.in[1]); }
};

struct GridGenerator {
  enum class Transform : uint8_t { affine, warp };

  Transform transform = Transform::affine;
  Dims target_shape = {0, 0};

  void fields(Fields& f) {
    f.choice("transform_type", transform, {"affine", "warp"},
             "'affine' takes (batch, 6) matrices of 2 by 3; 'warp' takes (batch, 2, height, width) steps in "
             "pixels.")
        .required();
    f("target_shape", target_shape, "(height, width) of an affine grid.");
  }

  void validate() const {
    if (transform == Transform::affine) check_target_shape(target_shape);
  }

  void infer(Inference& io) const {
    if (transform == Transform::warp) {
      io.expect_input(0, {unknown_size, 2, unknown_size, unknown_size});
      return io.same_shape();
    }
    io.expect_input(0, {unknown_size, 6});
    io.set_output(0, join({io.shape(0)[0], 2}, target_shape));
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value expand(const Call& c) const {
    const Value data = as_floating(c.in[0]);
    return cast(transform == Transform::warp ? grid_of_flow(data) : affine_grid(data, target_shape),
                c.in[0].dtype());
  }
};

struct SpatialTransformer {
  enum class Transform : uint8_t { affine };
  enum class Sampler : uint8_t { bilinear };

  Dims target_shape = {0, 0};
  Transform transform = Transform::affine;
  Sampler sampler = Sampler::bilinear;

  void fields(Fields& f) {
    f("target_shape", target_shape, "(height, width) of the result.");
    f.choice("transform_type", transform, {"affine"}, "The kind of transformation.").required();
    f.choice("sampler_type", sampler, {"bilinear"}, "The kind of interpolation.").required();
    f.ignored("cudnn_off", ignored_cudnn_off);
  }
  void validate() const { check_target_shape(target_shape); }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0, 4, "(batch, channel, height, width)");
    io.expect_input(1, {data[0], 6});
    io.set_output(0, join(data.part(0, 2), target_shape));
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value expand(const Call& c) const {
    return sample_grid(c.in[0], affine_grid(as_floating(c.in[1]), target_shape));
  }
};

const Family family([] {
  declare<BilinearSampler>(
      "BilinearSampler",
      "Interpolates images at a (batch, 2, height, width) grid of x and y, which run from -1 "
      "at the first pixel to 1 at the last. Images are zero outside.")
      .inputs({"data", "grid"});
  declare<GridGenerator>("GridGenerator", "Makes a grid for BilinearSampler.");
  declare<SpatialTransformer>(
      "SpatialTransformer",
      "Warps each image by a matrix of 2 by 3 from `loc`, which takes points of the result "
      "to points of the image. Both span -1 to 1.")
      .inputs({"data", "loc"});
});

}  // namespace
}  // namespace mx

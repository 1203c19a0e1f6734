#include <cmath>

#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"

// Bilinear sampling at any points, and its adjoint. Their derivatives are of the same two kinds, so
// all that is built on them can be differentiated to any order.

namespace mx {
namespace {

/// The pixels around one point that lie inside the image.
template <class T>
struct Corners {
  int count;
  std::array<T, 4> weights;
  std::array<int64_t, 4> pixels;
};

struct PointSettings {
  bool slope_in_y = false;
  bool slope_in_x = false;

  void fields(Fields& f) {
    f("slope_in_y", slope_in_y, "Use the derivative of the interpolation in y.");
    f("slope_in_x", slope_in_x, "Use the derivative of the interpolation in x.");
  }

  static void point_ports(Ports& p) {
    p.input("y", "(batch, point) rows, in pixels.").any_dtype();
    p.input("x", "(batch, point) columns, in pixels.").any_dtype();
  }

  template <class T>
  Corners<T> corners_of(double y, double x, int64_t height, int64_t width) const {
    Corners<T> corners{};
    if (!(y >= -1 && y < height && x >= -1 && x < width)) return corners;
    const auto weight = [](double position, bool is_second, bool is_slope) {
      if (is_slope) return is_second ? 1.0 : -1.0;
      const double fraction = position - std::floor(position);
      return is_second ? fraction : 1 - fraction;
    };
    for (int corner = 0; corner < 4; ++corner) {
      const int64_t row = static_cast<int64_t>(std::floor(y)) + (corner / 2);
      const int64_t column = static_cast<int64_t>(std::floor(x)) + (corner % 2);
      const double product = weight(y, corner / 2 == 1, slope_in_y) * weight(x, corner % 2 == 1, slope_in_x);
      if (row < 0 || row >= height || column < 0 || column >= width || product == 0) continue;
      corners.weights[corners.count] = product;
      corners.pixels[corners.count++] = (row * width) + column;
    }
    return corners;
  }

  /// Calls `body(pixels, values, corners)` for each channel of each image.
  template <class T>
  void for_each_plane(const KernelCall& call, auto* images, const Shape& shape, auto* values,
                      const auto& body) const {
    const ReadAs<double> y(call.in[1]);
    const ReadAs<double> x(call.in[2]);
    const int64_t points = call.in[1].shape[1];
    const Scratch<Corners<T>> corners(call.in[1].elements());
    parallel_each(corners.size(), 32, [&](int64_t point) {
      corners[point] = corners_of<T>(y[point], x[point], shape[2], shape[3]);
    });
    parallel_each(shape[0] * shape[1], 8 * points, [&](int64_t plane) {
      body(images + (plane * shape[2] * shape[3]), values + (plane * points),
           std::span(corners.data() + (plane / shape[1] * points), points));
    });
  }

  /// The gradients in y and x of the sum of `weights` times the samples of `images`.
  std::pair<Value, Value> point_gradients(const Grad& g, const Value& images, const Value& weights) const {
    const auto along = [&](bool in_y, bool in_x) {
      const Value slopes = call("_internal_sample_points", {images, g.in[1], g.in[2]},
                                {{"slope_in_y", in_y}, {"slope_in_x", in_x}});
      return reshape(sum_over(weights * slopes, {1}), g.in[1].shape());
    };
    return {slope_in_y ? Value() : along(true, slope_in_x), slope_in_x ? Value() : along(slope_in_y, true)};
  }
};

/// The number of points for each image.
int64_t count_points(Inference& io, int64_t batch) {
  io.expect_input(1, {batch, unknown_size});
  io.expect_input(2, io.shape(1));
  return io.shape(1)[1];
}

template <class Op>
void run_as_floating(const Op& op, const KernelCall& call) {
  const auto run_as = [&]<class T>(T /*type*/) {
    const ReadAs<T> input(call.in[0]);
    const View& out = call.out[0];
    if (out.dtype == dtype_of<T>) return op.apply(call, input.data(), out.as<T>());
    const ScratchView result(out.shape, dtype_of<T>);
    op.apply(call, input.data(), result.as<T>());
    copy(result, out);
  };
  call.in[0].dtype == DType::float64 ? run_as(0.0) : run_as(0.0F);
}

struct SamplePoints : PointSettings {
  void ports(Ports& p) const {
    p.input("data", "(batch, channel, height, width) images, which are zero outside.");
    point_ports(p);
  }

  void infer(Inference& io) const {
    const Shape& images = io.shape(0, 4, "(batch, channel, height, width)");
    io.set_output(0, {images[0], images[1], count_points(io, images[0])});
  }

  template <class T>
  void apply(const KernelCall& call, const T* images, T* samples) const {
    for_each_plane<T>(call, images, call.in[0].shape, samples, [](const T* pixels, T* values, auto points) {
      for (const Corners<T>& corners : points) {
        T sum = 0;
        for (int corner = 0; corner < corners.count; ++corner)
          sum += corners.weights[corner] * pixels[corners.pixels[corner]];
        *values++ = sum;
      }
    });
  }
  void run(const KernelCall& call) const { run_as_floating(*this, call); }

  Values gradient(const Grad& g) const {
    const auto [dy, dx] = point_gradients(g, g.x, g.dy);
    const Attributes attributes = with(g.attributes, {{"plane", g.x.shape().part(2, 4)}});
    return {call("_internal_spread_points", {g.dy, g.in[1], g.in[2]}, attributes), dy, dx};
  }
};

struct SpreadPoints : PointSettings {
  Dims plane;

  void fields(Fields& f) {
    PointSettings::fields(f);
    f("plane", plane, "(height, width) of the result.").at_least(0);
  }
  void validate() const { require(plane.size() == 2, "plane is ", plane, ", but must be (height, width)"); }

  void ports(Ports& p) const {
    p.input("data", "(batch, channel, point) values.");
    point_ports(p);
  }

  void infer(Inference& io) const {
    const Shape& values = io.shape(0, 3, "(batch, channel, point)");
    io.expect_input(0, values.with(2, count_points(io, values[0])));
    io.set_output(0, join(values.part(0, 2), plane));
  }

  template <class T>
  void apply(const KernelCall& call, const T* samples, T* images) const {
    for_each_plane<T>(call, images, call.out[0].shape, samples, [&](T* pixels, const T* values, auto points) {
      std::vector<double> sums(Shape(plane).elements());  // any number of points may fall on one pixel
      for (const Corners<T>& corners : points) {
        const T value = *values++;
        for (int corner = 0; corner < corners.count; ++corner)
          sums[corners.pixels[corner]] += corners.weights[corner] * value;
      }
      std::ranges::copy(sums, pixels);
    });
  }
  void run(const KernelCall& call) const { run_as_floating(*this, call); }

  Values gradient(const Grad& g) const {
    const auto [dy, dx] = point_gradients(g, g.dy, g.x);
    const Attributes attributes = {{"slope_in_y", slope_in_y}, {"slope_in_x", slope_in_x}};
    return {call("_internal_sample_points", {g.dy, g.in[1], g.in[2]}, attributes), dy, dx};
  }
};

const Family family([] {
  declare<SamplePoints>("_internal_sample_points", "Interpolates images bilinearly at points.").heavy();
  declare<SpreadPoints>("_internal_spread_points", "Adds values at points to the pixels around them.")
      .heavy();
});

}  // namespace
}  // namespace mx

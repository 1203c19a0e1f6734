#include <algorithm>
#include <cmath>

#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"
#include "mx/operator/image/color.h"
#include "mx/operator/image/geometry.h"

namespace mx::image {
namespace {

/// Of an image, or of the images of a batch, with the channels last.
Size size_of_images(const Shape& shape) { return {shape[shape.rank() - 2], shape[shape.rank() - 3]}; }

Shape with_size(const Shape& shape, Size size) {
  check_image_size(size);
  return shape.with(shape.rank() - 2, size.width).with(shape.rank() - 3, size.height);
}

template <class T>
void resize_each(const View& source, const View& target, Interpolation method) {
  const int rank = source.shape.rank();
  const auto image = [&](const View& view, int64_t index) {
    return Pixels<T>{view.as<T>() + (index * view.shape.product(rank - 3, rank)), size_of_images(view.shape),
                     view.shape.back()};
  };
  parallel_each(source.shape.product(0, rank - 3), source.shape.product(rank - 3, rank),
                [&](int64_t index) { resize(image(source, index), image(target, index), method); });
}

/// Makes each value the nearest one of an integer `dtype`.
template <class T>
void saturate(std::span<T> values, DType dtype) {
  if (is_floating(dtype)) return;
  const T low = saturation_range(dtype).first;
  const auto high = static_cast<T>(largest_exact_integer(dtype));
  for (T& value : values) value = std::clamp(std::nearbyint(value), low, high);
}

template <class T>
void resize_as(const View& source, const View& target, Interpolation method) {
  const ReadAs<T> values(source);
  const Scratch<T> result(target.elements());
  resize_each<T>(view_of(values.data(), source.shape), result.view(target.shape), method);
  saturate<T>({result.begin(), result.end()}, target.dtype);
  copy(result.view(target.shape), target);
}

struct Resizing {
  int interpolation = 1;

  void fields(Fields& f) {
    f("interp", interpolation, "0 nearest, 1 bilinear, 2 bicubic, 3 by area, or 4 Lanczos.")
        .at_least(0)
        .at_most(4);
  }

  void run(const KernelCall& call) const {
    const auto method = static_cast<Interpolation>(interpolation);
    const View& source = call.in[0];
    if (source.dtype == DType::uint8) return resize_each<uint8_t>(source, call.out[0], method);
    if (compute_dtype(source.dtype) == DType::float32) return resize_as<float>(source, call.out[0], method);
    resize_as<double>(source, call.out[0], method);
  }
};

struct ResizeToSides : Resizing {
  int width = 0;
  int height = 0;

  void fields(Fields& f) {
    f("w", width, "The new width.").required().at_least(1);
    f("h", height, "The new height.").required().at_least(1);
    Resizing::fields(f);
  }
  void infer(Inference& io) const {
    const Shape& shape = io.shape(0, 3, "(height, width, channel)");
    check_image_size(size_of_images(shape));
    io.set_output(0, with_size(shape, {width, height}));
  }
};

struct Resize : Resizing {
  Dims size;
  bool keeps_ratio = false;

  void fields(Fields& f) {
    f("size", size, "The new (width, height), or one number for both.").at_least(1).at_most(1 << 28);
    f("keep_ratio", keeps_ratio, "Take one number as the new length of the shorter side.");
    Resizing::fields(f);
  }
  void validate() const {
    require(size.size() == 1 || size.size() == 2, "size must have 1 or 2 values, but is ", size);
  }

  void infer(Inference& io) const {
    const Shape& shape = io.shape(0);
    require(shape.rank() == 3 || shape.rank() == 4,
            "data must be (height, width, channel) or a batch of those, but has shape ", shape);
    check_image_size(size_of_images(shape));
    const bool is_by_ratio = keeps_ratio && size.size() == 1;
    io.set_output(0, with_size(shape, is_by_ratio ? with_shorter_side(size_of_images(shape), size[0])
                                                  : Size{size[0], size.back()}));
  }
};

struct MakeBorder {
  enum Kind : uint8_t { constant, replicate, reflect, wrap, reflect_about_edge };

  int top = 0;
  int bottom = 0;
  int left = 0;
  int right = 0;
  int kind = constant;
  double value = 0;
  std::vector<double> values;

  void fields(Fields& f) {
    f("top", top, "Rows to add above.").required().at_least(0);
    f("bot", bottom, "Rows to add below.").required().at_least(0);
    f("left", left, "Columns to add on the left.").required().at_least(0);
    f("right", right, "Columns to add on the right.").required().at_least(0);
    f("type", kind,
      "0 a constant, 1 the edge, 2 a reflection, 3 the other side, or 4 a reflection without the edge.")
        .at_least(0)
        .at_most(4);
    f("value", value, "The constant of all channels.");
    f("values", values, "The constant of each channel, instead.");
  }

  void infer(Inference& io) const {
    const Shape& shape = io.shape(0, 3, "(height, width, channel)");
    check_image_size(size_of_images(shape));
    require(values.size() <= 1 || std::ssize(values) >= shape[2], "values is ", values, ", but src has ",
            shape[2], " channels");
    io.set_output(0, with_size(shape, {shape[1] + left + right, shape[0] + top + bottom}));
  }

  /// The entry of an axis that `index` stands for, or -1 for the constant.
  int64_t source_of(int64_t index, int64_t size) const {
    if (index >= 0 && index < size) return index;
    const auto modulo = [&](int64_t period) { return ((index % period) + period) % period; };
    switch (kind) {
      case constant: return -1;
      case replicate: return index < 0 ? 0 : size - 1;
      case wrap: return modulo(size);
      case reflect: return std::min(modulo(2 * size), (2 * size) - 1 - modulo(2 * size));
      default: return size == 1 ? 0 : size - 1 - std::abs(size - 1 - modulo((2 * size) - 2));
    }
  }

  void run(const KernelCall& call) const {
    const View& source = call.in[0];
    const int64_t channels = source.shape[2];
    std::vector<double> color =
        values.size() > 1 ? values : std::vector(channels, values.empty() ? value : values[0]);
    saturate<double>(color, source.dtype);
    const ScratchView filler({channels}, source.dtype);
    convert_elements(color.data(), DType::float64, filler.data, source.dtype, channels);

    const auto pixel_bytes = static_cast<int64_t>(filler.bytes());
    const Pixels<char> in{source.as<char>(), size_of_images(source.shape), pixel_bytes};
    const Pixels<char> out{call.output<char>(0), size_of_images(call.out[0].shape), pixel_bytes};
    for (int64_t y = 0; y < out.size.height; ++y) {
      const int64_t row = source_of(y - top, in.size.height);
      for (int64_t x = 0; x < out.size.width; ++x) {
        const int64_t column = source_of(x - left, in.size.width);
        std::copy_n(row < 0 || column < 0 ? filler.as<char>() : in.at(column, row), pixel_bytes,
                    out.at(x, y));
      }
    }
  }
};

const Family family([] {
  declare<Resize>("_image_resize", "Scales images whose last axis is the channels.")
      .aliases({"_npx__image_resize"});
  declare<ResizeToSides>("_cvimresize", "Scales an image whose last axis is the channels.")
      .aliases({"_npi_cvimresize"})
      .inputs({"src"});
  declare<MakeBorder>("_cvcopyMakeBorder", "Adds a border around an image.").inputs({"src"});
});

}  // namespace
}  // namespace mx::image

#include "mx/graph/scalar.h"
#include "mx/operator/declare.h"
#include "mx/operator/window.h"

namespace mx {
namespace {

/// Python's slices on the leading axes.
struct Slicing {
  using Bounds = std::vector<std::optional<int64_t>>;

  Bounds begin;
  Bounds end;
  Bounds step;

  void fields(Fields& f) {
    f("begin", begin, "First entry on each leading axis, as in a Python slice.").required();
    f("end", end, "The entry to stop before on each leading axis, as in a Python slice.").required();
    f("step", step, "Distance between entries on each leading axis; negative values run backwards.");
  }

  void validate() {
    if (step.empty()) step.resize(begin.size());
    require(end.size() == begin.size() && step.size() == begin.size(), "begin ", begin, ", end ", end,
            " and step ", step, " must have one length");
  }

  /// Unknown sizes stay unknown.
  Window window(const Shape& shape) const {
    require(begin.size() <= shape.size(), "begin ", begin, " has more entries than shape ", shape,
            " has axes");
    Window result(shape);
    for (int axis = 0; axis < std::ssize(begin); ++axis) {
      if (shape[axis] == unknown_size) continue;
      result.narrow(axis, Range::of_slice(begin[axis], end[axis], step[axis].value_or(1), shape[axis]));
    }
    return result;
  }
};

struct Slice : Slicing {
  void infer(Inference& io) const {
    if (io.partial_input(0).has_rank()) io.set_output(0, window(io.partial_input(0)).count);
  }
  Value expand(const Call& c) const { return window(c.in[0].shape()).take(c.in[0]); }
};

struct SliceAssign : Slicing {
  void infer(Inference& io) const {
    io.same_shape(1);
    io.expect_input(1, window(io.shape(0)).count);
  }
  Value expand(const Call& c) const { return window(c.in[0].shape()).assign(c.in[0], c.in[1]); }
};

struct SliceAssignScalar : Slicing {
  Scalar scalar;

  void fields(Fields& f) {
    f("scalar", scalar, "The value to assign.");
    Slicing::fields(f);
  }
  void infer(Inference& io) const { io.same_shape(); }
  Value expand(const Call& c) const {
    return window(c.in[0].shape()).assign(c.in[0], filled_like(c.in[0], {}, scalar, "scalar"));
  }
};

struct SliceAxis {
  int axis = 0;
  int64_t begin = 0;
  std::optional<int64_t> end;

  void fields(Fields& f) {
    f("axis", axis, "Axis to slice.").required();
    f("begin", begin, "First entry; negative values count from the end.").required();
    f("end", end, "One past the last entry; negative values count from the end, and None is the end.")
        .required();
  }

  std::pair<int64_t, int64_t> range(int64_t size) const {
    const int64_t first = begin < 0 ? begin + size : begin;
    const int64_t stop = end.value_or(size) < 0 ? end.value_or(size) + size : end.value_or(size);
    require(0 <= first && first <= stop && stop <= size, "the range [", begin, ", ", end,
            ") does not fit axis ", axis, ", which has size ", size);
    return {first, stop};
  }

  void infer(Inference& io) const {
    Shape shape = io.partial_input(0);
    if (!shape.has_rank()) return;
    int64_t& size = shape[shape.axis(axis)];
    if (size != unknown_size) size = range(size).second - range(size).first;
    io.set_output(0, shape);
  }

  Value expand(const Call& c) const {
    const Shape& whole = c.in[0].shape();
    const int sliced = whole.axis(axis);
    const auto [first, stop] = range(whole[sliced]);
    return Window(whole).narrow(sliced, {first, stop - first}).take(c.in[0]);
  }
};

struct SliceLike {
  Dims axes;

  void fields(Fields& f) {
    f("axes", axes, "The axes to cut; all by default. Negative ones count from the end of data.");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.input("shape_like", "Gives the sizes; its values are not read.").usually_same_dtype();
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0);
    const Shape& like = io.shape(1);
    require(!axes.empty() || data.rank() == like.rank(), "without axes, data ", data, " and shape_like ",
            like, " must have the same number of axes");
    Shape result = axes.empty() ? like : data;
    for (const int64_t axis : axes) result[data.axis(axis)] = like[like.axis(data.axis(axis))];
    require(std::ranges::equal(result, data, std::less_equal()), "cannot cut data ", data,
            " to the larger shape ", result);
    io.set_output(0, result);
  }

  Value expand(const Call& c) const {
    Window window(c.in[0].shape());
    window.count = c.out_types[0].shape;
    return window.take(c.in[0]);
  }
};

struct Crop {
  int num_args = 1;
  Dims offset = {0, 0};
  Dims h_w = {0, 0};
  bool center_crop = false;

  void fields(Fields& f) {
    f("num_args", num_args, "1 to crop to `h_w`, or 2 to crop to the size of the second input.")
        .required()
        .at_least(1)
        .at_most(2);
    f("offset", offset, "The first row and column to keep.").at_least(0);
    f("h_w", h_w, "Height and width of the result, if there is one input.").at_least(0);
    f("center_crop", center_crop, "Keep the middle, and ignore `offset`.");
  }
  void validate() const {
    require(offset.size() == 2 && h_w.size() == 2, "offset ", offset, " and h_w ", h_w,
            " must each have two entries");
  }
  void ports(Ports& p) const {
    p.variadic("data", num_args, "The images, and perhaps others of the wanted size.");
  }

  Window window(const Shape& data, const Shape& size) const {
    Window result(data);
    for (int side = 0; side < 2; ++side) {
      const int64_t spare = data[2 + side] - size[side];
      const int64_t first = center_crop ? spare / 2 : offset[side];
      require(spare >= 0 && first <= spare, "a crop of size ", size, " at offset ", offset,
              " does not fit data ", data);
      result.narrow(2 + side, {first, size[side]});
    }
    return result;
  }

  void infer(Inference& io) const {
    require(num_args == 2 || std::ranges::min(h_w) > 0,
            "with one input, h_w must give a height and a width, not ", h_w);
    const char* layout = "(batch, channel, height, width)";
    const Shape size = num_args == 2 ? io.shape(1, 4, layout).part(2, 4) : Shape(h_w);
    io.set_output(0, window(io.shape(0, 4, layout), size).count);
  }

  Value expand(const Call& c) const {
    return window(c.in[0].shape(), c.out_types[0].shape.part(2, 4)).take(c.in[0]);
  }
};

struct Reverse {
  Dims axes;

  void fields(Fields& f) { f("axis", axes, "The axes to reverse.").required(); }
  void infer(Inference& io) const { io.same_shape(); }

  Value expand(const Call& c) const {
    const Shape& shape = c.in[0].shape();
    Window window(shape);
    for (const int64_t named : axes) {
      const int axis = shape.axis(named);
      require(window.step[axis] == 1, "axis ", axes, " names an axis twice");
      window.narrow(axis, {shape[axis] - 1, shape[axis], -1});
    }
    return window.take(c.in[0]);
  }
};

const Family family([] {
  declare<Slice>("slice", "The part of an array that Python's slices select.")
      .aliases({"crop", "_npi_slice", "_npx_slice", "_sparse_slice"});
  declare<SliceAssign>("_slice_assign", "`lhs`, with a slice of it replaced by `rhs`.")
      .aliases({"_crop_assign", "_npi_slice_assign"})
      .inputs({"lhs", "rhs"});
  declare<SliceAssignScalar>("_slice_assign_scalar", "The input, with a slice of it set to one value.")
      .aliases({"_crop_assign_scalar", "_npi_slice_assign_scalar"});
  declare<SliceAxis>("slice_axis", "A range of entries along one axis.");
  declare<SliceLike>("slice_like", "The leading entries of each axis, as many as another array has.");
  declare<Crop>("Crop", "Cuts a rectangle out of each image.").counted_by("num_args");
  declare<Reverse>("reverse", "Reverses the order of entries along some axes.").aliases({"flip"});
});

}  // namespace
}  // namespace mx

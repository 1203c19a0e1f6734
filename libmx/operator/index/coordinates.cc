#include "mx/common/error_kind.h"
#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"
#include "mx/operator/gather.h"

/// \file
/// Operators on points whose coordinates lie along the first axis of an array.

namespace mx {
namespace {

/// The row-major offset of each point in an array of shape `sizes`, whose first size may be unknown.
/// Negative coordinates count from the end.
class Offsets : public ScratchView {
 public:
  Offsets(const View& coordinates, const Shape& sizes)
      : ScratchView(coordinates.shape.without(0), DType::int64) {
    require_no_nan(coordinates);
    const ReadAs<int64_t> given(coordinates);
    const int64_t points = elements();
    parallel_each(points, sizes.rank(), [&](int64_t point) {
      int64_t offset = 0;
      for (int axis = 0; axis < sizes.rank(); ++axis) {
        const int64_t index = given[(axis * points) + point];
        const int64_t size = sizes[axis];
        require(size == unknown_size ? index >= 0 : index >= -size && index < size, index_error, "index ",
                index, " is out of range for axis ", axis, " of shape ", sizes);
        offset = narrowed((WideInteger{offset} * size) + (index < 0 ? index + size : index));
      }
      as<int64_t>()[point] = offset;
    });
  }
};

/// Points that choose slices of an array by its leading axes.
struct Points {
  Points(const Shape& array, const Shape& indices) {
    require(!indices.empty() && indices[0] <= array.rank(), "indices has shape ", indices,
            ", but its first axis must list the coordinates for at most the ", array.rank(), " axes of ",
            array);
    leading = array.part(0, static_cast<int>(indices[0]));
    const Shape slice = array.part(leading.rank(), array.rank());
    chosen = join(indices.without(0), slice);
    if (chosen.empty()) chosen = {1};
    gather = Gather::slices({leading.elements(), slice.elements()}, 0, indices.without(0).elements());
  }

  Value offsets(const Value& indices) const {
    return call("_internal_offsets", {indices}, {{"shape", leading}});
  }

  Shape leading;
  Shape chosen;
  Gather gather;
};

constexpr const char* indices_doc =
    "`indices[i]` holds the coordinates on axis i; negative ones count from the end.";

struct GatherPoints {
  void ports(Ports& p) const {
    p.input("data");
    p.input("indices", indices_doc).any_dtype();
  }
  void infer(Inference& io) const { io.set_output(0, Points(io.shape(0), io.shape(1)).chosen); }
  void run(const KernelCall& call) const {
    const Points points(call.in[0].shape, call.in[1].shape);
    points.gather.take(call.in[0], Offsets(call.in[1], points.leading), call.out[0]);
  }
  Value gradient(const Grad& g) const {
    const Points points(g.x.shape(), g.in[1].shape());
    return points.gather.add(g.dy, points.offsets(g.in[1]), g.x.shape());
  }
};

struct ScatterPoints {
  bool has_base = false;  ///< Whether a first input takes the place of zeros.
  Dims shape;

  void fields(Fields& f) { f("shape", shape, "Shape of the result.").required().at_least(0); }
  void ports(Ports& p) const {
    if (has_base) p.input("lhs");
    p.input(has_base ? "rhs" : "data", "The values, shaped as `gather_nd` would give them.");
    p.input("indices", indices_doc).any_dtype();
  }
  int values_input() const { return has_base ? 1 : 0; }

  void infer(Inference& io) const {
    io.set_output(0, shape);
    if (has_base) io.expect_input(0, shape);
    io.expect_input(values_input(), Points(shape, io.shape(values_input() + 1)).chosen);
  }

  void run(const KernelCall& call) const {
    const View& result = call.out[0];
    const Points points(shape, call.in.back().shape);
    const Offsets offsets(call.in.back(), points.leading);
    if (!has_base) fill(result, 0);
    points.gather.put(has_base ? call.in[0] : result, call.in[values_input()], offsets, result);
  }

  Values gradient(const Grad& g) const {
    const Points points(shape, g.in.back().shape());
    const auto [for_base, for_values] =
        points.gather.put_gradients(g.dy, points.offsets(g.in.back()), points.chosen);
    return has_base ? Values{for_base, for_values} : Values{for_values};
  }
};

/// Converts between coordinates and offsets.
struct Raveling {
  Dims shape;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the array that is indexed. Its first size may be -1.");
  }
  void validate() const {
    const Shape sizes = shape;
    require(sizes.empty() || (sizes[0] >= unknown_size && sizes.without(0).is_known()), "in shape ", shape,
            ", only the first size may be -1");
  }
};

struct Ravel : Raveling {
  bool gives_int64 = false;

  void ports(Ports& p) const {
    p.input("data", "`data[i]` holds the coordinates on axis i; negative ones count from the end.");
    p.output("output").of_dtype(gives_int64 ? DType::int64 : DType::unknown);
  }
  void infer(Inference& io) const {
    const Shape& data = io.shape(0);
    require(!data.empty() && data[0] == std::ssize(shape), "data has shape ", data,
            ", but its first axis must list one coordinate for each axis of ", shape);
    io.set_output(0, data.rank() == 1 ? Shape{1} : data.without(0));
  }
  void run(const KernelCall& call) const { copy_positions(Offsets(call.in[0], shape), call.out[0]); }
};

struct Unravel : Raveling {
  void infer(Inference& io) const {
    require(!shape.empty(), "shape must have at least one size");
    io.set_output(0, join({std::ssize(shape)}, io.shape(0)));
  }

  void run(const KernelCall& call) const {
    require_no_nan(call.in[0]);
    const ReadAs<int64_t> offsets(call.in[0]);
    const int64_t points = call.in[0].elements();
    const Scratch<int64_t> coordinates(call.out[0].elements());
    const Shape sizes = shape;
    const int64_t row = sizes.without(0).elements();
    parallel_each(points, sizes.rank(), [&](int64_t point) {
      int64_t rest = offsets[point];
      require(rest >= 0 && row > 0 && (sizes[0] == unknown_size || rest / row < sizes[0]), "index ", rest,
              " is out of range for shape ", sizes);
      for (int axis = sizes.rank() - 1; axis > 0; --axis) {
        coordinates[(axis * points) + point] = rest % sizes[axis];
        rest /= sizes[axis];
      }
      coordinates[point] = rest;
    });
    copy_positions(coordinates.view(call.out[0].shape), call.out[0]);
  }
};

struct IndexArray {
  std::optional<Dims> axes;

  void fields(Fields& f) { f("axes", axes, "The axes whose coordinates are wanted; all by default."); }
  void ports(Ports& p) const {
    p.input("data", "Gives the shape; its values are not read.");
    p.output("output").of_dtype(DType::int64);
  }

  Dims wanted(const Shape& shape) const {
    Dims result = axes.value_or(other_axes(shape.rank()));
    for (int64_t& axis : result) axis = shape.axis(axis);
    return result;
  }

  void infer(Inference& io) const { io.set_output(0, join(io.shape(0), {std::ssize(wanted(io.shape(0)))})); }

  void run(const KernelCall& call) const {
    const Shape& shape = call.in[0].shape;
    const Dims strides = shape.strides();
    const Dims listed = wanted(shape);
    parallel_each(shape.elements(), std::ssize(listed), [&](int64_t element) {
      int64_t* coordinate = call.output<int64_t>(0) + (element * std::ssize(listed));
      for (const int64_t axis : listed) *coordinate++ = element / strides[axis] % shape[axis];
    });
  }
};

const Family family([] {
  declare<GatherPoints>("gather_nd", "The elements or slices at the given coordinates.")
      .aliases({"_npi_gather_nd", "_npx_gather_nd"});
  declare<ScatterPoints>(
      "scatter_nd", "Zeros, with values put at the given coordinates. Of equal coordinates the last counts.");
  declare("_scatter_set_nd",
          "`lhs`, with values put at the given coordinates. Of equal coordinates the last counts.",
          ScatterPoints{.has_base = true})
      .aliases({"_npi_scatter_set_nd"})
      .in_place();
  declare<Ravel>("_ravel_multi_index", "The row-major offset of each point.")
      .aliases({"ravel_multi_index"})
      .zero_gradient()
      .yields(Yield::positions);
  declare("_internal_offsets", "The row-major offset of each point, as int64.", Ravel{{}, true})
      .zero_gradient();
  declare<Unravel>("_unravel_index", "The coordinates of each row-major offset, along a new first axis.")
      .aliases({"unravel_index"})
      .zero_gradient()
      .yields(Yield::positions);
  declare<IndexArray>("_contrib_index_array",
                      "The coordinates of each element, as int64 along a new last axis.")
      .zero_gradient();
});

}  // namespace
}  // namespace mx

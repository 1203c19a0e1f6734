#include "shape/reshaping.h"
#include "vocabulary.h"

/// \file
/// NumPy's operators that change the shape of an array, or the order of its axes and entries.

namespace mx {
namespace {

struct NewShape {
  bool has_codes = false;
  Dims shape;
  bool reverse = false;
  std::string order = "C";

  void fields(Fields& f) {
    f("newshape", shape,
      has_codes
          ? "The new shape. -1 is inferred, -2 keeps a size, -3 drops an axis of size one, -4 keeps all "
            "remaining sizes, -5 merges two axes, and -6 splits one into the two sizes that follow."
          : "The new shape. One size may be -1, and is inferred.")
        .required()
        .at_least(has_codes ? -6 : -1);
    if (has_codes) f("reverse", reverse, "Read `newshape` from right to left.");
    f("order", order, "'C' to go through the elements with the last axis fastest, 'F' with the first.");
  }
  void validate() const {
    require(order == "C" || order == "F" || order == "A", "order must be 'C', 'F' or 'A', not '", order, "'");
  }

  void infer(Inference& io) const {
    const Shape& input = io.partial_input(0);
    if (input.has_rank()) infer_reshape(io, decode_shape(input, shape, numpy_codes, reverse));
  }

  Value expand(const Call& c) const {
    const auto reversed = [](const Value& x) { return call("transpose", {x}); };
    if (order == "F") {
      Shape backwards = c.out_types[0].shape;
      std::ranges::reverse(backwards);
      return reversed(reshape(reversed(c.in[0]), backwards));
    }
    // The classic operator takes any sizes of input, but gives 0 and () other meanings.
    const bool is_plain =
        !shape.empty() && std::ranges::min(shape) >= -1 && std::ranges::count(shape, 0) == 0;
    return is_plain ? call("Reshape", c.in, {{"shape", shape}}) : reshape(c.in[0], c.out_types[0].shape);
  }
};

struct SqueezeAxes {
  std::optional<Dims> axis;

  void fields(Fields& f) { f("axis", axis, "The axes to drop; by default, all of size one."); }

  Value expand(const Call& c) const {
    const Value x = with_rank(c.in[0], axis && !axis->empty() ? 1 : 0);
    if (axis) return without_unit_axes(x, distinct_axes(*axis, x.rank()));
    Shape shape;
    std::ranges::copy_if(x.shape(), std::back_inserter(shape), [](int64_t size) { return size != 1; });
    return reshape(x, shape);
  }
};

struct PermuteAxes {
  std::optional<Dims> axes;

  void fields(Fields& f) {
    f("axes", axes, "The input axis for each output axis. By default they are reversed.")
        .described_as("Shape(tuple)");
  }

  Dims order(int rank) const {
    Dims all = other_axes(rank);
    std::ranges::reverse(all);
    require(!axes || axes->size() == all.size(), "axes ", axes, " must name each of the ", rank,
            " axes of a");
    return distinct_axes(axes.value_or(all), rank);
  }

  void infer(Inference& io) const {
    if (const Shape& input = io.partial_input(0); input.has_rank())
      io.set_output(0, input.permuted(order(input.rank())));
    if (const Shape& output = io.partial_output(0); output.has_rank())
      io.expect_input(0, output.permuted(inverse_order(order(output.rank()))));
  }
  Value expand(const Call& c) const { return transpose(c.in[0], order(c.in[0].rank())); }
};

struct MoveAxes {
  Dims source;
  Dims destination;

  void fields(Fields& f) {
    f("source", source, "The axes to move.").required();
    f("destination", destination, "Their new places.").required();
  }
  Value expand(const Call& c) const { return move_axes(c.in[0], source, destination); }
};

struct BroadcastArray {
  static constexpr int64_t keep = -2;

  Dims shape;

  void fields(Fields& f) { f("shape", shape, "Shape of the result. -2 keeps a size.").at_least(keep); }

  Value expand(const Call& c) const {
    const Shape& input = c.in[0].shape();
    const int added = static_cast<int>(shape.size()) - input.rank();
    require(added >= 0, "cannot broadcast ", input, " to ", shape, ", which has fewer axes");
    Shape target = shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (target[added + axis] == keep) target[added + axis] = input[axis];
    }
    require(std::ranges::all_of(target, [](int64_t size) { return size >= 0; }), "cannot broadcast ", input,
            " to ", shape);
    return broadcast_to(c.in[0], target);
  }
};

struct FlipAxes {
  std::optional<Dims> axis;

  void fields(Fields& f) {
    f("axis", axis, "The axes to reverse; None means all.").described_as("Shape(tuple)").required();
  }
  Value expand(const Call& c) const { return flip(c.in[0], axis.value_or(other_axes(c.in[0].rank()))); }
};

struct QuarterTurns {
  int k = 1;
  std::optional<Dims> axes;

  void fields(Fields& f) {
    f("k", k, "Number of quarter turns.");
    f("axes", axes, "The plane. It turns from the first axis towards the second; (0, 1) by default.");
  }

  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    const Dims plane = distinct_axes(axes.value_or(Dims{0, 1}), x.rank());
    require(plane.size() == 2, "axes must name two axes, not ", axes);
    const int turns = ((k % 4) + 4) % 4;
    if (turns % 2 == 0) return turns == 0 ? x : flip(x, plane);
    Dims order = other_axes(x.rank());
    std::swap(order[plane[0]], order[plane[1]]);
    return transpose(flip(x, {plane[turns == 1 ? 1 : 0]}), order);
  }
};

struct Roll {
  std::optional<Dims> shift;
  std::optional<Dims> axis;

  void fields(Fields& f) {
    f("shift", shift, "Places to move by: one number, or one for each axis.");
    f("axis", axis, "The axes to move along; the array is flattened first if unset.");
  }
  void validate() const { require(shift.has_value(), "attribute shift is required"); }

  static Value rolled(const Value& x, int along, int64_t places) {
    const int64_t size = x.shape()[along];
    const int64_t moved = size == 0 ? 0 : ((places % size) + size) % size;
    if (moved == 0) return x;
    return concat({slice_axis(x, along, size - moved, size), slice_axis(x, along, 0, size - moved)}, along);
  }

  Value expand(const Call& c) const {
    const Dims axes = axis.value_or(Dims{0});
    require(shift->size() == axes.size() || shift->size() == 1 || axes.size() == 1, "shift ", shift,
            " and axis ", axes, " must have one length, or one of them one entry");
    Value x = axis ? c.in[0] : flattened(c.in[0]);
    const size_t count = axes.size() == 1 ? shift->size() : axes.size();
    for (size_t index = 0; index < count; ++index)
      x = rolled(x, x.shape().axis(axes[index % axes.size()]), (*shift)[index % shift->size()]);
    return reshape(x, c.in[0].shape());
  }
};

const Family family([] {
  formula("_np_copy", "The input, unchanged.", [](const Call& c) { return c.in[0]; }).inputs({"a"});
  dialect<NewShape>("_np_reshape", "The same elements under another shape.").inputs({"a"});
  dialect("_npx_reshape", "The same elements under a shape that may refer to the old one.",
          NewShape{.has_codes = true})
      .aliases({"_npi_reshape"})
      .inputs({"a"});
  dialect<SqueezeAxes>("_np_squeeze", "Drops axes of size one.").inputs({"a"});
  dialect<PermuteAxes>("_np_transpose", "Permutes the axes.").inputs({"a"});
  dialect<MoveAxes>("_np_moveaxis", "Moves some axes to new places; the others keep their order.")
      .inputs({"a"});
  dialect<BroadcastArray>("_npi_broadcast_to", "Repeats axes of size one, and adds axes, to reach a shape.")
      .inputs({"array"});
  dialect<FlipAxes>("_npi_flip", "Reverses the order of entries along some axes.");
  dialect<QuarterTurns>("_npi_rot90", "Turns an array by right angles, in the plane of two axes.");
  dialect<Roll>("_np_roll",
                "Moves the entries along some axes. Those that leave at one end enter at the other.");
});

}  // namespace
}  // namespace mx

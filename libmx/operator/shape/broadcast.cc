#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct ExactBroadcast {
  Dims shape;

  void fields(Fields& f) { f("shape", shape, "Shape of the result.").at_least(0); }
  void infer(Inference& io) const {
    require(broadcast_shapes(io.shape(0), shape) == Shape(shape), "cannot broadcast ", io.shape(0), " to ",
            shape);
    io.set_output(0, shape);
  }
  void run(const KernelCall& call) const {
    copy_strided(Strided(call.in[0]).broadcast_to(shape), call.out[0]);
  }
  Value gradient(const Grad& g) const { return sum_to(g.dy, g.x.shape()); }
};

struct Broadcasting {
  Value expand(const Call& c) const { return broadcast_to(c.in[0], c.out_types[0].shape); }

  /// Sets one size of `result`, which started as the shape of `input`.
  static void stretch(const Shape& input, Shape& result, int axis, int64_t size) {
    require(input[axis] == 1 || input[axis] == size || input[axis] == unknown_size, "cannot broadcast axis ",
            axis, " of shape ", input, " to size ", size, "; only an axis of size 1 can grow");
    result[axis] = size;
  }
};

struct BroadcastAxis : Broadcasting {
  Dims axes;
  Dims sizes;

  void fields(Fields& f) {
    f("axis", axes, "Axes of size one.");
    f("size", sizes, "Their new sizes.").at_least(0);
  }
  void validate() const {
    require(axes.size() == sizes.size(), "axis ", axes, " and size ", sizes, " must have one length");
  }

  void infer(Inference& io) const {
    const Shape& input = io.partial_input(0);
    if (!input.has_rank()) return;
    Shape result = input;
    for (size_t index = 0; index < axes.size(); ++index)
      stretch(input, result, input.axis(axes[index]), sizes[index]);
    io.set_output(0, result);
  }
};

struct BroadcastTo : Broadcasting {
  Dims shape;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the result. 0 keeps a size; extra axes are added in front.").at_least(0);
  }

  void infer(Inference& io) const {
    const Shape& given = io.partial_input(0);
    if (!given.has_rank()) return;
    require(given.size() <= shape.size(), "cannot broadcast ", given, " to ", shape,
            ", which has fewer axes");
    const Shape input = join(Dims(shape.size() - given.size(), 1), given);
    Shape result = input;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (shape[axis] != 0) stretch(input, result, axis, shape[axis]);
    }
    io.set_output(0, result);
  }
};

struct BroadcastLike : Broadcasting {
  std::optional<Dims> lhs_axes;
  std::optional<Dims> rhs_axes;

  void fields(Fields& f) {
    f("lhs_axes", lhs_axes, "The axes of `lhs` to broadcast; all by default.");
    f("rhs_axes", rhs_axes, "The axes of `rhs` that give their sizes.");
  }
  void validate() const {
    require(lhs_axes.has_value() == rhs_axes.has_value() &&
                lhs_axes.value_or(Dims()).size() == rhs_axes.value_or(Dims()).size(),
            "lhs_axes ", lhs_axes, " and rhs_axes ", rhs_axes, " must have one length");
  }
  void ports(Ports& p) const {
    p.input("lhs");
    p.input("rhs", "Gives the sizes; its values are not read.").usually_same_dtype();
  }

  void infer(Inference& io) const {
    const Shape& lhs = io.shape(0);
    const Shape& rhs = io.shape(1);
    Shape result = lhs;
    if (lhs_axes && rhs_axes) {
      for (size_t index = 0; index < lhs_axes->size(); ++index)
        stretch(lhs, result, lhs.axis((*lhs_axes)[index]), rhs[rhs.axis((*rhs_axes)[index])]);
    } else {
      require(lhs.rank() == rhs.rank(), "lhs ", lhs, " and rhs ", rhs, " must have the same number of axes");
      for (int axis = 0; axis < lhs.rank(); ++axis) stretch(lhs, result, axis, rhs[axis]);
    }
    io.set_output(0, result);
  }
};

int64_t times(int64_t size, int64_t copies) {
  return size == unknown_size ? size : checked_product(size, copies);
}

struct Tile {
  Dims reps;

  void fields(Fields& f) {
    f("reps", reps, "Copies along each axis. It is aligned with the shape at the last axis.")
        .required()
        .at_least(0);
  }

  static Shape padded(const Dims& dims, size_t rank) {
    return join(Dims(std::max(rank, dims.size()) - dims.size(), 1), dims);
  }

  void infer(Inference& io) const {
    if (!io.partial_input(0).has_rank()) return;
    Shape result = padded(io.partial_input(0), reps.size());
    const Shape copies = padded(reps, result.size());
    for (int axis = 0; axis < result.rank(); ++axis) result[axis] = times(result[axis], copies[axis]);
    io.set_output(0, result);
  }

  Value expand(const Call& c) const {
    const Shape sizes = padded(c.in[0].shape(), reps.size());
    const Shape copies = padded(reps, sizes.size());
    Shape single = {1};
    Shape repeated = {1};
    // Two axes for each would soon be too many, so those that are not repeated join the one before.
    for (int axis = 0; axis < sizes.rank(); ++axis) {
      if (copies[axis] == 1) {
        repeated.back() = single.back() = checked_product(single.back(), sizes[axis]);
        continue;
      }
      single = join(single, {1, sizes[axis]});
      repeated = join(repeated, {copies[axis], sizes[axis]});
    }
    return reshape(broadcast_to(reshape(c.in[0], single), repeated), c.out_types[0].shape);
  }
};

struct Repeat {
  int64_t repeats = 1;
  std::optional<int> axis;

  void fields(Fields& f) {
    f("repeats", repeats, "Copies of each element.").required().at_least(0);
    f("axis", axis, "Axis to repeat along; the array is flattened first if unset.");
  }

  void infer(Inference& io) const {
    const Shape& input = io.partial_input(0);
    if (!input.has_rank()) return;
    Shape result = axis && !input.empty() ? input : Shape{input.elements()};
    int64_t& size = result[result.axis(axis.value_or(0))];
    size = times(size, repeats);
    io.set_output(0, result);
  }

  Value expand(const Call& c) const {
    const Shape& shape = c.in[0].shape();
    const int split = axis && !shape.empty() ? shape.axis(*axis) + 1 : shape.rank();
    const Shape single{shape.product(0, split), 1, shape.product(split, shape.rank())};
    return reshape(broadcast_to(reshape(c.in[0], single), single.with(1, repeats)), c.out_types[0].shape);
  }
};

const Family family([] {
  declare<BroadcastAxis>("broadcast_axis", "Repeats axes of size one.").aliases({"broadcast_axes"});
  declare<BroadcastTo>("broadcast_to", "Repeats axes of size one to reach a shape.");
  declare<BroadcastLike>("broadcast_like", "Repeats axes of size one to reach the sizes of another array.");
  declare<Tile>("tile", "Repeats the whole array along each axis.").aliases({"_npi_tile"});
  declare<Repeat>("repeat", "Repeats each element along an axis.").aliases({"_np_repeat"});
  declare<ExactBroadcast>("_internal_broadcast", "Broadcasts to a shape by NumPy's rules.")
      .yields(Yield::moved_values);
});

}  // namespace
}  // namespace mx

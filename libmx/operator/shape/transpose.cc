#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct Transpose {
  Dims axes;

  void fields(Fields& f) {
    f("axes", axes, "The input axis for each output axis. By default they are reversed.");
  }

  Dims permutation(int rank) const {
    Dims result;
    for (int axis = rank - 1; axes.empty() && axis >= 0; --axis) result.push_back(axis);
    for (const int64_t axis : axes) {
      require(std::ranges::count(result, normalize_axis(axis, rank)) == 0, "axes ", axes,
              " names an axis twice");
      result.push_back(normalize_axis(axis, rank));
    }
    require(std::ssize(result) == rank, "axes ", axes, " must name each of the ", rank, " axes of data");
    return result;
  }

  void infer(Inference& io) const {
    if (const Shape& input = io.partial_input(0); input.has_rank())
      io.set_output(0, input.permuted(permutation(input.rank())));
    if (const Shape& output = io.partial_output(0); output.has_rank()) {
      io.expect_input(0, output.permuted(inverse_order(permutation(output.rank()))));
    }
  }

  void run(const KernelCall& call) const {
    copy_strided(Strided(call.in[0]).permuted(permutation(call.in[0].shape.rank())), call.out[0]);
  }

  Value gradient(const Grad& g) const { return transpose(g.dy, inverse_order(permutation(g.x.rank()))); }
};

struct SwapAxis {
  int dim1 = 0;
  int dim2 = 0;

  void fields(Fields& f) {
    f("dim1", dim1, "One axis.");
    f("dim2", dim2, "The other axis.");
  }

  Dims order(const Shape& shape) const {
    Dims result = other_axes(shape.rank());
    std::swap(result[shape.axis(dim1)], result[shape.axis(dim2)]);
    return result;
  }

  void infer(Inference& io) const {
    if (const Shape& input = io.partial_input(0); input.has_rank())
      io.set_output(0, input.permuted(order(input)));
    if (const Shape& output = io.partial_output(0); output.has_rank())
      io.expect_input(0, output.permuted(order(output)));
  }

  Value expand(const Call& c) const { return transpose(c.in[0], order(c.in[0].shape())); }
};

/// Moves square blocks of pixels between the channel axis and the two spatial ones.
struct BlockShuffle {
  int64_t block = 1;

  void fields(Fields& f) { f("block_size", block, "Height and width of a block.").required().at_least(1); }
  static const Shape& images(const Inference& io) {
    return io.shape(0, 4, "(batch, channel, height, width)");
  }
};

struct DepthToSpace : BlockShuffle {
  void infer(Inference& io) const {
    const Shape& x = images(io);
    const int64_t area = checked_product(block, block);
    require(x[1] % area == 0, "the channels of data ", x, " must be a multiple of block_size squared, ",
            area);
    io.set_output(0, {x[0], x[1] / area, checked_product(x[2], block), checked_product(x[3], block)});
  }

  Value expand(const Call& c) const {
    const Shape& x = c.in[0].shape();
    const Shape& y = c.out_types[0].shape;
    return reshape(transpose(reshape(c.in[0], {x[0], block, block, y[1], x[2], x[3]}), {0, 3, 4, 1, 5, 2}),
                   y);
  }
};

struct SpaceToDepth : BlockShuffle {
  void infer(Inference& io) const {
    const Shape& x = images(io);
    require(x[2] % block == 0 && x[3] % block == 0, "the height and width of data ", x,
            " must be multiples of block_size ", block);
    io.set_output(0, {x[0], Shape{x[1], block, block}.elements(), x[2] / block, x[3] / block});
  }

  Value expand(const Call& c) const {
    const Shape& x = c.in[0].shape();
    const Shape& y = c.out_types[0].shape;
    return reshape(transpose(reshape(c.in[0], {x[0], x[1], y[2], block, y[3], block}), {0, 3, 5, 1, 2, 4}),
                   y);
  }
};

const Family family([] {
  declare<Transpose>("transpose", "Permutes the axes.").yields(Yield::moved_values);
  declare<SwapAxis>("SwapAxis", "Exchanges two axes.").aliases({"swapaxes", "_npi_swapaxes"});
  declare<DepthToSpace>("depth_to_space",
                        "Spreads channels over square blocks of pixels. The place in the block varies "
                        "slowest along the channels.");
  declare<SpaceToDepth>("space_to_depth",
                        "Gathers square blocks of pixels into channels: the inverse of `depth_to_space`.");
});

}  // namespace

bool moves_only_unit_axes(const Shape& shape, const Dims& order) {
  Dims long_axes;
  for (const int64_t axis : order) {
    if (shape[axis] != 1) long_axes.push_back(axis);
  }
  return std::ranges::is_sorted(long_axes);
}

Value transpose(const Value& x, const Dims& order) {
  if (std::ranges::is_sorted(order)) return x;
  if (!x.is_resizable() && moves_only_unit_axes(x.shape(), order))
    return reshape(x, x.shape().permuted(order));
  return call(Transpose{order}, {x});
}

}  // namespace mx

#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct Concat {
  int num_args = 1;
  int dim = 1;

  void fields(Fields& f) {
    f("num_args", num_args, "Number of inputs.").required().at_least(1);
    f("dim", dim, "Axis to join along.");
  }
  void ports(Ports& p) const { p.variadic("data", num_args, "Arrays that differ in size on `dim` alone."); }

  void infer(Inference& io) const {
    // The sizes on the other axes, which all share.
    Shape common = io.partial_output(0);
    if (common.has_rank()) common[common.axis(dim)] = unknown_size;
    int64_t total = 0;
    for (int input = 0; input < num_args; ++input) {
      const Shape& shape = io.partial_input(input);
      const int64_t size = shape.has_rank() ? shape[shape.axis(dim)] : unknown_size;
      total = size == unknown_size || total == unknown_size ? unknown_size : total + size;
      if (!shape.has_rank()) continue;
      require(common.merge(shape.with(shape.axis(dim), unknown_size)), io.input_name(input), " has shape ",
              shape, ", but joining on axis ", dim, " needs ", common);
    }
    if (!common.has_rank()) return;
    for (int input = 0; input < num_args; ++input) io.expect_input(input, common);
    io.set_output(0, common.with(common.axis(dim), total));
  }

  void run(const KernelCall& call) const {
    const int axis = call.out[0].shape.axis(dim);
    int64_t offset = 0;
    for (const View& part : call.in) {
      copy_strided(part, Strided(call.out[0]).sliced(axis, offset, part.shape[axis]));
      offset += part.shape[axis];
    }
  }

  Values gradient(const Grad& g) const {
    const int axis = g.y.shape().axis(dim);
    Values parts;
    int64_t offset = 0;
    for (const Value& input : g.in) {
      parts.push_back(slice_axis(g.dy, axis, offset, offset + input.shape()[axis]));
      offset += input.shape()[axis];
    }
    return parts;
  }

  std::optional<ChannelsLast> channels_last(std::span<const TensorType> inputs) const {
    return ChannelsLast{{{"dim", axis_when_channels_last(dim, inputs[0].shape.rank())}}, num_args};
  }
};

void declare_concat() {
  declare<Concat>("Concat", "Joins arrays along an axis.")
      .aliases({"concat", "_sparse_concat"})
      .counted_by("num_args");
}

const Family family(declare_concat);

}  // namespace
}  // namespace mx

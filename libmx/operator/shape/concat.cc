#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct Concat {
  int num_args = 1;
  int dim = 1;
  bool shares_remainder = false;  ///< Several inputs of unknown size are taken to be equally long.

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
    if (total == unknown_size) infer_missing_sizes(io, common.axis(dim));
  }

  void infer_missing_sizes(Inference& io, int axis) const {
    const Shape& output = io.partial_output(0);
    if (output[axis] == unknown_size) return;
    int64_t remainder = output[axis];
    std::vector<int> missing;
    for (int input = 0; input < num_args; ++input) {
      const int64_t size = io.partial_input(input)[axis];
      if (size == unknown_size) {
        missing.push_back(input);
      } else {
        remainder -= size;
      }
    }
    require(remainder >= 0, "the inputs are longer on axis ", dim, " than the output ", output);
    if (missing.size() > 1 && !shares_remainder) return;
    for (const int input : missing)
      io.expect_input(input, output.with(axis, remainder / std::ssize(missing)));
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

  bool move_channels_last(const Shape& data) {
    dim = axis_when_channels_last(dim, data.rank());
    return true;
  }
};

struct Stack {
  int axis = 0;
  int num_args = 1;

  void fields(Fields& f) {
    f("axis", axis, "Place of the new axis in the result.");
    f("num_args", num_args, "Number of inputs.").required().at_least(1);
  }
  void ports(Ports& p) const { p.variadic("data", num_args, "Arrays of one shape."); }

  void infer(Inference& io) const {
    Shape common = io.partial_output(0);
    if (common.has_rank()) common = common.without(common.axis(axis));
    for (int input = 0; input < num_args; ++input) {
      io.expect_input(input, common);
      common = io.partial_input(input);
    }
    if (!common.has_rank()) return;
    for (int input = 0; input < num_args; ++input) io.expect_input(input, common);
    io.set_output(0, common.with_inserted(normalize_axis(axis, common.rank() + 1), num_args));
  }

  Value expand(const Call& c) const {
    const Shape& shape = c.out_types[0].shape;
    Values layers;
    for (const Value& input : c.in) layers.push_back(reshape(input, shape.with(shape.axis(axis), 1)));
    return concat(layers, shape.axis(axis));
  }
};

const Family family([] {
  declare<Stack>("stack", "Joins arrays along a new axis.").counted_by("num_args");
  declare("_rnn_param_concat",
          "Joins the parameters of an RNN. Inputs of unknown size share equally what the others leave.",
          Concat{.shares_remainder = true})
      .aliases({"_npi_rnn_param_concat"})
      .concatenation()
      .counted_by("num_args");
  declare<Concat>("Concat", "Joins arrays along an axis.")
      .aliases({"concat", "_sparse_concat"})
      .concatenation()
      .counted_by("num_args");
});

}  // namespace
}  // namespace mx

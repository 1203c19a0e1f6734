#include "shuffle_channels.h"

#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

Dims swapping_second_and_third(int rank) {
  Dims order = other_axes(rank);
  std::swap(order[1], order[2]);
  return order;
}

Shape shape_after(const Operator& reshape, const Shape& shape) {
  TensorType input{shape, DType::float32};
  TensorType output;
  infer_outputs(reshape, {&input, 1}, {&output, 1});
  return output.shape;
}

bool splits_channels(const Shape& images, const Shape& split) {
  return split.rank() >= 3 && split[0] == images[0] && split[1] > 0 && split[1] * split[2] == images[1];
}

struct ShuffleChannels {
  int64_t groups = 1;
  /// The model's own reshapes. Those of another size of image may mean something else.
  OperatorRef split;
  OperatorRef merge;
  std::string steps;

  void fields(Fields& f) {
    f("groups", groups, "The channels of so many groups take turns in the result.").at_least(1);
    f("steps", steps, "The reshapes that it stands for.");
  }

  bool is_same_as_reshapes(const Shape& images) const {
    const Shape parts = shape_after(*split, images);
    return splits_channels(images, parts) && parts[1] == groups &&
           shape_after(*merge, parts.permuted(swapping_second_and_third(parts.rank()))) == images;
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0);
    require(!split || is_same_as_reshapes(data.permuted(channels_first_order(data.rank()))), steps,
            " do not shuffle the channels of ", data);
    io.set_output(0, data);
  }

  void run(const KernelCall& call) const {
    const Shape& data = call.in[0].shape;
    const Shape parts = {data.product(0, data.rank() - 1), groups, data.back() / groups};
    const Dims order = swapping_second_and_third(3);
    copy_strided(Strided(call.in[0].reshaped(parts)).permuted(order),
                 call.out[0].reshaped(parts.permuted(order)));
  }

  Value gradient(const Grad& g) const { return call(ShuffleChannels{g.dy.shape().back() / groups}, {g.dy}); }
};

const Family family([] {
  declare<ShuffleChannels>("_internal_shuffle_channels", "Interleaves groups of channels on the last axis.");
});

}  // namespace

OperatorRef as_channel_shuffle(const Graph& graph, const Step& split, const Step& swap, const Step& merge) {
  const auto is_reshape = [](const Step& step) {
    return step.op->traits().is_view && step.inputs.size() == 1;
  };
  if (!is_reshape(split) || !is_reshape(merge)) return nullptr;
  const Shape& images = graph.types[split.inputs[0]].shape;
  const Shape& parts = graph.types[split.outputs[0]].shape;
  if (images.elements() == 0 || !splits_channels(images, parts) ||
      swap.op->permutation(parts.rank()) != swapping_second_and_third(parts.rank()) ||
      graph.types[merge.outputs[0]].shape != images)
    return nullptr;
  const std::string steps = text(operator_text(*split.op), " and ", operator_text(*merge.op));
  return make_operator(ShuffleChannels{parts[1], split.op, merge.op, steps});
}

}  // namespace mx

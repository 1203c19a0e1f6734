#include "mx/operator/channel_ranges.h"

#include "mx/graph/graph.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

const Shape& expect_range(Inference& io, int input, int64_t first, const Shape& part) {
  require(!part.empty(), "a range of channels needs at least one axis");
  io.expect_input(input, part.with(part.rank() - 1, unknown_size));
  const Shape& whole = io.shape(input);
  require(first <= whole.back() - part.back(), io.input_name(input), " has shape ", whole,
          ", and no room for ", part.back(), " channels from ", first, " on");
  return whole;
}

struct Room {
  Dims shape;
  DType dtype = DType::float32;

  void fields(Fields& f) {
    f("shape", shape, "The shape of the result.").at_least(0);
    f("dtype", dtype, "The dtype of the result.");
  }
  void ports(Ports& p) const { p.output("output"); }
  void infer(Inference& io) const { io.set_output(0, shape); }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
  void run(const KernelCall& /*call*/) const {}
};

struct WriteChannels : ChannelRanges {
  void fields(Fields& f) { range_fields(f); }
  void ports(Ports& p) const {
    p.input("data");
    range_ports(p);
  }
  void infer(Inference& io) const { infer_ranges(io, io.shape(0), io.shape(0)); }
  void run(const KernelCall& call) const {
    keep_other_channels(call);
    const Shape& part = call.in[0].shape;
    copy_strided(call.in[0], Strided(call.out[0]).sliced(part.rank() - 1, *target_first, part.back()));
  }
};

const Family family([] {
  declare<Room>("_internal_room", "An array whose values are yet to be written.");
  declare<WriteChannels>("_internal_write_channels", "`target`, with `data` in a range of its last axis.");
});

}  // namespace

Value room_for(Graph& graph, const TensorType& type) {
  return graph.apply(make_operator(Room{type.shape, type.dtype}), {})[0];
}

Value write_channels(const Value& data, const Value& target, int64_t first) {
  return call(WriteChannels{{.target_first = first}}, {data, target});
}

void ChannelRanges::range_fields(Fields& f) {
  f("source_first", source_first, "The first channel to read of a wider input.").at_least(0);
  f("target_first", target_first, "The first channel to write of a wider output.").at_least(0);
}

void ChannelRanges::range_ports(Ports& p, int in_place_input) const {
  if (target_first)
    in_place_input = static_cast<int>(std::ranges::count(p.inputs, true, &InputPort::is_present));
  p.input("target").only_if(target_first.has_value());
  p.output("output").in_place_of(in_place_input);
}

void ChannelRanges::infer_ranges(Inference& io, const Shape& source, const Shape& result) const {
  if (source_first) {
    expect_range(io, 0, *source_first, source);
  } else {
    io.expect_input(0, source);
  }
  io.set_output(0, target_first ? expect_range(io, io.input_count() - 1, *target_first, result) : result);
}

void ChannelRanges::keep_other_channels(const KernelCall& call) const {
  if (target_first && call.in.back().data != call.out[0].data) copy(call.in.back(), call.out[0]);
}

}  // namespace mx

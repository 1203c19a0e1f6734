#include "dialect.h"
#include "float_layer.h"
#include "mx/common/parse.h"

/// \file
/// MXNet's quantised layers that have one input of 8-bit integers.

namespace mx {
namespace {

/// The result has the dtype and the range of the last operand.
struct KeepsRange : FloatLayer {
  using FloatLayer::FloatLayer;

  void ports(Ports& p) const {
    p.input("data", "Of dtype int8 or uint8.");
    add_range_ports(p, "min_data", "max_data");
    add_ranged_outputs(p);
  }

  void infer_dtypes(Inference& io) const {
    check_bytes(io, 0);
    infer_range_dtypes(io, 1, io.dtype(0));
  }

  static Values with_same_range(const Call& c, const Value& integers) {
    const Ranged data = Ranged::of(c, 0, static_cast<int>(c.in.size()) - 2);
    return {integers, data.low, data.high};
  }

  Values expand(const Call& c) const { return with_same_range(c, call_all(op(), operands_of(c))[0]); }
};

struct RangedActivation : KeepsRange {
  RangedActivation() : KeepsRange("Activation") {}

  void validate() {
    create({});
    require(setting("act_type") == "relu", "act_type must be relu, not ", setting("act_type"));
  }

  Values expand(const Call& c) const {
    return c.in[0].dtype() == DType::uint8 ? with_same_range(c, c.in[0]) : KeepsRange::expand(c);
  }
};

struct RangedPooling : KeepsRange {
  RangedPooling() : KeepsRange("Pooling") {}

  void validate() {
    create({});
    const std::string& kind = setting("pool_type");
    require(kind == "max" || kind == "avg", "pool_type must be max or avg, not ", kind);
  }

  Values expand(const Call& c) const {
    if (setting("pool_type") == "max") return KeepsRange::expand(c);
    const Coding unscaled{full(c.graph, {}, DType::float32, 1), scalar_like(c.in[0], 0)};
    return with_same_range(c, quantize(call_all(op(), {dequantize(c.in[0], unscaled)})[0], unscaled));
  }
};

struct RangedEmbedding : KeepsRange {
  RangedEmbedding() : KeepsRange("Embedding") {}

  void ports(Ports& p) const {
    p.input("data", "Row numbers.");
    p.input("weight", "The table, usually of dtype int8.");
    add_range_ports(p, "min_weight", "max_weight");
    for (InputPort& port : std::span(p.inputs).subspan(1)) port.parameter();
    add_ranged_outputs(p);
  }

  void infer_dtypes(Inference& io) const {
    assume_dtype(io, 1, DType::int8);
    check_bytes(io, 1);
    infer_range_dtypes(io, 2, io.dtype(1));
  }
};

struct RangedBatchNorm : FloatLayer {
  Calibration calibration;

  RangedBatchNorm() : FloatLayer("BatchNorm") {}

  void fields(Fields& f) {
    FloatLayer::fields(f);
    calibration.fields(f);
  }

  void validate() {
    create({{"use_global_stats", true}});
    calibration.validate();
  }

  void ports(Ports& p) const {
    p.input("data", "Of dtype int8 or uint8.");
    for (const char* name : {"gamma", "beta"}) p.input(name).parameter();
    // They never change, but checkpoints hold them as auxiliary states.
    for (const char* name : {"moving_mean", "moving_var"})
      p.input(name).parameter().mutated(Mutation::in_training);
    add_range_ports(p, "min_data", "max_data");
    add_ranged_outputs(p);
  }

  void infer_dtypes(Inference& io) const {
    check_bytes(io, 0);
    infer_range_dtypes(io, 1, DType::int8);
  }

  Values expand(const Call& c) const {
    Values operands = operands_of(c);
    operands[0] = Ranged::of(c, 0, operand_count()).decode();
    return calibration.encode(call_all(op(), operands)[0], DType::int8).outputs();
  }
};

/// Only the data are integers. The weights and the states stay floats.
struct RangedLstm : FloatLayer {
  static constexpr int scale_input = 4;

  RangedLstm() : FloatLayer("RNN") {}

  void fields(Fields& f) {
    FloatLayer::fields(f);
    f.ignored("quantized", "boolean").unlisted();
  }

  void validate() {
    create({});
    require(setting("mode") == "lstm", "mode must be lstm, not ", setting("mode"));
    require(!parse_bool(setting("use_sequence_length")), "use_sequence_length must be false");
  }

  void ports(Ports& p) const {
    p.input("data", "Of dtype uint8, as `quantize_asym` gives it.");
    p.input("parameters", "As for RNN.").parameter();
    for (const char* name : {"state", "state_cell", "data_scale", "data_shift"}) p.input(name);
    if (op()) p.outputs = op()->outputs();
  }

  void infer(Inference& io) const {
    for (const int input : {scale_input, scale_input + 1}) io.expect_input(input, {1});
    infer_shapes_like(io, *op());
    for (int output = 1; output < io.output_count(); ++output)
      io.set_output(output, io.partial_input(output + 1));
  }

  void infer_dtypes(Inference& io) const {
    check_bytes(io, 0);
    infer_range_dtypes(io, 1, DType::float32);
  }

  Values expand(const Call& c) const {
    Values floats = cast_all(c.in, DType::float32);
    floats[0] = (floats[0] - floats[scale_input + 1]) / floats[scale_input];
    floats.resize(scale_input);
    return call_all(op(), floats);
  }
};

const Family family([] {
  declare("_contrib_quantized_flatten", "Flatten on 8-bit integers, which keep their range.",
          KeepsRange("Flatten"));
  declare<RangedActivation>("_contrib_quantized_act", "relu on 8-bit integers, which keep their range.");
  declare<RangedPooling>("_contrib_quantized_pooling",
                         "Maximum or average pooling on 8-bit integers, which keep their range.");
  declare<RangedEmbedding>("_contrib_quantized_embedding",
                           "Rows of a table of 8-bit integers, and the table's range.");
  declare<RangedBatchNorm>("_contrib_quantized_batch_norm",
                           "BatchNorm with the moving statistics on 8-bit integers. Returns int8 and its "
                           "range, which is the calibrated one or else that of the result.");
  declare<RangedLstm>("_contrib_quantized_rnn",
                      "An LSTM in float32 on `(data - data_shift) / data_scale`, with the outputs of RNN.");
});

}  // namespace
}  // namespace mx

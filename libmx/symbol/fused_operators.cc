#include "mx/common/parse.h"
#include "mx/graph/registry.h"
#include "mx/operator/declare.h"
#include "mx/operator/quantized_ranges.h"
#include "mx/symbol/quantization.h"
#include "mx/symbol/topology.h"

/// \file
/// The operators of MXNet's MKLDNN backend, in float and in int8. They are expansions: a subgraph only tells
/// which layers one of them stands for, and is no body that a Program would run.

namespace mx {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_never_negative(const Operator& op) {
  if (op.name() == "Activation") return is_one_of(op.setting("act_type"), {"relu", "sigmoid", "softrelu"});
  if (op.name() == "clip") return parse_real(op.setting("a_min")) >= 0;
  return is_one_of(op.name(), {"relu", "sigmoid", "square", "sqrt", "exp", "abs"});
}

/// The inputs are the operands of the layers, and then the range of each that is quantised.
struct FusedOperator {
  bool quantized = false;
  bool enable_float_output = false;
  Calibration calibration;

  std::vector<InputPort> operands;
  std::vector<int> quantized_operands;
  DType calibrated_dtype = DType::int8;

  void result_fields(Fields& f, bool is_listed) {
    f("quantized", quantized, "Take 8-bit integers, and after them the two ends of the range of each.")
        .listed_if(is_listed);
    f("enable_float_output", enable_float_output, "Return floats even so, and no range.")
        .listed_if(is_listed);
    calibration.fields(f, is_listed);
  }

  int operand_count() const { return static_cast<int>(operands.size()); }
  bool gives_floats() const { return !quantized || enable_float_output; }
  DType integer_dtype() const { return calibration ? calibrated_dtype : DType::int32; }

  void ports(Ports& p) const {
    p.inputs = operands;
    for (const int operand : quantized_operands) {
      for (const char* end : {"_min", "_max"})
        p.input(operands[operand].name + end).is_parameter = operands[operand].is_parameter;
    }
    if (!gives_floats()) add_ranged_outputs(p);
  }

  void infer_dtypes(Inference& io) const {
    for (int input = 0; input < operand_count(); ++input) {
      if (std::ranges::count(quantized_operands, input) == 0) {
        io.expect_dtype(input, DType::float32);
        continue;
      }
      if (operands[input].is_parameter) assume_dtype(io, input, DType::int8);
      check_bytes(io, input);
    }
    infer_range_dtypes(io, operand_count(), gives_floats() ? DType::float32 : integer_dtype());
  }

  Values float_operands(const Call& c) const {
    Values floats(c.in.begin(), c.in.begin() + operand_count());
    int range = operand_count();
    for (const int operand : quantized_operands)
      floats[operand] = Ranged::of(c, operand, std::exchange(range, range + 2)).decode();
    return floats;
  }

  Values results(const Value& floats) const {
    return gives_floats() ? Values{floats} : calibration.encode(floats, integer_dtype()).outputs();
  }
};

/// A convolution or a dense layer, and the operators after it.
struct FusedLayer : FusedOperator {
  struct Link {
    OperatorRef op;
    std::vector<int> inputs;
  };

  bool is_convolution = true;
  bool channel_wise_quantize = false;
  Subgraphs subgraphs;
  std::vector<Link> chain;
  std::map<const Node*, int> operand_of;  ///< The data may also be what is added to the result.

  void fields(Fields& f) {
    result_fields(f, false);
    f("channel_wise_quantize", channel_wise_quantize, "The weight and the bias are floats.").unlisted();
    // The subgraph tells the same. Files from before MXNet 1.6 say relu for act.
    for (const char* name :
         {"num_args", "with_bn", "with_act", "with_relu", "with_eltwise", "with_sum", "with_postsum_act",
          "with_postsum_relu", "dedup_sum", "weight_channelwise_scale"})
      f.ignored(name, "string").unlisted();
  }

  void ports(Ports& p) const {
    FusedOperator::ports(p);
    if (is_convolution && !gives_floats()) p.outputs = {{"output"}, {"output_min"}, {"output_max"}};
  }

  bool rounds_weight() const { return quantized && (is_convolution || channel_wise_quantize); }

  void validate() {
    calibration.validate();
    require(subgraphs.size() == 1 && subgraphs[0]->outputs.size() == 1,
            "it needs a subgraph with one output, which only a saved symbol can give it");
    const Topology topology(*subgraphs[0]);
    for (const NodeRef& node : topology.nodes()) {
      if (!node->is_variable()) add_link(*node);
    }
    require(!chain.empty(), "its subgraph has no operator");
    if (is_never_negative(*chain.back().op)) calibrated_dtype = DType::uint8;
  }

  bool can_come_next(const Node& node) const {
    const std::string& name = node.op->name();
    const auto is_computed = [](const Entry& input) { return !input.node->is_variable(); };
    if (std::ranges::count_if(node.inputs, is_computed) != (chain.empty() ? 0 : 1)) return false;
    if (chain.empty()) return name == (is_convolution ? "Convolution" : "FullyConnected");
    if (name == "BatchNorm") return is_convolution && chain.size() == 1 && is_computed(node.inputs[0]);
    const bool is_plain = node.op->subgraphs().empty() && !node.op->traits().reads_values;
    return name == "elemwise_add" || (is_plain && node.inputs.size() == 1);
  }

  void add_link(const Node& node) {
    require(can_come_next(node), "its subgraph has ", node.place(), " where that cannot be fused");
    Link& link = chain.emplace_back(node.op);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const Node* source = node.inputs[input].node.get();
      if (source->is_variable() && operand_of.emplace(source, operand_count()).second) {
        InputPort port = node.op->inputs()[input];
        if (node.op->name() == "elemwise_add") port.name = "sum";
        if (quantized && !(port.is_parameter && rounds_weight()))
          quantized_operands.push_back(operand_count());
        operands.push_back(std::move(port));
      }
      link.inputs.push_back(source->is_variable() ? operand_of[source] : result_so_far);
    }
  }

  void infer(Inference& io) const {
    infer_range_shapes(io, operand_count());
    for (const Link& link : chain) infer_shapes_like(io, *link.op, link.inputs);
  }

  // The weight is rounded after this, so that it is what the integer kernel multiplies by.
  static void fold_batch_norm(Values& layer, const Operator& norm, const Values& given) {
    const Attributes by_filter = with(norm.attributes(), {{"axis", 0}, {"use_global_stats", true}});
    const Value zeros = zeros_like(given[1]);
    layer.resize(3, zeros);
    layer[1] = call("BatchNorm", {layer[1], given[1], zeros, zeros, given[4]}, by_filter);
    layer[2] = call("BatchNorm", {layer[2], given[1], given[2], given[3], given[4]}, by_filter);
  }

  Values expand(const Call& c) const {
    const Values floats = float_operands(c);
    Value result;
    const auto inputs_of = [&](const Link& link) {
      Values inputs;
      for (const int input : link.inputs) inputs.push_back(input == result_so_far ? result : floats[input]);
      return inputs;
    };
    Values layer = inputs_of(chain[0]);
    const bool has_norm = chain.size() > 1 && chain[1].op->name() == "BatchNorm";
    if (has_norm) fold_batch_norm(layer, *chain[1].op, inputs_of(chain[1]));
    if (rounds_weight()) layer[1] = rounded_by_channel(layer[1]);
    const Operator& first = *chain[0].op;
    result = call(first.name(), layer, with(first.attributes(), {{"no_bias", layer.size() == 2}}));
    for (const Link& link : std::span(chain).subspan(has_norm ? 2 : 1))
      result = call_all(link.op, inputs_of(link))[0];
    return results(result);
  }
};

/// One of the two products of self-attention. It multiplies floats.
struct FusedAttention : FusedOperator {
  const char* product;
  int heads = 1;
  OperatorRef op;

  FusedAttention(const char* name, std::initializer_list<const char*> inputs) : product(name) {
    for (const char* input : inputs) operands.push_back({.name = input});
  }

  void fields(Fields& f) {
    f("heads", heads, "Number of attention heads.").required().at_least(1);
    result_fields(f, true);
  }

  void validate() {
    calibration.validate();
    op = Registry::get().at(product).create({{"heads", heads}});
    for (int operand = 0; quantized && operand < operand_count(); ++operand)
      quantized_operands.push_back(operand);
  }

  void infer(Inference& io) const {
    infer_range_shapes(io, operand_count());
    infer_shapes_like(io, *op);
  }

  Values expand(const Call& c) const { return results(call_all(op, float_operands(c))[0]); }
};

const Family family([] {
  declare(fused_convolution,
          "A convolution with a BatchNorm, a sum and activations, in float32 or int8, as MXNet's MKLDNN "
          "backend saves it.",
          FusedLayer{.is_convolution = true})
      .counted_by("num_args");
  declare(fused_dense,
          "A dense layer with an activation, in float32 or int8, as MXNet's MKLDNN backend saves it.",
          FusedLayer{.is_convolution = false})
      .counted_by("num_args");
  declare("_sg_mkldnn_selfatt_qk", "`interleaved_matmul_selfatt_qk`, on floats or on 8-bit integers.",
          FusedAttention("_contrib_interleaved_matmul_selfatt_qk", {"queries_keys_values"}));
  declare("_sg_mkldnn_selfatt_valatt", "`interleaved_matmul_selfatt_valatt`, on floats or on 8-bit integers.",
          FusedAttention("_contrib_interleaved_matmul_selfatt_valatt", {"queries_keys_values", "attention"}));
});

}  // namespace
}  // namespace mx

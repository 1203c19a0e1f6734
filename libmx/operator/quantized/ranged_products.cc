#include "convolution/convolve.h"
#include "float_layer.h"
#include "mx/common/parse.h"

/// \file
/// MXNet's quantised convolution and dense layer, which give exact int32 sums.

namespace mx {
namespace {

struct RangedProduct : FloatLayer {
  using FloatLayer::FloatLayer;

  bool has_bias() const { return operand_count() != 2; }

  void ports(Ports& p) const {
    p.input("data", "Of dtype int8 or uint8.");
    p.input("weight", "Usually of dtype int8.").parameter();
    p.input("bias", "Usually of dtype int8.").parameter().only_if(has_bias());
    add_range_ports(p, "min_data", "max_data");
    const size_t first_of_parameters = p.inputs.size();
    add_range_ports(p, "min_weight", "max_weight");
    if (has_bias()) add_range_ports(p, "min_bias", "max_bias");
    for (InputPort& port : std::span(p.inputs).subspan(first_of_parameters)) port.parameter();
    add_ranged_outputs(p);
  }

  void infer_dtypes(Inference& io) const {
    for (int input = 0; input < operand_count(); ++input) {
      if (input > 0) assume_dtype(io, input, DType::int8);
      check_bytes(io, input);
    }
    infer_range_dtypes(io, operand_count(), DType::int32);
  }

  Ranged operand(const Call& c, int input) const {
    return Ranged::of(c, input, operand_count() + (2 * input));
  }

  // What 1 in the sums stands for. Where a bias would overflow in those units, the products are negligible
  // beside it, and the unit grows to hold it.
  Value unit(const Call& c, Levels levels) const {
    constexpr double largest_bias = 1 << 30;
    const Value of_products = operand(c, 0).step(levels) * operand(c, 1).step(levels);
    if (!has_bias()) return of_products;
    return call("broadcast_maximum", {of_products, operand(c, 2).step(levels) * (256 / largest_bias)});
  }

  // The channels of `sums` are last.
  Ranged with_bias_and_range(const Call& c, Value sums) const {
    if (has_bias()) {
      const Value bias = call("round", {operand(c, 2).decode() / unit(c, Levels::extended)});
      sums = sums + cast(reshape(bias, {bias.shape().elements()}), DType::int32);
    }
    const Value limit = unit(c, Levels::whole) * full(c.graph, {1}, DType::float32, INT32_MAX);
    return {sums, -limit, limit};
  }
};

struct RangedConvolution : RangedProduct {
  RangedConvolution() : RangedProduct("Convolution") {}

  Values expand(const Call& c) const {
    const auto sizes = [&](const char* key) { return parse_dims(setting(key)); };
    const WindowSettings window{sizes("kernel"), sizes("stride"), sizes("dilate"), sizes("pad")};
    const bool is_channels_last = setting("layout").ends_with('C');
    const ImageLayout layout{is_channels_last ? ImageLayout::Word::nhwc : ImageLayout::Word::nchw};
    const Value weight =
        is_channels_last ? transpose(c.in[1], channels_first_order(c.in[1].rank())) : c.in[1];
    const Value sums = integer_convolve({PaddedWindow::evenly(window), parse_integer(setting("num_group"))},
                                        {.data = layout.enter(c.in[0]), .weight = weight});
    const Ranged result = with_bias_and_range(c, sums);
    return {layout.leave(result.integers), result.low, result.high};
  }
};

struct RangedDense : RangedProduct {
  RangedDense() : RangedProduct("FullyConnected") {}

  Values expand(const Call& c) const {
    const Value rows = parse_bool(setting("flatten")) ? call("Flatten", {c.in[0]}) : c.in[0];
    return with_bias_and_range(c, integer_dense({.data = rows, .weight = c.in[1]})).outputs();
  }
};

const Family family([] {
  declare<RangedConvolution>("_contrib_quantized_conv",
                             "Convolution on 8-bit integers. Returns exact int32 sums and their range.");
  declare<RangedDense>("_contrib_quantized_fully_connected",
                       "FullyConnected on 8-bit integers. Returns exact int32 sums and their range.");
});

}  // namespace
}  // namespace mx

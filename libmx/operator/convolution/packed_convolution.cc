#include "epilogue.h"
#include "exact_convolution.h"
#include "mx/operator/channel_ranges.h"

namespace mx {
namespace {

const std::initializer_list<const char*> method_names = {"direct", "depthwise", "winograd", "winograd_small",
                                                         "bfloat16"};

struct PackedSettings : ExactConvolution {
  PackedConvolution packed;

  void fields(Fields& f) {
    ExactConvolution::fields(f);
    f("transposed", packed.is_transposed, "Whether it is the adjoint in the data.");
    f.choice("method", packed.method, method_names, "How to compute it.");
  }

  void validate() {
    ExactConvolution::validate();
    packed.geometry = geometry();
    require(packed.can_pack(), "this method cannot pack such a weight");
  }

  void infer_dtypes(Inference& io) const { infer_float32(io); }
};

struct PackWeight : PackedSettings {
  void infer(Inference& io) const {
    io.expect_input(0, weight_shape());
    io.set_output(0, {packed.packed_elements()});
  }
  void run(const KernelCall& call) const { packed.pack(call.input<float>(0), call.output<float>(0)); }
};

struct RunPacked : PackedSettings, EpilogueSettings, ChannelRanges {
  void fields(Fields& f) {
    PackedSettings::fields(f);
    EpilogueSettings::fields(f);
    range_fields(f);
  }

  void validate() {
    PackedSettings::validate();
    require(packed.is_possible(), "this method cannot run on such images");
  }

  void ports(Ports& p) const {
    p.input("data");
    p.input("weight");
    epilogue_ports(p);
    range_ports(p, has_residual ? residual_input() : -1);
  }

  void infer(Inference& io) const {
    const Shape result = packed.is_transposed ? data_shape() : result_shape();
    io.expect_input(1, {packed.packed_elements()});
    infer_epilogue(io, result);
    infer_ranges(io, packed.is_transposed ? result_shape() : data_shape(), result);
  }

  // Winograd's method would transform the weights for each band.
  std::optional<SlidingWindow> window_for_bands() const {
    if (packed.is_transposed || is_winograd(packed.method) || target_first) return std::nullopt;
    return window;
  }

  void run(const KernelCall& call) const {
    keep_other_channels(call);
    Destination to = destination(call, packed.target_channels());
    to.data += target_first.value_or(0);
    packed.run(call.input<float>(0) + source_first.value_or(0), call.in[0].shape.back(), call.input<float>(1),
               to);
  }
};

void declare_packed_convolutions() {
  declare<PackWeight>("_internal_pack_weight", "Rearranges a weight for one packed convolution.").heavy();
  declare<RunPacked>("_internal_packed_convolve",
                     "Convolution with a packed weight, a residual and an activation.")
      .takes_channel_ranges()
      .heavy();
}

const Family family(declare_packed_convolutions);

}  // namespace

ExactConvolution pointwise_convolution(const Shape& data, int64_t filters, int64_t groups) {
  // An image keeps its axes, so that passes need not look through a reshape.
  const bool is_image = data.rank() >= 3 && data.rank() <= 5;
  ExactConvolution convolution;
  convolution.batch = is_image ? data[0] : 1;
  convolution.image = is_image ? data.part(1, data.rank() - 1) : Shape{data.product(0, data.rank() - 1)};
  convolution.positions = convolution.image;
  convolution.kernel = Dims(convolution.image.size(), 1);
  convolution.channels = data.back();
  convolution.filters = filters;
  convolution.groups = groups;
  convolution.validate();
  return convolution;
}

Value fuse_convolution(const ExactConvolution& convolution, bool is_transposed, const Values& inputs,
                       const Epilogue& epilogue) {
  if (inputs[0].dtype() != DType::float32 || epilogue.mode == FusionMode::differentiable) return {};
  const std::optional<PackedConvolution> packed =
      PackedConvolution::choose(convolution.geometry(), is_transposed, epilogue.mode == FusionMode::bfloat16);
  if (!packed) return {};

  // Seen as (group, filter, channel, tap), the weight has the target's channels on two of its axes.
  const int64_t groups = convolution.groups;
  const Shape grouped = {groups, convolution.filters / groups, convolution.channels / groups,
                         convolution.window.taps()};
  Values operands = inputs;
  operands[1] = reshape(operands[1], grouped);
  fold_scale(operands, epilogue, grouped.with(is_transposed ? 1 : 2, 1).with(3, 1));

  Shape source = convolution.data_shape();
  Shape result = convolution.result_shape();
  if (is_transposed) std::swap(source, result);
  const Attributes method = {{"transposed", is_transposed},
                             {"method", method_names.begin()[static_cast<size_t>(packed->method)]}};
  const Attributes settings =
      with(with(convolution.settings(), method), epilogue_settings(operands.size() > 2, epilogue));
  // Packing names no image, so programs for different sizes share its result.
  const Dims ones(convolution.kernel.size(), 1);
  const Attributes one_window = WindowSettings{convolution.kernel}.exact(1, convolution.kernel, ones);
  const Attributes packing = with(with(convolution.settings(), one_window), method);
  operands[0] = reshape(operands[0], source);
  operands[1] = call("_internal_pack_weight", {reshape(operands[1], convolution.weight_shape())}, packing);
  if (epilogue.residual) operands.push_back(reshape(epilogue.residual, result));
  return call("_internal_packed_convolve", operands, settings);
}

}  // namespace mx

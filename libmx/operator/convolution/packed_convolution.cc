#include "convolve.h"
#include "epilogue.h"
#include "mx/graph/graph.h"
#include "mx/operator/channel_ranges.h"
#include "quantized/integer_operands.h"

namespace mx {
namespace {

void method_fields(Fields& f, PackedConvolution& packed) {
  f("channels", packed.geometry.channels, "Channels of the data.");
  f("filters", packed.geometry.filters, "Channels of the output.");
  f("transposed", packed.is_transposed, "Whether it is the adjoint in the data.");
  f.choice("method", packed.method,
           {"direct", "depthwise", "narrow_groups", "winograd", "winograd_small", "bfloat16"},
           "How to compute it.");
}

/// Its fields name no image, so plans for different sizes share its result.
struct PackWeight {
  PackedConvolution packed;

  void fields(Fields& f) {
    method_fields(f, packed);
    f("groups", packed.geometry.groups, "Number of independent groups of channels.");
  }
  void infer(Inference& io) const { io.set_output(0, {packed.packed_elements()}); }
  void run(const KernelCall& call) const { packed.pack(call.input<float>(0), call.output<float>(0)); }
};

struct RunPacked : FilterWindow, EpilogueSettings, ChannelRanges {
  PackedConvolution packed;  ///< Its window is that of an example.
  bool allows_bfloat16 = false;

  void fields(Fields& f) {
    FilterWindow::fields(f);
    method_fields(f, packed);
    EpilogueSettings::fields(f);
    range_fields(f);
  }

  void ports(Ports& p) const {
    p.input("data");
    p.input("weight");
    epilogue_ports(p);
    range_ports(p, has_residual ? residual_input() : -1);
  }

  // Data of another rank than the window's is one image, whose pixels are its rows.
  bool is_image(const Shape& source) const { return source.rank() == spatial_rank() + 2; }
  SlidingWindow window_for(const Shape& source) const {
    if (!is_image(source)) return over({1, source.product(0, source.rank() - 1), source.back()});
    return packed.is_transposed ? giving(source) : over(source);
  }

  PackedConvolution for_window(const SlidingWindow& window) const {
    PackedConvolution sized = packed;
    sized.geometry.window = window;
    return sized;
  }
  std::optional<PackedConvolution> best_for(const SlidingWindow& window) const {
    return PackedConvolution::choose(for_window(window).geometry, packed.is_transposed, allows_bfloat16);
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0);
    const SlidingWindow window = window_for(data);
    const std::optional<PackedConvolution> best = best_for(window);
    require(best && best->method == packed.method, "data ", data, " calls for another method");
    const int64_t channels = packed.target_channels();
    Shape result = packed.is_transposed ? images_under(window, channels) : results_of(window, channels);
    if (!is_image(data)) result = data.with(data.rank() - 1, channels);
    infer_epilogue(io, result);
    infer_ranges(io, data.with(data.rank() - 1, packed.source_channels()), result);
  }

  PreparedKernel prepare_for(const SlidingWindow& window, int64_t source_stride) const {
    return [this, prepared = PreparedConvolution(for_window(window), source_stride)](const KernelCall& call) {
      keep_other_channels(call);
      Destination to = destination(call, packed.target_channels());
      to.data += target_first.value_or(0);
      prepared.run(call.input<float>(0) + source_first.value_or(0), call.input<float>(1), to);
    };
  }
  PreparedKernel prepare(Types inputs) const {
    return prepare_for(window_for(inputs[0].shape), inputs[0].shape.back());
  }

  // Winograd's method would transform the weights for each band.
  std::optional<SlidingKernel> sliding(Types inputs) const {
    if (packed.is_transposed || is_winograd(packed.method) || target_first) return std::nullopt;
    const int64_t source_stride = inputs[0].shape.back();
    return SlidingKernel{window_for(inputs[0].shape), [this, source_stride](const auto& band) {
                           return prepare_for(band, source_stride);
                         }};
  }
};

const Family family([] {
  declare<PackWeight>("_internal_pack_weight", "Rearranges a weight for one packed convolution.").heavy();
  declare<RunPacked>("_internal_packed_convolve",
                     "Convolution with a packed weight, a residual and an activation.")
      .takes_channel_ranges()
      .heavy();
});

}  // namespace

OperatorRef with_channel_ranges(const Operator& op, const ChannelRanges& ranges) {
  if (const StoreSettings* const store = store_of_product(op)) {
    StoreSettings changed = *store;
    static_cast<ChannelRanges&>(changed) = ranges;
    return product_with_store(op, changed);
  }
  RunPacked changed = *settings_of<RunPacked>(op);
  static_cast<ChannelRanges&>(changed) = ranges;
  return make_operator(std::move(changed));
}

Value fuse_convolution(const FilterWindow& window, bool is_transposed, const Values& inputs,
                       const Epilogue& epilogue) {
  if (inputs[0].dtype() != DType::float32 || epilogue.mode == FusionMode::differentiable) return {};
  const Shape& weight = inputs[1].shape();
  RunPacked op{window};
  op.packed = {window.geometry({}, weight), is_transposed};
  op.allows_bfloat16 = epilogue.mode == FusionMode::bfloat16;
  const std::optional<PackedConvolution> best = op.best_for(op.window_for(inputs[0].example_shape()));
  if (!best) {
    inputs[0].graph().depends_on_sizes = true;  // others may have a method
    return {};
  }
  op.packed = *best;

  // Seen as (group, filter, channel, tap), the weight has the target's channels on two of its axes.
  const Shape grouped = {window.groups, weight[0] / window.groups, weight[1], best->geometry.window.taps()};
  Values operands = inputs;
  operands[1] = reshape(operands[1], grouped);
  fold_scale(operands, epilogue, grouped.with(is_transposed ? 1 : 2, 1).with(3, 1));
  operands[1] = call(PackWeight{*best}, {reshape(operands[1], join(weight.part(0, 2), window.kernel))});
  op.take(epilogue, operands);
  return call(std::move(op), operands);
}

Value fuse_pointwise(int64_t groups, const Values& inputs, const Epilogue& epilogue) {
  const int rank = inputs[0].rank();
  WindowSettings one_pixel{Dims(rank >= 3 && rank <= 5 ? rank - 2 : 1, 1)};
  one_pixel.complete_window();
  return fuse_convolution({PaddedWindow::evenly(one_pixel), groups}, false, inputs, epilogue);
}

}  // namespace mx

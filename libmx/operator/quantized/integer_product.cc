#include "checked_casts.h"
#include "convolution/convolve.h"
#include "integer_operands.h"
#include "mx/common/parse.h"
#include "mx/graph/graph.h"

namespace mx {
namespace {

void integer_method_fields(Fields& f, IntegerConvolution& convolution) {
  f("channels", convolution.geometry.channels, "Channels of the data.");
  f("filters", convolution.geometry.filters, "Channels of the output.");
  f.choice("method", convolution.method, {"direct", "depthwise", "winograd", "winograd_large"},
           "How to compute it.");
}

/// Its fields name no image, so plans for different sizes share its result.
struct PackIntegers {
  IntegerConvolution convolution;

  void fields(Fields& f) {
    integer_method_fields(f, convolution);
    f("groups", convolution.geometry.groups, "Number of independent groups of channels.");
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int32); }
  void infer(Inference& io) const { io.set_output(0, {convolution.packed_words()}); }
  void run(const KernelCall& call) const {
    convolution.pack(call.in[0], {call.input<uint8_t>(1), call.in[1].bytes()}, call.output<int32_t>(0));
  }
};

struct IntegerProduct : FilterWindow, StoreSettings {
  IntegerConvolution convolution;  ///< Its window is that of an example.
  bool is_dense = false;

  void fields(Fields& f) {
    FilterWindow::fields(f);
    integer_method_fields(f, convolution);
    f("is_dense", is_dense, "Whether the data are rows along their last axis, and no images.");
    store_fields(f);
  }
  void ports(Ports& p) const {
    for (const char* name : {"data", "weight", "zero_point"}) p.input(name);
    store_ports(p);
  }

  IntegerConvolution over_data(const Shape& data) const {
    IntegerConvolution sized = convolution;
    sized.geometry.window = over(is_dense ? Shape{1, data.product(0, data.rank() - 1), data.back()} : data);
    return sized;
  }

  void infer(Inference& io) const {
    const Shape& data = is_dense ? io.shape(0) : images_at(io, 0);
    const IntegerConvolution sized = over_data(data);
    const auto& [window, channels, filters, group_count] = sized.geometry;
    require(sized.best_method() == convolution.method, "data ", data, " calls for another method");
    require(io.shape(2).elements() == 1, "the data must have one zero point, not ", io.shape(2));
    const int last = data.rank() - 1;
    infer_store(io, data.with(last, channels),
                is_dense ? data.with(last, filters) : results_of(window, filters));
  }

  double multiply_adds(Types inputs, Types /*outputs*/) const {
    const ConvolutionGeometry sizes = over_data(inputs[0].shape).geometry;
    const int64_t terms = sizes.window.taps() * (sizes.channels / groups);
    return static_cast<double>(sizes.window.output_pixels() * sizes.filters) * static_cast<double>(terms);
  }

  PreparedKernel prepare_for(const IntegerConvolution& sized, int64_t stride) const {
    return [this, sized, stride](const KernelCall& call) {
      sized.run({call.input<uint8_t>(0) + source_first.value_or(0), coding_of(call.in[2])}, stride,
                call.input<int32_t>(1), destination(call));
    };
  }
  PreparedKernel prepare(Types inputs) const {
    return prepare_for(over_data(inputs[0].shape), inputs[0].shape.back());
  }

  std::optional<SlidingKernel> sliding(Types inputs) const {
    if (is_dense || convolution.method >= IntegerMethod::winograd || target_first || multiplies_rows())
      return std::nullopt;
    return SlidingKernel{over(inputs[0].shape), [this, stride = inputs[0].shape.back()](const auto& band) {
                           IntegerConvolution sized = convolution;
                           sized.geometry.window = band;
                           return prepare_for(sized, stride);
                         }};
  }
};

const Family family([] {
  declare<PackIntegers>("_internal_pack_integers", "Rearranges a weight for one integer product.")
      .inputs({"weight", "zero_point"})
      .zero_gradient()
      .heavy();
  declare("_internal_integer_product", "A convolution or a dense layer of 8-bit integers.",
          IntegerProduct{{}, {.factor_count = 3}})
      .takes_channel_ranges()
      .zero_gradient()
      .heavy();
});

bool suits_integer_kernels(const IntegerFactors& factors) {
  const auto matches = [](const Value& integers, const Value& zero_point) {
    return is_byte(integers.dtype()) && (!zero_point || zero_point.dtype() == integers.dtype());
  };
  const Shape& weight = factors.weight.shape();
  return matches(factors.data, factors.data_zero_point) &&
         matches(factors.weight, factors.weight_zero_point) &&
         weight.product(1, weight.rank()) <= most_integer_terms;
}

Value integer_product(IntegerProduct product, const IntegerFactors& factors) {
  const Shape& weight = factors.weight.shape();
  const Value weight_zero = or_zero(factors.weight_zero_point, factors.weight);
  require(weight.rank() == (product.is_dense ? 2 : product.spatial_rank() + 2) &&
              (product.is_dense || weight.part(2, weight.rank()) == Shape(product.kernel)) &&
              weight[0] % product.groups == 0,
          "the weight has shape ", weight, ", which does not fit the kernel and the groups");
  const int64_t zero_points = weight_zero.shape().elements();
  require(zero_points == 1 || zero_points == weight[0], "the weight has ", zero_points,
          " zero points, but must have 1 or ", weight[0]);
  require(product.is_dense ? factors.data.rank() > 0 : factors.data.rank() == weight.rank(), "data of ",
          factors.data.rank(), " axes does not fit a weight of shape ", weight);
  product.factor_count = 3;
  product.convolution = {product.geometry({}, weight)};
  product.convolution = product.over_data(factors.data.example_shape());
  product.convolution.method = product.convolution.best_method();
  const Value packed = call(PackIntegers{product.convolution}, {factors.weight, weight_zero});
  return call(std::move(product), {factors.data, packed, or_zero(factors.data_zero_point, factors.data)});
}

/// Longer sums are made in float64, and fail if they do not fit.
Value through_float64(const IntegerFactors& factors, FunctionRef<Value(const Values&)> multiply) {
  const auto centred = [](const Value& integers, const Value& zero_point) {
    const Value wide = cast(integers, DType::float64);
    if (!zero_point) return wide;
    return wide - along_axis(cast(zero_point, DType::float64), 0, integers.rank());
  };
  return cast_result(multiply({centred(factors.data, factors.data_zero_point),
                               centred(factors.weight, factors.weight_zero_point)}),
                     DType::int32);
}

}  // namespace

Value integer_convolve(const FilterWindow& window, const IntegerFactors& factors) {
  if (suits_integer_kernels(factors)) return integer_product({window}, factors);
  return through_float64(factors, [&](const Values& wide) { return convolve(window, wide); });
}

Value integer_dense(const IntegerFactors& factors) {
  WindowSettings one_pixel{Dims{1}};
  one_pixel.complete_window();
  IntegerProduct product{{PaddedWindow::evenly(one_pixel)}};
  product.is_dense = true;
  if (suits_integer_kernels(factors)) return integer_product(std::move(product), factors);
  return through_float64(factors, [](const Values& wide) {
    return call("FullyConnected", wide,
                {{"num_hidden", wide[1].shape()[0]}, {"no_bias", true}, {"flatten", false}});
  });
}

Value multiply_integers(const Operator& op, const Quantized& data, const Quantized& weight,
                        const Value& bias) {
  IntegerFactors factors{data.integers, data.coding.zero_point, weight.integers, weight.coding.zero_point};
  const FilterWindow* const window = window_of_convolution(op);
  if ((window == nullptr && op.name() != "FullyConnected") || !suits_integer_kernels(factors)) return {};
  if (window == nullptr && parse_bool(op.setting("flatten"))) factors.data = call("Flatten", {factors.data});
  const Value sums = window != nullptr ? integer_convolve(*window, factors) : integer_dense(factors);
  const Value scaled = dequantize(sums, {data.coding.scale * weight.coding.scale});
  return bias ? scaled + reshape(bias, {weight.integers.shape()[0]}) : scaled;
}

const StoreSettings* store_of_product(const Operator& op) { return settings_of<IntegerProduct>(op); }

OperatorRef product_with_store(const Operator& op, const StoreSettings& store) {
  IntegerProduct changed = *settings_of<IntegerProduct>(op);
  static_cast<StoreSettings&>(changed) = store;
  return make_operator(std::move(changed));
}

}  // namespace mx

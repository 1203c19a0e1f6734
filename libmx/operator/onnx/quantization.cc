#include "declare_onnx.h"

/// \file
/// Quantised operators through float kernels. Sums of products are made in float64, where they are exact.

namespace mx {
namespace {

/// A scale or a zero point for all of `x`, for each entry of an axis, or for each block of entries.
Value spread_over(const OnnxCall& c, const Value& factors) {
  const int64_t block = c.integer("block_size", 0);
  if (block <= 0)
    return factors.shape().elements() == 1 ? reshape(factors, {})
                                           : along_axis(factors, c.axis(1), c[0].rank());
  return take(factors, iota(c.graph, c[0].shape()[c.axis(1)]) / static_cast<double>(block), c.axis(1));
}

Value less_zero_point(const Value& x, const Value& zero_point, DType dtype) {
  return zero_point ? cast(x, dtype) - cast(zero_point, dtype) : cast(x, dtype);
}

Value round_into(DType dtype, const Value& steps, const Value& zero_point) {
  const Value rounded = call("_npi_rint", {steps});
  const double lowest = dtype == DType::uint8 ? 0 : -128;
  return clip(zero_point ? rounded + cast(zero_point, rounded.dtype()) : rounded, lowest, lowest + 255);
}

DType quantized_dtype(const OnnxNode& node, DType of_zero_point) {
  const DType dtype = node.has(2) ? of_zero_point : node.dtype("output_dtype", DType::uint8);
  require(dtype != DType::int32, "libmx quantises only to 8 bits");
  return dtype;
}

Value quantize(const OnnxCall& c) {
  const DType precision = c.dtype("precision", c.given[c.slot_of(1)].dtype());
  const Value steps = cast(c[0], precision) / cast(spread_over(c, c[1]), precision);
  const Value zero_point = c.has(2) ? spread_over(c, c[2]) : Value();
  return round_into(quantized_dtype(c, zero_point ? zero_point.dtype() : DType::unknown),
                    cast(steps, DType::float32), zero_point);
}

Values quantize_by_range(const OnnxCall& c) {
  const Value lowest = call("_np_min", c.in, {{"initial", 0}});
  const Value width = call("_np_max", c.in, {{"initial", 0}}) - lowest;
  const Value scale = select(width, width / 255, scalar_like(width, 1));
  const Value zero_point = round_into(DType::uint8, -lowest / scale, {});
  return {round_into(DType::uint8, c[0] / scale, zero_point), scale, zero_point};
}

// A vector of them is for the rows of the left operand.
Value for_rows(const Value& factors) {
  return factors && factors.rank() == 1 ? with_unit_axis(factors, 1) : factors;
}

Value integer_product(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero) {
  return multiply_matrices(less_zero_point(a, a.rank() > 1 ? for_rows(a_zero) : a_zero, DType::float64),
                           less_zero_point(b, b_zero, DType::float64));
}

Value integer_convolution(const OnnxCall& c, const Value& x_zero, const Value& weight,
                          const Value& weight_zero) {
  const Value by_filter =
      weight_zero && weight.rank() > 0 ? along_axis(weight_zero, 0, weight.rank()) : Value();
  return convolve_as_onnx(
      c, {less_zero_point(c[0], x_zero, DType::float64), less_zero_point(weight, by_filter, DType::float64)});
}

/// For the QLinear operators, whose inputs 6 and 7 are the scale and the zero point of the result.
Value requantize(const OnnxCall& c, const Value& sums, const Value& scales) {
  return round_into(c[7].dtype(), sums * cast(scales / c[6], DType::float64), c[7]);
}

const Family family([] {
  const auto int32s = [](const OnnxDTypes& /*t*/) { return DType::int32; };
  const auto like_zero_point = [](const OnnxDTypes& t) { return t[7]; };
  const auto window = {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"};
  onnx("QuantizeLinear", quantize)
      .inputs(3)
      .attributes({"axis", "block_size", "output_dtype", "precision", "saturate"})
      .gives([](const OnnxDTypes& t) { return quantized_dtype(t, t.has(2) ? t[2] : DType::unknown); });
  onnx("DequantizeLinear",
       [](const OnnxCall& c) {
         return less_zero_point(c[0], c.has(2) ? spread_over(c, c[2]) : Value(), c[1].dtype()) *
                spread_over(c, c[1]);
       })
      .inputs(3)
      .attributes({"axis", "block_size", "output_dtype"})
      .gives([](const OnnxDTypes& t) { return t.dtype("output_dtype", t[1]); });
  onnx("DynamicQuantizeLinear", quantize_by_range).gives([](const OnnxDTypes& t) {
    return t.output == 1 ? DType::float32 : DType::uint8;
  });
  onnx("MatMulInteger",
       [](const OnnxCall& c) { return integer_product(c[0], c.optional(2), c[1], c.optional(3)); })
      .inputs(4)
      .gives(int32s);
  onnx("ConvInteger",
       [](const OnnxCall& c) { return integer_convolution(c, c.optional(2), c[1], c.optional(3)); })
      .inputs(4)
      .attributes(window)
      .gives(int32s);
  onnx("QLinearMatMul",
       [](const OnnxCall& c) {
         return requantize(c, integer_product(c[0], c[2], c[3], c[5]), for_rows(c[1]) * c[4]);
       })
      .inputs(8)
      .gives(like_zero_point);
  onnx("QLinearConv",
       [](const OnnxCall& c) {
         Value sums = integer_convolution(c, c[2], c[3], c[5]);
         if (c.has(8)) sums = sums + along_axis(cast(c[8], DType::float64), 1, sums.rank());
         return requantize(c, sums, c[1] * along_axis(c[4], 1, sums.rank()));
       })
      .inputs(9)
      .attributes(window)
      .gives(like_zero_point);
});

}  // namespace
}  // namespace mx

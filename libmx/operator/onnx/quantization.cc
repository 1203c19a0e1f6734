#include "convolution/convolve.h"
#include "declare_onnx.h"

namespace mx {
namespace {

/// A scale or a zero point for all of `x`, for each entry of an axis, or for each block of entries.
Value spread_over(const OnnxCall& c, int position) {
  const Value factors = c.optional(position);
  if (!factors || factors.rank() == 0) return factors;
  const int64_t block = c.integer("block_size", 0);
  if (block <= 0)
    return factors.shape().elements() == 1 ? reshape(factors, {})
                                           : along_axis(factors, c.axis(1), c[0].rank());
  return take(factors, iota(c.graph, c[0].shape()[c.axis(1)]) / static_cast<double>(block), c.axis(1));
}

DType quantized_dtype(const OnnxNode& node, DType of_zero_point) {
  const DType dtype = node.has(2) ? of_zero_point : node.dtype("output_dtype", DType::uint8);
  require(dtype != DType::int32, "libmx quantises only to 8 bits");
  return dtype;
}

Value as_float32(const Value& x) { return cast(x, DType::float32); }

Value quantize_linear(const OnnxCall& c) {
  const Value zero_point = c.has(2) ? spread_over(c, 2) : full(c.graph, {}, quantized_dtype(c, {}), 0);
  const DType precision = c.dtype("precision", c.given[c.slot_of(1)].dtype());
  if (precision == DType::float32)
    return quantize(as_float32(c[0]), {as_float32(spread_over(c, 1)), zero_point});
  const Value steps = as_float32(cast(c[0], precision) / cast(spread_over(c, 1), precision));
  return quantize(steps, {scalar_like(steps, 1), zero_point});
}

Values quantize_by_range(const OnnxCall& c) {
  const Value x = as_float32(c[0]);
  const Coding coding = coding_for(x);
  return {quantize(x, coding), coding.scale, coding.zero_point};
}

// A vector of them is for the rows of the left operand.
Value for_rows(const Value& factors) {
  return factors && factors.rank() == 1 ? with_unit_axis(factors, 1) : factors;
}

Value integer_matmul(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero) {
  const bool has_one_zero = !a_zero || a_zero.rank() == 0 || a_zero.shape().elements() == 1;
  if (b.rank() == 2 && has_one_zero && (!b_zero || b_zero.rank() <= 1))
    return integer_dense({a, a_zero, transpose(b, {1, 0}), b_zero});
  // The other forms are rare, and exact in float64 too.
  const auto centred = [](const Value& x, const Value& zero_point) {
    return zero_point ? cast(x, DType::float64) - cast(zero_point, DType::float64) : cast(x, DType::float64);
  };
  return multiply_matrices(centred(a, a.rank() > 1 ? for_rows(a_zero) : a_zero), centred(b, b_zero));
}

/// For the QLinear operators, whose inputs 6 and 7 are the scale and the zero point of the result.
Value requantize(const OnnxCall& c, const Value& x) { return quantize(x, {as_float32(c[6]), c[7]}); }

Value linear_convolution(const OnnxCall& c) {
  const Value scales = as_float32(c[1] * c[4]);
  return convolve_as_onnx(c, c[3], [&](const FilterWindow& window, const Value& images) {
    const Value sums = dequantize(integer_convolve(window, {images, c[2], c[3], c[5]}), {scales});
    return requantize(c, c.has(8) ? sums + dequantize(c[8], {scales}) : sums);
  });
}

const Family family([] {
  const auto int32s = [](const OnnxDTypes& /*t*/) { return DType::int32; };
  const auto window = {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"};
  onnx("QuantizeLinear",
       {.inputs = 3,
        .attributes = {"axis", "block_size", "output_dtype", "precision", "saturate"},
        .gives = [](const OnnxDTypes& t) { return quantized_dtype(t, t.has(2) ? t[2] : DType::unknown); }},
       quantize_linear);
  onnx(
      "DequantizeLinear",
      {.inputs = 3,
       .attributes = {"axis", "block_size", "output_dtype"},
       .gives = [](const OnnxDTypes& t) { return t.dtype("output_dtype", t[1]); }},
      [](const OnnxCall& c) { return dequantize(c[0], {as_float32(spread_over(c, 1)), spread_over(c, 2)}); });
  onnx("DynamicQuantizeLinear",
       {.gives = [](const OnnxDTypes& t) { return t.output == 1 ? DType::float32 : DType::uint8; }},
       quantize_by_range);
  onnx("MatMulInteger", {.inputs = 4, .gives = int32s},
       [](const OnnxCall& c) { return integer_matmul(c[0], c.optional(2), c[1], c.optional(3)); });
  onnx("ConvInteger", {.inputs = 4, .attributes = window, .gives = int32s}, [](const OnnxCall& c) {
    return convolve_as_onnx(c, c[1], [&](const FilterWindow& filter, const Value& images) {
      return integer_convolve(filter, {images, c.optional(2), c[1], c.optional(3)});
    });
  });
  onnx("QLinearMatMul", {.inputs = 8, .gives = like_input<7>}, [](const OnnxCall& c) {
    const Value sums = integer_matmul(c[0], c[2], c[3], c[5]);
    return requantize(c, dequantize(sums, {as_float32(for_rows(c[1]) * c[4])}));
  });
  onnx("QLinearConv", {.inputs = 9, .attributes = window, .gives = like_input<7>}, linear_convolution);
});

}  // namespace
}  // namespace mx

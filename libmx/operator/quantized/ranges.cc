#include <cmath>
#include <numeric>

#include "mx/operator/declare.h"
#include "mx/operator/quantized_ranges.h"

namespace mx {
namespace {

// An empty range would divide by zero, and a tiny one would make the product of two scales subnormal.
constexpr double smallest_limit = 1e-12;
constexpr double largest_float_in_int32 = 2147483520;

// Unlike `reshape`, this does not ask for the shape of a range that was measured on resizable data.
Value one_float(const Value& x, const Shape& shape) {
  return call("_internal_reshape", {cast(x, DType::float32)}, {{"shape", shape}});
}

Value step_for(const Value& limit, DType dtype, Levels levels) {
  const double extension = levels == Levels::extended ? 0.5 : 0;
  const double last = dtype == DType::int32   ? std::numeric_limits<int32_t>::max()
                      : dtype == DType::uint8 ? 255 + extension
                                              : 127 + extension;
  return call("_maximum_scalar", {limit}, {{"scalar", smallest_limit}}) / last;
}

}  // namespace

Ranged Ranged::of(const Call& c, int integers, int range) {
  const auto end = [&](int input) {
    return c.in[input].rank() == 1 ? cast(c.in[input], DType::float32) : one_float(c.in[input], {1});
  };
  return {c.in[integers], end(range), end(range + 1)};
}

Ranged Ranged::encode(const Value& x, DType dtype, const Value& low, const Value& high, Levels levels) {
  const Value step = one_float(step_for(Ranged{{}, low, high}.limit(), dtype, levels), {});
  if (is_byte(dtype)) return {quantize(x, {step, full(x.graph(), {}, dtype, 0)}), low, high};
  const Value steps =
      clip(call("round", {x / cast(step, x.dtype())}), -largest_float_in_int32, largest_float_in_int32);
  return {cast(steps, dtype), low, high};
}

Value Ranged::decode(Levels levels) const { return dequantize(integers, {step(levels)}); }

Value Ranged::limit() const { return call("broadcast_maximum", {call("abs", {low}), call("abs", {high})}); }

Value Ranged::step(Levels levels) const { return one_float(step_for(limit(), integers.dtype(), levels), {}); }

Value rounded_by_channel(const Value& weight) {
  const Value limits =
      call("max", {call("abs", {weight})}, {{"axis", 0}, {"exclude", true}, {"keepdims", true}});
  const Coding coding{step_for(limits, DType::int8, Levels::extended),
                      full(weight.graph(), {}, DType::int8, 0)};
  return dequantize(quantize(weight, coding), coding);
}

void Calibration::fields(Fields& f, bool is_listed) {
  f("min_calib_range", low, "The lowest value of the result that calibration found.").listed_if(is_listed);
  f("max_calib_range", high, "The highest value of the result that calibration found.").listed_if(is_listed);
}

void Calibration::validate() const {
  require(low.has_value() == high.has_value(), "min_calib_range and max_calib_range must be given together");
  if (!low || !high) return;
  require(std::isfinite(*low) && std::isfinite(*high) && *low <= *high, "the calibrated range is from ", *low,
          " to ", *high, ", but must be finite and must not fall");
}

Ranged Calibration::range_for(const Value& x) const {
  // A reduction that keeps its axes takes data in any layout.
  const auto end = [&](const std::optional<float>& calibrated, const char* reduction) {
    return calibrated ? full(x.graph(), {1}, DType::float32, *calibrated)
                      : one_float(call(reduction, {x}, {{"keepdims", true}}), {1});
  };
  return {{}, end(low, "min"), end(high, "max")};
}

Ranged Calibration::encode(const Value& x, DType dtype) const {
  const Ranged range = range_for(x);
  return Ranged::encode(x, dtype, range.low, range.high);
}

void add_range_ports(Ports& p, const std::string& low, const std::string& high) {
  p.input(low, "The lowest float that the integers stand for.");
  p.input(high, "The highest float that the integers stand for.");
}

void add_ranged_outputs(Ports& p) {
  for (const char* name : {"output", "min_output", "max_output"}) p.output(name);
}

void infer_range_shapes(Inference& io, int first_range) {
  for (int input = first_range; input < io.input_count(); ++input) {
    const Shape& shape = io.partial_input(input);
    if (!shape.is_known()) io.expect_input(input, {1});
    require(shape.elements() == 1, io.input_name(input), " has shape ", shape, ", but must have one element");
  }
  for (int output = 1; output < io.output_count(); ++output) io.set_output(output, {1});
}

void infer_range_dtypes(Inference& io, int first_range, DType result) {
  for (int input = first_range; input < io.input_count(); ++input) assume_dtype(io, input, DType::float32);
  io.set_output_dtype(0, result);
  for (int output = 1; output < io.output_count(); ++output) io.set_output_dtype(output, DType::float32);
}

void check_bytes(const Inference& io, int input) {
  const DType dtype = io.dtype(input);
  require(dtype == DType::unknown || is_byte(dtype), io.input_name(input), " has dtype ", dtype,
          ", but must be int8 or uint8");
}

void assume_dtype(Inference& io, int input, DType dtype) {
  if (io.dtype(input) == DType::unknown) io.expect_dtype(input, dtype);
}

void infer_shapes_like(Inference& io, const Operator& op, std::span<const int> inputs) {
  std::vector<TensorType> operands;
  for (const int input : inputs)
    operands.push_back({input == result_so_far ? io.partial_output(0) : io.partial_input(input)});
  std::vector<TensorType> results(op.outputs().size());
  results[0].shape = io.partial_output(0);
  Inference(op, operands, results).infer_shapes();
  for (size_t operand = 0; operand < inputs.size(); ++operand) {
    if (inputs[operand] != result_so_far) io.expect_input(inputs[operand], operands[operand].shape);
  }
  io.set_output(0, results[0].shape);
}

void infer_shapes_like(Inference& io, const Operator& op) {
  std::vector<int> leading(op.inputs().size());
  std::iota(leading.begin(), leading.end(), 0);
  infer_shapes_like(io, op, leading);
}

}  // namespace mx

#include "mx/graph/registry.h"
#include "mx/operator/declare.h"
#include "mx/operator/quantized_ranges.h"

/// \file
/// MXNet's operators that add, multiply or join 8-bit integers of different ranges.

namespace mx {
namespace {

// uint8 if all of the first `count` inputs are, int8 if only some are, and unknown until all are known.
DType common_byte_dtype(const Inference& io, int count) {
  DType common = DType::uint8;
  for (int input = 0; input < count; ++input) {
    check_bytes(io, input);
    if (common != DType::unknown && io.dtype(input) != DType::uint8) common = io.dtype(input);
  }
  return common;
}

struct RangedPair {
  Calibration calibration;

  void validate() const { calibration.validate(); }

  static void add_inputs(Ports& p) {
    for (const char* name : {"lhs", "rhs"}) p.input(name, "Of dtype int8 or uint8.");
    add_range_ports(p, "lhs_min", "lhs_max");
    add_range_ports(p, "rhs_min", "rhs_max");
  }

  void infer(Inference& io) const {
    io.same_shape(2);
    infer_range_shapes(io, 2);
  }
};

struct RangedSum : RangedPair {
  void fields(Fields& f) { calibration.fields(f); }

  void ports(Ports& p) const {
    add_inputs(p);
    for (InputPort& port : p.inputs) port.listed_last();
    add_ranged_outputs(p);
  }

  void infer_dtypes(Inference& io) const {
    const DType common = common_byte_dtype(io, 2);
    infer_range_dtypes(io, 2, calibration ? common : DType::int32);
  }

  Values expand(const Call& c) const {
    const Ranged a = Ranged::of(c, 0, 2);
    const Ranged b = Ranged::of(c, 1, 4);
    const DType narrow = c.in[0].dtype() == c.in[1].dtype() ? c.in[0].dtype() : DType::int8;
    if (calibration) return calibration.encode(a.decode() + b.decode(), narrow).outputs();
    // float32 has fewer digits than the result.
    const auto wide = [](const Ranged& x) {
      return cast(x.integers, DType::float64) * cast(x.step(), DType::float64);
    };
    const Value limit = a.limit() + b.limit();
    return Ranged::encode(wide(a) + wide(b), DType::int32, -limit, limit).outputs();
  }
};

struct RangedMultiplication : RangedPair {
  bool gives_floats = false;

  void fields(Fields& f) {
    calibration.fields(f);
    f("enable_float_output", gives_floats, "Return floats, and no range.");
  }

  void ports(Ports& p) const {
    add_inputs(p);
    if (!gives_floats) add_ranged_outputs(p);
  }

  void infer_dtypes(Inference& io) const {
    for (const int input : {0, 1}) check_bytes(io, input);
    const DType of_integers = calibration ? DType::int8 : DType::int32;
    infer_range_dtypes(io, 2, gives_floats ? DType::float32 : of_integers);
  }

  Values expand(const Call& c) const {
    const Ranged a = Ranged::of(c, 0, 2);
    const Ranged b = Ranged::of(c, 1, 4);
    if (gives_floats) return {a.decode() * b.decode()};
    if (calibration) return calibration.encode(a.decode() * b.decode(), DType::int8).outputs();
    const Value limit =
        a.step(Levels::whole) * b.step(Levels::whole) * full(c.graph, {1}, DType::float32, INT32_MAX);
    return {cast(a.integers, DType::int32) * cast(b.integers, DType::int32), -limit, limit};
  }
};

struct RangedConcat {
  int num_args = 1;
  int dim = 1;
  OperatorRef of_floats;

  void fields(Fields& f) {
    f("num_args", num_args, "Number of arrays to join.").required().at_least(1);
    f("dim", dim, "Axis to join along.");
  }

  void validate() { of_floats = Registry::get().at("Concat").create({{"num_args", num_args}, {"dim", dim}}); }

  void ports(Ports& p) const {
    p.variadic("data", int64_t{3} * num_args, "The arrays, and then the two ends of the range of each.");
    add_ranged_outputs(p);
  }

  void infer(Inference& io) const {
    infer_range_shapes(io, num_args);
    infer_shapes_like(io, *of_floats);
  }

  void infer_dtypes(Inference& io) const {
    infer_range_dtypes(io, num_args, common_byte_dtype(io, num_args));
  }

  Values expand(const Call& c) const {
    std::vector<Ranged> parts;
    DType dtype = DType::uint8;
    Value low = full(c.graph, {1}, DType::float32, 0);
    Value high = low;
    for (int input = 0; input < num_args; ++input) {
      const Ranged& part = parts.emplace_back(Ranged::of(c, input, num_args + (2 * input)));
      if (part.integers.dtype() == DType::int8) dtype = DType::int8;
      low = call("broadcast_minimum", {low, part.low});
      high = call("broadcast_maximum", {high, part.high});
    }
    Values rescaled;
    for (const Ranged& part : parts)
      rescaled.push_back(Ranged::encode(part.decode(), dtype, low, high).integers);
    return {concat(rescaled, dim), low, high};
  }
};

const Family family([] {
  declare<RangedSum>("_contrib_quantized_elemwise_add",
                     "The sum of two arrays of 8-bit integers, and its range. It has 8 bits if that is "
                     "calibrated, and is otherwise int32.");
  declare<RangedMultiplication>("_contrib_quantized_elemwise_mul",
                                "The product of two arrays of 8-bit integers, and its range. It is int8 if "
                                "that is calibrated, and otherwise int32.");
  declare<RangedConcat>("_contrib_quantized_concat",
                        "Joins arrays of 8-bit integers, in a range that covers all of theirs.")
      .counted_by("num_args");
});

}  // namespace
}  // namespace mx

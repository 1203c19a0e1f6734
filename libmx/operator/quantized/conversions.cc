#include "mx/operator/declare.h"
#include "mx/operator/quantized_ranges.h"

/// \file
/// MXNet's operators that convert between floats and integers with a range.

namespace mx {
namespace {

/// A conversion to 8 bits.
struct ToBytes {
  enum class OutType : uint8_t { int8, uint8, automatic };

  OutType out_type = OutType::int8;
  Calibration calibration;

  void fields(Fields& f) {
    f.choice("out_type", out_type, {"int8", "uint8", "auto"},
             "auto is uint8 for a calibrated range without negative values, and otherwise int8.");
    calibration.fields(f);
  }
  void validate() const { calibration.validate(); }

  DType dtype() const {
    const bool is_unsigned =
        out_type == OutType::automatic ? calibration.low >= 0 : out_type == OutType::uint8;
    return is_unsigned ? DType::uint8 : DType::int8;
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    infer_range_shapes(io, 1);
  }

  void infer_dtypes(Inference& io) const {
    assume_dtype(io, 0, DType::float32);
    infer_range_dtypes(io, 1, dtype());
  }

  Values encode(const Value& x, const Ranged& range, Levels levels) const {
    const Ranged result = Ranged::encode(x, dtype(), range.low, range.high, levels);
    if (dtype() == DType::uint8) return result.outputs();
    return {result.integers, -range.limit(), range.limit()};
  }
};

struct QuantizeToRange : ToBytes {
  QuantizeToRange() { out_type = OutType::uint8; }

  void fields(Fields& f) { f.choice("out_type", out_type, {"int8", "uint8"}, "The dtype of the result."); }
  void ports(Ports& p) const {
    p.input("data");
    add_range_ports(p, "min_range", "max_range");
    p.numbered_outputs(3);
  }
  Values expand(const Call& c) const {
    return encode(cast(c.in[0], DType::float32), Ranged::of(c, 0, 1), Levels::whole);
  }
};

struct QuantizeByCalibration : ToBytes {
  void ports(Ports& p) const {
    p.input("data", "Floats, or 8-bit integers that are quantised already.");
    p.numbered_outputs(3);
  }

  Values expand(const Call& c) const {
    const Value& x = c.in[0];
    if (!is_byte(x.dtype())) {
      const Value floats = cast(x, DType::float32);
      return encode(floats, calibration.range_for(floats), Levels::extended);
    }
    // Without calibration, each integer stands for itself.
    const Calibration own = x.dtype() == DType::uint8 ? Calibration{0, 255.5} : Calibration{-127.5, 127.5};
    Ranged given = (calibration ? calibration : own).range_for(x);
    given.integers = x;
    return x.dtype() == dtype() ? given.outputs() : encode(given.decode(), given, Levels::extended);
  }
};

struct Requantize : ToBytes {
  void ports(Ports& p) const {
    p.input("data", "Integers, usually int32.");
    add_range_ports(p, "min_range", "max_range");
    p.numbered_outputs(3);
  }

  void infer_dtypes(Inference& io) const {
    if (!is_byte(io.dtype(0))) io.expect_dtype(0, DType::int32);
    infer_range_dtypes(io, 1, dtype());
  }

  Values expand(const Call& c) const {
    const Value floats = Ranged::of(c, 0, 1).decode();
    const Ranged range = calibration.range_for(floats);
    return encode(floats, {{}, full(c.graph, {1}, DType::float32, 0), range.limit()}, Levels::whole);
  }
};

struct QuantizeWithShift : ToBytes {
  QuantizeWithShift() { out_type = OutType::uint8; }

  void fields(Fields& f) { calibration.fields(f); }
  void ports(Ports& p) const {
    p.input("data");
    for (const char* name : {"output", "scale", "shift"}) p.output(name);
  }

  Values expand(const Call& c) const {
    const Value x = cast(c.in[0], DType::float32);
    const Ranged range = calibration.range_for(x);
    const Value width = range.high - range.low;
    const Value scale = 255 / select(width, width, scalar_like(x, 1));
    const Value shift = 255 - (range.high * scale);
    const Value steps = (x * reshape(scale, {})) + reshape(shift, {});
    return {quantize(steps, {scalar_like(x, 1), full(c.graph, {}, DType::uint8, 0)}), scale, shift};
  }
};

struct DequantizeRange {
  enum class OutType : uint8_t { float32 };

  OutType out_type = OutType::float32;

  void fields(Fields& f) { f.choice("out_type", out_type, {"float32"}, "The dtype of the result."); }
  void ports(Ports& p) const {
    p.input("data", "Of dtype int8, uint8 or int32.");
    add_range_ports(p, "min_range", "max_range");
  }
  void infer(Inference& io) const { ToBytes().infer(io); }
  void infer_dtypes(Inference& io) const {
    if (io.dtype(0) != DType::int32) check_bytes(io, 0);
    infer_range_dtypes(io, 1, DType::float32);
  }
  Value expand(const Call& c) const { return Ranged::of(c, 0, 1).decode(); }
};

const Family family([] {
  declare<QuantizeToRange>(
      "_contrib_quantize",
      "Rounds floats to 8 bits, so that the end of the range that is further from zero becomes 127 or 255. "
      "Returns the integers and their range.");
  declare<QuantizeByCalibration>(
      "_contrib_quantize_v2",
      "Rounds floats to 8 bits, for the calibrated range or else that of the data. Returns the integers and "
      "their range.");
  declare<Requantize>("_contrib_requantize",
                      "Rounds int32 with a range to 8 bits, for the calibrated range or else that of the "
                      "data. Returns the integers and their range.");
  declare<QuantizeWithShift>(
      "_contrib_quantize_asym",
      "Rounds `data * scale + shift` to uint8, so that the calibrated range, or else that of the data, "
      "becomes 0 to 255. Returns the integers, the scale and the shift.");
  declare<DequantizeRange>("_contrib_dequantize", "The floats that integers with a range stand for.");
});

}  // namespace
}  // namespace mx

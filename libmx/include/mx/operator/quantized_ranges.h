#pragma once

#include "mx/operator/quantized.h"

/// \file
/// What MXNet's quantised operators share. They pass integers with the lowest and the highest float that
/// those stand for. There is no zero point: the end that is further from zero decides the scale.

namespace mx {

/// The integer that stands for the end of the range. MXNet's operators differ in this, and its files have
/// been calibrated with that.
enum class Levels : uint8_t {
  whole,    ///< 127 or 255
  extended  ///< 127.5 or 255.5
};

struct Ranged {
  Value integers;
  Value low;
  Value high;

  /// The input `integers`, whose range is in the inputs `range` and `range + 1`.
  static Ranged of(const Call& c, int integers, int range);
  /// Rounds `x` to uint8, int8 or int32, and saturates.
  static Ranged encode(const Value& x, DType dtype, const Value& low, const Value& high,
                       Levels levels = Levels::extended);

  Value decode(Levels levels = Levels::extended) const;
  /// The larger magnitude of the two ends.
  Value limit() const;
  /// What the integer 1 stands for.
  Value step(Levels levels = Levels::extended) const;
  Values outputs() const { return {integers, low, high}; }
};

/// `weight` as int8 can hold it, with a scale for each entry of its first axis.
Value rounded_by_channel(const Value& weight);

/// The range of a result, if it was measured beforehand.
struct Calibration {
  std::optional<float> low;
  std::optional<float> high;

  void fields(Fields& f, bool is_listed = true);
  void validate() const;
  explicit operator bool() const { return low.has_value(); }

  /// The calibrated range, or else that of `x`, in a Ranged without integers.
  Ranged range_for(const Value& x) const;
  Ranged encode(const Value& x, DType dtype) const;
};

void add_range_ports(Ports& p, const std::string& low, const std::string& high);
void add_ranged_outputs(Ports& p);

/// For operators whose inputs from `first_range` on, and whose outputs after the first, are ends of ranges.
void infer_range_shapes(Inference& io, int first_range);
void infer_range_dtypes(Inference& io, int first_range, DType result);

/// Fails if an input is known to be neither int8 nor uint8.
void check_bytes(const Inference& io, int input);
/// Gives an input that dtype, unless it has one.
void assume_dtype(Inference& io, int input, DType dtype);

/// In a list of inputs, stands for the result.
inline constexpr int result_so_far = -1;
/// Applies the shape rule of `op` to those of the inputs, and to the first output.
void infer_shapes_like(Inference& io, const Operator& op, std::span<const int> inputs);
/// The same for the leading inputs.
void infer_shapes_like(Inference& io, const Operator& op);

}  // namespace mx

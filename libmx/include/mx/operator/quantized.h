#pragma once

#include "mx/graph/operator.h"

/// \file
/// The primitives of 8-bit arithmetic. A quantised layer is written as `dequantize`, a float layer and
/// `quantize`; in inference, the CPU's passes then choose integer kernels for it.

namespace mx {

/// An integer stands for `(integer - zero_point) * scale`. Both broadcast over the array. The scale is
/// float32, and the zero point has the integers' dtype.
struct Coding {
  Value scale;
  Value zero_point;

  explicit operator bool() const { return static_cast<bool>(scale); }
};

struct Quantized {
  Value integers;
  Coding coding;

  explicit operator bool() const { return static_cast<bool>(integers); }
};

/// The steps of the next two functions, whose inputs are the data, the scale and the zero point.
inline constexpr const char* quantize_name = "_internal_quantize";
inline constexpr const char* dequantize_name = "_internal_dequantize";

inline bool is_byte(DType dtype) { return dtype == DType::uint8 || dtype == DType::int8; }

/// From float32 to uint8 or int8. It rounds halves to even, and saturates.
Value quantize(const Value& x, const Coding& coding);
/// To float32. The integers may also be int32, and the zero point may be empty.
Value dequantize(const Value& integers, const Coding& coding);
/// The coding in uint8 that just covers the values of `x` and zero.
Coding coding_for(const Value& x);

/// The operands of an integer product, each uint8 or int8. The data have one zero point, and the weight one
/// or one for each entry of its first axis. An empty one is 0.
struct IntegerFactors {
  Value data;
  Value data_zero_point;
  Value weight;
  Value weight_zero_point;
};

/// The exact int32 sums of a dense layer, whose weight is (outputs, length of the data's last axis).
Value integer_dense(const IntegerFactors& factors);

/// The float32 result of `op` from integer kernels, if it is a convolution or a dense layer that they can
/// run; otherwise empty. The scales and zero points are scalars, or vectors for the weight.
Value multiply_integers(const Operator& op, const Quantized& data, const Quantized& weight,
                        const Value& bias);
/// The same for pooling.
Value pool_integers(const Operator& op, const Quantized& images);

}  // namespace mx

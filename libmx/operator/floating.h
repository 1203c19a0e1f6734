#pragma once

#include "mx/operator/declare.h"

namespace mx {

/// Fails unless an input is floating-point or still of unknown dtype.
inline void require_floating(const Inference& io, int input) {
  require(io.dtype(input) == DType::unknown || is_floating(io.dtype(input)), io.input_name(input),
          " has dtype ", io.dtype(input), ", but must have a floating-point dtype");
}

/// The dtype rule of operators that mean nothing for integers: that of the ports, with floats in input 0.
inline void infer_floating_dtypes(Inference& io) {
  io.dtypes_by_ports();
  require_floating(io, 0);
}

/// `x` as float32 or float64, for steps whose results 16 bits or integers could not hold.
inline Value as_floating(const Value& x) {
  return cast(x, compute_dtype(x.dtype()) == DType::float32 ? DType::float32 : DType::float64);
}

}  // namespace mx

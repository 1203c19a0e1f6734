#pragma once

#include "mx/operator/declare.h"

namespace mx {

/// The dtype rule of operators that mean nothing for integers: that of the ports, with floats in input 0.
inline void infer_floating_dtypes(Inference& io) {
  io.dtypes_by_ports();
  require(io.dtype(0) == DType::unknown || is_floating(io.dtype(0)), io.input_name(0), " has dtype ",
          io.dtype(0), ", but must have a floating-point dtype");
}

/// `x` as float32 or float64, for steps whose results 16 bits or integers could not hold.
inline Value as_floating(const Value& x) {
  return cast(x, compute_dtype(x.dtype()) == DType::float32 ? DType::float32 : DType::float64);
}

}  // namespace mx

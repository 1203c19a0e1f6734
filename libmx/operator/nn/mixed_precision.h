#pragma once

#include <cmath>

#include "floating.h"
#include "mx/graph/registry.h"

namespace mx {

inline bool has_16_bits(const Value& x) { return is_floating(x.dtype()) && size_of(x.dtype()) == 2; }

/// Whether the rounding of a stored mean matters beside the deviation, so that a gradient must make up for
/// it.
template <class T>
bool is_far_from_zero(T mean, T inverse_deviation) {
  return std::abs(mean) * inverse_deviation > 64;
}

/// The dtype rule of kernels that convert whatever they get. The first `maps` outputs have the dtype of input
/// 0. The rest are statistics, which 16 bits would hold too coarsely.
inline void infer_mixed_dtypes(Inference& io, int maps) {
  const DType dtype = io.dtype(0);
  if (dtype == DType::unknown) return;
  require_floating(io, 0);
  for (int output = 0; output < io.output_count(); ++output)
    io.set_output_dtype(output, output < maps ? dtype : compute_dtype(dtype));
}

/// All inputs in the dtype that input 0 is computed in.
inline Values widened(Values inputs) {
  const DType precise = compute_dtype(inputs[0].dtype());
  for (Value& input : inputs) input = cast(input, precise);
  return inputs;
}

/// The broadcasting operator `name` on 16-bit data and wider statistics. Its kernel converts a tile at a
/// time.
struct MixedElementwise {
  const char* name = "";

  void infer(Inference& io) const { plain()->infer(io); }
  void infer_dtypes(Inference& io) const { infer_mixed_dtypes(io, 1); }
  void run(const KernelCall& call) const { plain()->run(call); }
  Value expand(const Call& c) const { return cast(call(name, widened(c.in)), c.in[0].dtype()); }

  OperatorRef plain() const { return Registry::get().at(name).create({}); }
};

}  // namespace mx

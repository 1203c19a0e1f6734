#pragma once

#include "mx/operator/kernel_call.h"

namespace mx {

/// Calls `kernel` on slabs of the lines of `split`, with every operand converted to `dtype`. The inputs in
/// `shared` serve all lines; the other operands have the leading axes of input 0.
void for_each_slab(const KernelCall& call, AxisSplit split, DType dtype, std::initializer_list<size_t> shared,
                   FunctionRef<void(const KernelCall&, AxisSplit)> kernel);

/// Runs `op.compute_lines<T>(call, split)`, a kernel on the lines along `axis` of input 0, in float or
/// double.
template <class Op>
void run_on_lines(const Op& op, const KernelCall& call, int axis, std::initializer_list<size_t> shared = {}) {
  const View& data = call.in[0];
  const bool is_single = compute_dtype(data.dtype) == DType::float32;
  const auto kernel = [&](const KernelCall& slab, AxisSplit split) {
    is_single ? op.template compute_lines<float>(slab, split)
              : op.template compute_lines<double>(slab, split);
  };
  for_each_slab(call, {data.shape, data.shape.axis(axis)}, is_single ? DType::float32 : DType::float64,
                shared, kernel);
}

}  // namespace mx

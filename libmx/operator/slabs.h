#pragma once

#include "mx/graph/kernel_call.h"

namespace mx {

/// Calls `kernel` on slabs of the lines of `split`, with every operand converted to `dtype`. The inputs in
/// `shared` serve all lines. The other operands differ from input 0 at most in the length of a line.
void for_each_slab(const KernelCall& call, AxisSplit split, DType dtype, std::initializer_list<size_t> shared,
                   FunctionRef<void(const KernelCall&, AxisSplit)> kernel);

/// The same in the float or double that input 0 calls for: `kernel.template operator()<T>(slab, split)`.
template <class Kernel>
void for_each_slab(const KernelCall& call, AxisSplit split, std::initializer_list<size_t> shared,
                   const Kernel& kernel) {
  const bool is_single = compute_dtype(call.in[0].dtype) == DType::float32;
  for_each_slab(call, split, is_single ? DType::float32 : DType::float64, shared,
                [&](const KernelCall& slab, AxisSplit lines) {
                  is_single ? kernel.template operator()<float>(slab, lines)
                            : kernel.template operator()<double>(slab, lines);
                });
}

/// Runs `op.compute_lines<T>(call, split)`, a kernel on the lines along `axis` of input 0. An array
/// without axes is one line.
template <class Op>
void run_on_lines(const Op& op, const KernelCall& call, int axis, std::initializer_list<size_t> shared = {}) {
  const Shape shape = call.in[0].shape.empty() ? Shape{1} : call.in[0].shape;
  for_each_slab(
      call, {shape, shape.axis(axis)}, shared,
      [&]<class T>(const KernelCall& slab, AxisSplit split) { op.template compute_lines<T>(slab, split); });
}

}  // namespace mx

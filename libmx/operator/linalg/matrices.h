#pragma once

#include "floating.h"
#include "mx/common/shape_mode.h"
#include "mx/operator/declare.h"

/// \file
/// Shape rules and expressions for batches of matrices, which lie in the last two axes.

namespace mx {

/// The base of operators that make no sense for integers.
struct OnRealMatrices {
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }
};

/// The base of operators that give one number for each matrix.
struct OnePerMatrix : OnRealMatrices {
  bool gives_scalars = false;

  void validate() { gives_scalars = is_numpy_shape(); }
  void infer(Inference& io) const;
};

/// The shape of an input, which must be a batch of matrices.
const Shape& matrices_of(const Inference& io, int input);
const Shape& square_matrices_of(const Inference& io, int input);

/// The axes before the last two.
inline Shape batch_of(const Shape& matrices) { return matrices.part(0, matrices.rank() - 2); }

Value transposed(const Value& matrices);
/// One identity matrix of the size and dtype of `matrices`.
Value identity_like(const Value& matrices);
/// `matrices` with zeros above the diagonal, or below it.
Value triangle_of(const Value& matrices, bool is_lower = true);
/// `inverse(lower)` or its transpose, times `b`.
Value solve_lower(const Value& lower, const Value& b, bool is_transposed = false);

}  // namespace mx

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

/// The input "A", and numbered outputs.
void matrix_ports(Ports& p, int outputs);

/// Each takes the matrices "A", and is also called by its name without the first underscore.
template <class Op>
Declaration declare_linalg(const char* name, const char* doc, const Op& prototype = {}) {
  return declare(name, doc, prototype).aliases({name + 1}).inputs({"A"});
}

/// The shape of an input, which must be a batch of matrices.
inline const Shape& matrices_of(const Inference& io, int input) { return io.shape_of_at_least(input, 2); }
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
/// `x / divisor`, but 0 where that is 0. Among equal values the choice of vectors is arbitrary, so turning
/// them counts for nothing.
Value unless_zero(const Value& x, const Value& divisor);

}  // namespace mx

#pragma once

#include <cstdint>

#include "mx/kernels/destination.h"

namespace mx {

/// A row-major matrix in memory, possibly to be read transposed.
template <class T>
struct Matrix {
  const T* data;
  int64_t row_stride;
  bool is_transposed = false;
};

/// The sizes of a product: (rows, depth) times (depth, columns), after any transposing.
struct GemmSizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// `c = alpha * a * b + beta * c` for float or double. With `beta` zero, `c` is not read. Threaded.
template <class T>
void gemm(GemmSizes sizes, Matrix<T> a, Matrix<T> b, T* c, int64_t c_row_stride, T alpha = 1, T beta = 0);

/// `a * b` with a bias, a residual and an activation. Threaded.
void gemm(GemmSizes sizes, Matrix<float> a, Matrix<float> b, const Destination& to);

}  // namespace mx

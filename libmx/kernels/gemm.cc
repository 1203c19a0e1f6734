#include "mx/kernels/gemm.h"

#include <algorithm>
#include <limits>

#include "long_product.h"
#include "mx/common/error.h"
#include "mx/common/parallel.h"
#include "mx/common/shape.h"
#include "mx/kernels/blas.h"

namespace mx {
namespace {

template <class T>
void blas_gemm(GemmSizes sizes, Matrix<T> a, Matrix<T> b, T* c, int64_t c_row_stride, T alpha, T beta) {
  using Routine = void (*)(int, int, int, int, int, int, T, const T*, int, const T*, int, T, T*, int);
  static const auto routine =
      reinterpret_cast<Routine>(blas_routine(sizeof(T) == 4 ? "cblas_sgemm" : "cblas_dgemm"));
  constexpr int row_major = 101;
  const auto transposition = [](const Matrix<T>& matrix) { return matrix.is_transposed ? 112 : 111; };
  const auto narrow = [](int64_t size) {
    require(size <= std::numeric_limits<int>::max(), "a matrix side of ", size, " is more than BLAS allows");
    return static_cast<int>(size);
  };
  const BlasTurn turn;
  routine(row_major, transposition(a), transposition(b), narrow(sizes.rows), narrow(sizes.columns),
          narrow(sizes.depth), alpha, a.data, narrow(a.row_stride), b.data, narrow(b.row_stride), beta, c,
          narrow(c_row_stride));
}

// Each thread takes a band of the result's longer side.
template <class T>
void threaded_blas_gemm(GemmSizes sizes, Matrix<T> a, Matrix<T> b, T* c, int64_t c_row_stride, T alpha,
                        T beta) {
  constexpr int64_t band = 16;
  const bool splits_rows = sizes.rows >= sizes.columns;
  const int64_t side = std::max(sizes.rows, sizes.columns);
  const int64_t band_cost = std::min(sizes.rows, sizes.columns) * sizes.depth;
  parallel_for(ceil_div(side, band), band_cost, [&](int64_t first_band, int64_t end_band) {
    const int64_t begin = first_band * band;
    const int64_t count = std::min(side, end_band * band) - begin;
    Matrix<T> left = a;
    Matrix<T> right = b;
    if (splits_rows) {
      left.data += begin * (a.is_transposed ? 1 : a.row_stride);
      blas_gemm({count, sizes.columns, sizes.depth}, left, right, c + (begin * c_row_stride), c_row_stride,
                alpha, beta);
    } else {
      right.data += begin * (b.is_transposed ? b.row_stride : 1);
      blas_gemm({sizes.rows, count, sizes.depth}, left, right, c + begin, c_row_stride, alpha, beta);
    }
  });
}

}  // namespace

template <class T>
void gemm(GemmSizes sizes, Matrix<T> a, Matrix<T> b, T* c, int64_t c_row_stride, T alpha, T beta) {
  if (sizes.rows == 0 || sizes.columns == 0) return;
  if (sizes.depth == 0) {
    for (T* row = c; row != c + (sizes.rows * c_row_stride); row += c_row_stride) {
      std::transform(row, row + sizes.columns, row, [&](T old) { return beta == 0 ? T{0} : beta * old; });
    }
    return;
  }
  if constexpr (sizeof(T) == sizeof(float)) {
    if (sizes.depth > LongProduct::longest_part) {
      const LongProduct product(sizes, a, b);
      for (int64_t index = 0; index < std::ssize(product.sums); ++index) {
        T& result = c[(index / sizes.columns * c_row_stride) + (index % sizes.columns)];
        result = static_cast<T>(alpha * product.sums[index]) + (beta == 0 ? 0 : beta * result);
      }
      return gemm<T>(product.rest, product.rest_of_a, product.rest_of_b, c, c_row_stride, alpha, 1);
    }
    if (alpha == 1 && (beta == 0 || beta == 1))
      return gemm(sizes, a, b, {c, c_row_stride, nullptr, beta == 0 ? nullptr : c, c_row_stride});
  }
  threaded_blas_gemm(sizes, a, b, c, c_row_stride, alpha, beta);
}

template void gemm(GemmSizes, Matrix<float>, Matrix<float>, float*, int64_t, float, float);
template void gemm(GemmSizes, Matrix<double>, Matrix<double>, double*, int64_t, double, double);

}  // namespace mx

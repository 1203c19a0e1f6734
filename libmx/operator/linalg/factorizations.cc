#include <cmath>

#include "lapack.h"
#include "matrices.h"

namespace mx {
namespace {

template <class T>
void clear_above_diagonal(T* matrix, int64_t side) {
  for (int64_t row = 0; row < side; ++row)
    std::fill(matrix + (row * side) + row + 1, matrix + ((row + 1) * side), 0);
}

template <class T>
void clear_below_diagonal(T* matrix, int64_t side) {
  for (int64_t row = 0; row < side; ++row) std::fill_n(matrix + (row * side), row, 0);
}

/// The symmetric matrices that have the lower triangle of `matrices`.
Value mirrored(const Value& matrices) {
  const Value lower = triangle_of(matrices);
  return select(identity_like(lower), lower, lower + transposed(lower));
}

// The gradients with respect to a symmetric input are symmetric too, though only one triangle is read.

struct Cholesky : OnRealMatrices {
  bool lower = true;

  void fields(Fields& f) {
    f("lower", lower, "Read and give the lower triangle, or else the upper one.").unlisted();
  }
  void infer(Inference& io) const { io.set_output(0, square_matrices_of(io, 0)); }

  template <class T>
  void compute(const KernelCall& call) const {
    static const Fortran<T> potrf("potrf");
    const Matrices<T> a(call.in[0]);
    a.for_each([&](int64_t index) {
      T* factor = a.copy_to(index, Matrices<T>(call.out[0])[index]);
      const int failed_at = potrf.status(lower ? 'U' : 'L', a.rows, factor, a.rows);
      require(failed_at == 0, "matrix ", index, " of A is not positive definite; its first ", failed_at,
              " rows show this");
      (lower ? clear_above_diagonal<T> : clear_below_diagonal<T>)(factor, a.rows);
    });
  }

  Value gradient(const Grad& g) const {
    const Value factor = lower ? g.y : transposed(g.y);
    const Value half_solved = solve_lower(factor, mirrored(matmul(factor, g.dy, true, !lower)), true);
    return call("_linalg_trsm", {factor, half_solved}, {{"rightside", true}, {"alpha", 0.5}});
  }
};

struct LqFactors : OnRealMatrices {
  void ports(Ports& p) const { matrix_ports(p, 2); }
  void infer(Inference& io) const {
    const Shape& a = matrices_of(io, 0);
    const int64_t rows = a[a.rank() - 2];
    require(rows <= a.back(), "A has shape ", a, ", but its matrices must not have more rows than columns");
    io.set_output(0, a);
    io.set_output(1, a.with(a.rank() - 1, rows));
  }

  template <class T>
  void compute(const KernelCall& call) const {
    static const Fortran<T> geqrf("geqrf");
    static const Fortran<T> orgqr("orgqr");
    const Matrices<T> a(call.in[0]);
    a.for_each([&](int64_t index) {
      T* q = a.copy_to(index, Matrices<T>(call.out[0])[index]);
      T* l = Matrices<T>(call.out[1])[index];
      std::vector<T> reflectors(a.rows);
      geqrf.with_workspace(a.columns, a.rows, q, a.columns, reflectors.data());
      for (int64_t row = 0; row < a.rows; ++row)
        std::copy_n(q + (row * a.columns), a.rows, l + (row * a.rows));
      clear_above_diagonal(l, a.rows);
      orgqr.with_workspace(a.columns, a.rows, a.rows, q, a.columns, reflectors.data());
    });
  }

  Value gradient(const Grad& g) const {
    const Value& q = g.out[0];
    const Value& l = g.out[1];
    const Value mixing = matmul(l, g.out_grad_or_zeros(1), true) - matmul(g.dy, q, false, true);
    return solve_lower(l, g.dy + matmul(mirrored(mixing), q), true);
  }
};

struct SymmetricEigen : OnRealMatrices {
  void ports(Ports& p) const { matrix_ports(p, 2); }
  void infer(Inference& io) const {
    const Shape& a = square_matrices_of(io, 0);
    io.set_output(0, a);
    io.set_output(1, a.without(a.rank() - 1));
  }

  template <class T>
  static int decompose(int side, T* matrix, T* values) {
    static const Fortran<T> syevd("syevd");
    T wanted = 0;
    int wanted_integers = 0;
    syevd.status('V', 'U', side, matrix, side, values, &wanted, -1, &wanted_integers, -1);
    const int size = Fortran<T>::workspace_size(wanted);
    std::vector<T> workspace(size);
    std::vector<int> integers(wanted_integers);
    return syevd.status('V', 'U', side, matrix, side, values, workspace.data(), size, integers.data(),
                        wanted_integers);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Matrices<T> a(call.in[0]);
    a.for_each([&](int64_t index) {
      T* vectors = a.copy_to(index, Matrices<T>(call.out[0])[index]);
      clear_above_diagonal(vectors, a.rows);
      require(std::all_of(vectors, vectors + a.elements(), [](T value) { return std::isfinite(value); }),
              "matrix ", index, " of A has an entry that is not finite");
      require(decompose(a.rows, vectors, call.output<T>(1) + (index * a.rows)) == 0,
              "the eigenvalues of matrix ", index, " did not converge");
      for (T* row = vectors; row != vectors + a.elements(); row += a.rows) {
        const T largest =
            *std::ranges::max_element(row, row + a.rows, {}, [](T value) { return std::abs(value); });
        if (largest < 0) std::transform(row, row + a.rows, row, std::negate());
      }
    });
  }

  Value gradient(const Grad& g) const {
    const Value& vectors = g.out[0];
    const Value& values = g.out[1];
    Value inner = call("_linalg_makediag", {g.out_grad_or_zeros(1)});
    if (g.out_grad[0]) {
      const Value column = reshape(values, join(values.shape(), {1}));
      const Value gaps = column - transposed(column);
      const Value turning = matmul(g.dy, vectors, false, true);
      inner = inner + unless_zero(turning - transposed(turning), 2 * gaps);
    }
    return matmul(vectors, matmul(inner, vectors), true);
  }
};

const Family family([] {
  declare_linalg<Cholesky>("_linalg_potrf",
                           "The lower Cholesky factor of each symmetric, positive definite matrix; with "
                           "`lower=False`, the upper one.")
      .heavy();
  declare_linalg<LqFactors>(
      "_linalg_gelqf",
      "Factors each matrix as `L * Q`. Returns `Q`, whose rows are orthonormal, and the lower "
      "triangular `L`.")
      .heavy();
  declare<SymmetricEigen>(
      "_linalg_syevd",
      "The eigenvectors, as rows, and the ascending eigenvalues of each symmetric matrix. "
      "Each vector's largest entry is positive.")
      .heavy();
});

}  // namespace
}  // namespace mx

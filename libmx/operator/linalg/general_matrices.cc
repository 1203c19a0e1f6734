#include <cmath>
#include <numeric>

#include "lapack.h"
#include "matrices.h"
#include "mx/kernels/gemm.h"

/// \file
/// Kernels for matrices without structure. They take float64 alone, which NumPy too uses for every dtype.

namespace mx {
namespace {

using Numbers = std::vector<double>;

struct OnDoubles {
  void infer_dtypes(Inference& io) const {
    io.expect_dtype(0, DType::float64);
    io.dtypes_by_ports();
  }
};

/// LAPACK overwrites its input, and may never return from one that is not finite.
Numbers finite_copy(const Matrices<double>& a, int64_t index) {
  Numbers matrix(a[index], a[index] + a.elements());
  require(std::ranges::all_of(matrix, [](double value) { return std::isfinite(value); }), "matrix ", index,
          " of A has an entry that is not finite");
  return matrix;
}

double largest_entry(std::span<const double> values) {
  return *std::ranges::max_element(values, {}, [](double value) { return std::abs(value); });
}

Value as_rows(const Value& vectors) { return call("expand_dims", {vectors}, {{"axis", -2}}); }

/// `X` with `X * A = B`, which is how LAPACK's solver sees our matrices.
struct RightDivide : OnDoubles {
  void infer(Inference& io) const {
    const Shape& a = square_matrices_of(io, 0);
    io.expect_input(1, a.with(a.rank() - 2, unknown_size));
    io.set_output(0, io.shape(1));
  }

  void run(const KernelCall& call) const {
    static const Fortran<double> gesv("gesv");
    const Matrices<double> a(call.in[0]);
    const Matrices<double> x(call.out[0]);
    x.for_each([&](int64_t index) {
      Numbers factors(a[index], a[index] + a.elements());
      std::vector<int> pivots(a.rows);
      Matrices<double>(call.in[1]).copy_to(index, x[index]);
      require(gesv.status(a.rows, x.rows, factors.data(), a.rows, pivots.data(), x[index], a.rows) == 0,
              "matrix ", index, " of A is singular, so there is no one solution");
    });
  }

  Values gradient(const Grad& g) const {
    const Value solved = call(RightDivide{}, {transposed(g.x), g.dy});
    return {-matmul(g.y, solved, true), solved};
  }
};

/// `u * diag(values) * v` of one matrix that is not empty.
struct SingularFactors {
  SingularFactors(const Matrices<double>& a, int64_t index)
      : count(std::min(a.rows, a.columns)), u(count * a.rows), values(count), v(count * a.columns) {
    static const Fortran<double> gesdd("gesdd");
    Numbers matrix = finite_copy(a, index);
    std::vector<int> integers(8 * count);
    const auto decompose = [&, side = static_cast<int>(count)](double* workspace, int size) {
      return gesdd.status('S', a.columns, a.rows, matrix.data(), a.columns, values.data(), v.data(),
                          a.columns, u.data(), side, workspace, size, integers.data());
    };
    double wanted = 0;
    decompose(&wanted, -1);
    Numbers workspace(Fortran<double>::workspace_size(wanted));
    require(decompose(workspace.data(), static_cast<int>(workspace.size())) == 0,
            "the singular values of matrix ", index, " did not converge");
  }

  void scale_column_of_u(int64_t column, double factor) {
    for (int64_t place = column; place < std::ssize(u); place += count) u[place] *= factor;
  }

  int64_t count;
  Numbers u;
  Numbers values;
  Numbers v;
};

struct Svd : OnDoubles {
  void ports(Ports& p) const { matrix_ports(p, 3); }

  void infer(Inference& io) const {
    const Shape& a = matrices_of(io, 0);
    const int64_t count = std::min(a[a.rank() - 2], a.back());
    io.set_output(0, a.with(a.rank() - 1, count));
    io.set_output(1, join(batch_of(a), {count}));
    io.set_output(2, a.with(a.rank() - 2, count));
  }

  void run(const KernelCall& call) const {
    const Matrices<double> a(call.in[0]);
    a.for_each([&](int64_t index) {
      SingularFactors factors(a, index);
      for (int64_t row = 0; row < factors.count; ++row) {
        const std::span vector(&factors.v[row * a.columns], a.columns);
        if (largest_entry(vector) >= 0) continue;
        std::ranges::transform(vector, vector.begin(), std::negate());
        factors.scale_column_of_u(row, -1);
      }
      for (int output = 0; const Numbers* part : {&factors.u, &factors.values, &factors.v})
        std::ranges::copy(*part, call.output<double>(output++) + (index * std::ssize(*part)));
    });
  }

  Value gradient(const Grad& g) const {
    const Value& u = g.out[0];
    const Value& v = g.out[2];
    const Value across = as_rows(g.out[1]);
    const Value down = transposed(across);
    const Value gaps = (across - down) * (across + down);
    // Each side turns within its own span, and a side that is not square can also leave that.
    Value left = u * as_rows(g.out_grad_or_zeros(1));
    if (const Value& du = g.out_grad[0]) {
      const Value turning = matmul(u, du, true);
      left = left + matmul(u, unless_zero(turning - transposed(turning), gaps) * across);
      if (u.shape() != gaps.shape()) left = left + unless_zero(du - matmul(u, turning), across);
    }
    Value total = matmul(left, v);
    if (const Value& dv = g.out_grad[2]) {
      const Value turning = matmul(dv, v, false, true);
      Value right = matmul(down * unless_zero(transposed(turning) - turning, gaps), v);
      if (v.shape() != gaps.shape()) right = right + unless_zero(dv - matmul(turning, v), down);
      total = total + matmul(u, right);
    }
    return total;
  }
};

/// A kernel, since it has a gradient even where equal singular values leave the vectors without one.
struct PseudoInverse : OnDoubles {
  void infer(Inference& io) const {
    const Shape& a = matrices_of(io, 0);
    io.expect_input(1, batch_of(a));
    io.set_output(0, join(batch_of(a), {a.back(), a[a.rank() - 2]}));
  }

  void run(const KernelCall& call) const {
    const Matrices<double> a(call.in[0]);
    a.for_each([&](int64_t index) {
      SingularFactors factors(a, index);
      const double cutoff = call.input<double>(1)[index] * factors.values[0];
      for (int64_t column = 0; const double value : factors.values)
        factors.scale_column_of_u(column++, value > cutoff ? 1 / value : 0);
      gemm<double>({a.columns, a.rows, factors.count}, {factors.v.data(), a.columns, true},
                   {factors.u.data(), factors.count, true}, Matrices<double>(call.out[0])[index], a.rows);
    });
  }

  // Golub and Pereyra's, which takes the singular values that were cut off for zeros.
  Value gradient(const Grad& g) const {
    const Value& a = g.x;
    const Value& p = g.y;
    // Only the shorter side may be squared on the way.
    const bool is_tall = a.shape()[a.rank() - 2] > a.shape().back();
    const auto product = [&](const Value& first, const Value& second, const Value& third) {
      return is_tall ? matmul(first, matmul(second, third)) : matmul(matmul(first, second), third);
    };
    const Value pt = transposed(p);
    const Value dpt = transposed(g.dy);
    const Value left = product(dpt, p, pt);
    const Value right = product(pt, p, dpt);
    return (left - product(a, p, left)) + (right - product(right, p, a)) - product(pt, g.dy, pt);
  }
};

/// The values, and as rows the vectors, with `vector * A = value * vector`.
struct LeftEigen : OnDoubles {
  static constexpr double own_epsilon = std::numeric_limits<double>::epsilon();

  double epsilon = own_epsilon;

  void fields(Fields& f) { f("epsilon", epsilon, "The relative rounding error of the entries."); }
  void ports(Ports& p) const { matrix_ports(p, 2); }

  void infer(Inference& io) const {
    const Shape& a = square_matrices_of(io, 0);
    io.set_output(0, a.without(a.rank() - 1));
    io.set_output(1, a);
  }

  static double length_of(std::span<const double> x) {
    return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
  }

  void run(const KernelCall& call) const {
    static const Fortran<double> geev("geev");
    const Matrices<double> a(call.in[0]);
    const int side = a.rows;
    a.for_each([&](int64_t index) {
      Numbers matrix = finite_copy(a, index);
      const double largest = std::abs(largest_entry(matrix));
      Numbers imaginary(side);
      const std::span real(call.output<double>(0) + (index * side), side);
      double* vectors = Matrices<double>(call.out[1])[index];
      require(geev.with_workspace('N', 'V', side, matrix.data(), side, real.data(), imaginary.data(), vectors,
                                  1, vectors, side) == 0,
              "the eigenvalues of matrix ", index, " did not converge");

      // Rounding can split a repeated eigenvalue into a complex pair, whose vectors are x + iy and x - iy.
      const double scale = 4.0 * side * std::abs(largest_entry(real));
      for (int64_t row = 0; row < side; ++row) {
        if (imaginary[row] <= 0) continue;
        const std::span x(vectors + (row * side), side);
        const std::span y(x.data() + side, side);
        if (imaginary[row] > (epsilon * scale) + (own_epsilon * side * largest)) {
          // It splits further where it has only one vector, and y is then next to nothing.
          require(imaginary[row] * length_of(y) <= own_epsilon * scale, "matrix ", index,
                  " of A has the complex eigenvalue ", real[row], " + ", imaginary[row],
                  "i, but arrays hold only real numbers");
          std::ranges::copy(x, y.begin());
        }
        for (const std::span<double> vector : {x, y}) {
          const double length = length_of(vector);
          for (double& entry : vector) entry /= length;
        }
      }
    });
  }

  Value gradient(const Grad& g) const {
    const Value& vectors = g.out[1];
    Value inner = call("_linalg_makediag", {g.dy});
    if (g.out_grad[1]) {
      // The vectors keep their length, so the part of a gradient along its own vector has no effect.
      const Value across = g.out_grad[1] - (vectors * sum_over(vectors * g.out_grad[1], {-1}));
      const Value values = as_rows(g.y);
      inner = inner + unless_zero(matmul(across, vectors, false, true), transposed(values) - values);
    }
    return call(RightDivide{}, {transposed(vectors), matmul(vectors, inner, true)});
  }
};

const Family family([] {
  declare<RightDivide>("_internal_right_divide", "Solves `X * A = B`.").inputs({"A", "B"}).heavy();
  declare<Svd>("_internal_svd", "The reduced singular value decomposition of each matrix.").heavy();
  declare<PseudoInverse>("_internal_pseudo_inverse", "The Moore-Penrose inverse of each matrix.")
      .inputs({"A", "rcond"})
      .heavy();
  declare<LeftEigen>("_internal_left_eigen", "The real eigenvalues and left eigenvectors of each matrix.")
      .heavy();
});

}  // namespace
}  // namespace mx

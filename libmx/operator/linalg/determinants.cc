#include <cmath>

#include "lapack.h"
#include "matrices.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/gemm.h"

namespace mx {
namespace {

/// The LU factors of one matrix that is not empty.
template <class T>
class LuFactors {
 public:
  LuFactors(const T* matrix, int side)
      : side_(side), factors_(matrix, matrix + (int64_t{side} * side)), pivots_(side) {
    static const Fortran<T> getrf("getrf");
    is_singular_ = getrf.status(side, side, factors_.data(), side, pivots_.data()) != 0;
  }

  bool is_singular() const { return is_singular_; }

  double sign() const {
    double sign = is_singular_ ? 0 : 1;
    for (int row = 0; row < side_ && !is_singular_; ++row) {
      if (std::isnan(diagonal(row))) return diagonal(row);
      if ((diagonal(row) < 0) != (pivots_[row] != row + 1)) sign = -sign;
    }
    return sign;
  }

  double log_magnitude() const {
    double sum = 0;
    for (int row = 0; row < side_; ++row) sum += std::log(std::abs(diagonal(row)));
    return sum;
  }

  double determinant() const {
    double magnitude = 1;
    for (int row = 0; row < side_; ++row) magnitude *= std::abs(diagonal(row));
    // The product is more exact, unless it left the range of double on the way.
    return sign() * (std::isnormal(magnitude) ? magnitude : std::exp(log_magnitude()));
  }

  void write_inverse(T* target) const {
    static const Fortran<T> getri("getri");
    std::ranges::copy(factors_, target);
    getri.with_workspace(side_, target, side_, pivots_.data());
  }

 private:
  double diagonal(int64_t row) const { return factors_[row * (side_ + 1)]; }

  int side_;
  std::vector<T> factors_;
  std::vector<int> pivots_;
  bool is_singular_ = false;
};

Value inverse_of(const Value& matrices) { return call("_linalg_inverse", {matrices}); }

/// One number for each of `matrices`, shaped to broadcast over them.
Value per_matrix(const Value& numbers, const Value& matrices) {
  return reshape(numbers, join(batch_of(matrices.shape()), {1, 1}));
}

struct Inverse : OnRealMatrices {
  void infer(Inference& io) const { io.set_output(0, square_matrices_of(io, 0)); }

  template <class T>
  void compute(const KernelCall& call) const {
    const Matrices<T> a(call.in[0]);
    a.for_each([&](int64_t index) {
      const LuFactors<T> factors(a[index], a.rows);
      require(!factors.is_singular(), "matrix ", index, " of A is singular, so it has no inverse");
      factors.write_inverse(Matrices<T>(call.out[0])[index]);
    });
  }

  Value gradient(const Grad& g) const { return -matmul(g.y, matmul(g.dy, g.y, false, true), true); }
};

/// The transpose of the determinant's derivative, which singular matrices have too.
struct Adjugate : OnRealMatrices {
  void infer(Inference& io) const { io.set_output(0, square_matrices_of(io, 0)); }

  // With A = U * S * V for orthogonal U and V, it is det(U) * det(V) * V' * adjugate(S) * U'.
  template <class T>
  static void from_singular_values(const T* matrix, int side, T* adjugate) {
    static const Fortran<T> gesvd("gesvd");
    std::vector<T> work(matrix, matrix + (int64_t{side} * side));
    const auto is_finite = [](T value) { return std::isfinite(value); };
    std::vector<T> u(work.size());
    std::vector<T> v(work.size());
    std::vector<T> values(side);
    if (!std::ranges::all_of(work, is_finite) ||
        gesvd.with_workspace('A', 'A', side, side, work.data(), side, values.data(), v.data(), side, u.data(),
                             side) != 0) {
      std::fill_n(adjugate, work.size(), std::numeric_limits<T>::quiet_NaN());
      return;
    }
    const T sign = LuFactors<T>(u.data(), side).sign() * LuFactors<T>(v.data(), side).sign();
    for (int64_t row = 0; row < side; ++row) {
      double others = 1;
      for (int64_t other = 0; other < side; ++other) others *= other == row ? 1 : values[other];
      for (int64_t column = 0; column < side; ++column) v[(row * side) + column] *= others;
    }
    gemm<T>({side, side, side}, {v.data(), side, true}, {u.data(), side, true}, adjugate, side, sign);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Matrices<T> a(call.in[0]);
    a.for_each([&](int64_t index) {
      T* adjugate = Matrices<T>(call.out[0])[index];
      const LuFactors<T> factors(a[index], a.rows);
      if (factors.is_singular()) return from_singular_values(a[index], a.rows, adjugate);
      factors.write_inverse(adjugate);
      const double determinant = factors.determinant();
      for (int64_t entry = 0; entry < a.elements(); ++entry) adjugate[entry] *= determinant;
    });
  }

  Value gradient(const Grad& g) const {
    const Value inverse = inverse_of(g.x);
    const Value along = sum_over(g.dy * g.y, {g.x.rank() - 2, g.x.rank() - 1});
    return (along * transposed(inverse)) - matmul(g.y, matmul(g.dy, inverse, false, true), true);
  }
};

struct Determinant : OnePerMatrix {
  void ports(Ports& p) const { matrix_ports(p, 1); }

  template <class T>
  void compute(const KernelCall& call) const {
    const Matrices<T> a(call.in[0]);
    fill(call.out[0], 1);
    a.for_each(
        [&](int64_t index) { call.output<T>(0)[index] = LuFactors<T>(a[index], a.rows).determinant(); });
  }

  Value gradient(const Grad& g) const {
    return per_matrix(g.dy, g.x) * transposed(call("_internal_adjugate", {g.x}));
  }
};

struct LogDeterminant : OnePerMatrix {
  void ports(Ports& p) const { matrix_ports(p, 2); }

  template <class T>
  void compute(const KernelCall& call) const {
    const Matrices<T> a(call.in[0]);
    fill(call.out[0], 1);
    fill(call.out[1], 0);
    a.for_each([&](int64_t index) {
      const LuFactors<T> factors(a[index], a.rows);
      call.output<T>(0)[index] = factors.sign();
      call.output<T>(1)[index] = factors.log_magnitude();
    });
  }

  Value gradient(const Grad& g) const {
    if (!g.out_grad[1]) return {};
    // As in MXNet, a singular matrix gets zeros, and does not keep the others from their gradients.
    const Value is_regular = per_matrix(g.out[0], g.x);
    const Value inverse = inverse_of(select(is_regular, g.x, identity_like(g.x)));
    return masked(per_matrix(g.out_grad[1], g.x) * transposed(inverse), is_regular);
  }
};

const Family family([] {
  declare_linalg<Inverse>("_linalg_inverse", "The inverse of each square matrix.").heavy();
  declare<Adjugate>("_internal_adjugate", "The adjugate of each square matrix.").heavy();
  declare_linalg<Determinant>("_linalg_det", "The determinant of each square matrix.").heavy();
  declare_linalg<LogDeterminant>(
      "_linalg_slogdet", "The sign of each square matrix's determinant, and the logarithm of its magnitude.")
      .heavy();
});

}  // namespace
}  // namespace mx

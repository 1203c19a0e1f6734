#include <cmath>

#include "linalg/matrices.h"
#include "vocabulary.h"

namespace mx {
namespace {

struct OfMatrices {
  DType result_dtype(DTypes inputs) const {
    const DType common = common_dtype(inputs);
    return common == DType::unknown || is_floating(common) ? common : DType::float64;
  }

  static Value matrices_in(const Call& c) {
    require(c.in[0].rank() >= 2, "A has shape ", c.in[0].shape(), ", but must have at least 2 axes");
    return c.in[0];
  }
};

Value as_double(const Value& x) { return cast(x, DType::float64); }

/// One of the classic operators, which take only floats.
struct OnAnyDType : OfMatrices {
  const char* classic = nullptr;
  int numbers_each = 0;  ///< How many numbers it gives for each matrix, if it gives no matrix.

  void ports(Ports& p) const {
    p.input("A");
    p.numbered_outputs(numbers_each);
  }
  Values expand(const Call& c) const {
    Values results = call_all(classic, {as_floating(c.in[0])});
    // Their shape for a single matrix would depend on the shape mode.
    for (int index = 0; index < numbers_each && c.in[0].rank() == 2; ++index)
      results[index] = reshape(results[index], {});
    return results;
  }
};

struct CholeskyFactor : OfMatrices {
  bool lower = true;

  void fields(Fields& f) {
    f("lower", lower, "Read and give the lower triangle, or else the upper one.").unlisted();
  }
  Value expand(const Call& c) const {
    return call("_linalg_potrf", {as_floating(c.in[0])}, {{"lower", lower}});
  }
};

struct SingularValues : OfMatrices {
  void ports(Ports& p) const {
    p.input("A");
    p.numbered_outputs(3);
  }
  Values expand(const Call& c) const { return call_all("_internal_svd", {as_double(c.in[0])}); }
};

struct Eigen : OfMatrices {
  bool gives_vectors = false;

  void ports(Ports& p) const {
    p.input("A");
    if (gives_vectors) p.numbered_outputs(2);
  }
  Values results(const Value& values, const Value& rows) const {
    return gives_vectors ? Values{values, transposed(rows)} : Values{values};
  }
};

struct GeneralEigen : Eigen {
  Values expand(const Call& c) const {
    const Value a = as_floating(matrices_in(c));
    const double epsilon = a.dtype() == DType::float32 ? 0x1p-23 : 0x1p-52;
    const Values found = call_all("_internal_left_eigen", {transposed(as_double(a))}, {{"epsilon", epsilon}});
    return results(found[0], found[1]);
  }
};

struct EigenOfTriangle : Eigen {
  enum class Triangle : uint8_t { lower, upper };

  Triangle triangle = Triangle::lower;

  void fields(Fields& f) {
    f.choice("UPLO", triangle, {"L", "U"}, "Read the lower triangle, 'L', or the upper one, 'U'.")
        .described_as("");
  }
  Values expand(const Call& c) const {
    const Value a = as_floating(matrices_in(c));
    const Values found = call_all("_linalg_syevd", {triangle == Triangle::lower ? a : transposed(a)});
    return results(found[1], found[0]);
  }
};

struct Pinv : OfMatrices {
  std::optional<double> rcond;  ///< Set in the operator that takes it as a number.

  void fields(Fields& f) {
    if (rcond) f("rcond", *rcond, "Singular values up to this part of the largest count as zero.");
    f.ignored("hermitian", "boolean, optional, default=0");
  }
  DType result_dtype(DTypes inputs) const { return OfMatrices::result_dtype(inputs.first(1)); }

  Value expand(const Call& c) const {
    const Value a = as_double(matrices_in(c));
    const Value cutoffs = rcond ? scalar_like(a, *rcond) : as_double(c.in[1]);
    return call("_internal_pseudo_inverse", {a, broadcast_to(cutoffs, batch_of(a.shape()))});
  }
};

/// For each matrix of `a`, `rows` has some right-hand sides, and the result their solutions.
Value solve_rows(const Value& a, const Value& rows) {
  const Shape batch = broadcast_shapes(batch_of(a.shape()), batch_of(rows.shape()));
  const auto stacked = [&](const Value& x) {
    return broadcast_to(as_double(x), join(batch, x.shape().part(x.rank() - 2, x.rank())));
  };
  return call("_internal_right_divide", {stacked(transposed(a)), stacked(rows)});
}

struct Solve : OfMatrices {
  Value expand(const Call& c) const {
    const Shape& a = matrices_in(c).shape();
    const Shape& b = c.in[1].shape();
    const int64_t side = a.back();
    require(a[a.rank() - 2] == side, "A has shape ", a, ", but its matrices must be square");
    const bool fits_as_matrices = b.rank() >= 2 && b[b.rank() - 2] == side;
    if (fits_as_matrices && b != a.without(a.rank() - 1))
      return transposed(solve_rows(c.in[0], transposed(c.in[1])));
    require((b.rank() == 1 || b.rank() == a.rank() - 1) && b.back() == side, "B has shape ", b, ", but A ", a,
            " needs matrices of ", side, " rows, or vectors of that size");
    return without_unit_axes(solve_rows(c.in[0], with_unit_axis(c.in[1], -2)), {-2});
  }
};

struct TensorInverse : OfMatrices {
  int leading = 2;

  void fields(Fields& f) { f("ind", leading, "How many of the first axes make the rows.").at_least(1); }

  Value expand(const Call& c) const {
    const Shape& a = c.in[0].shape();
    const Shape rows = a.part(0, std::min(leading, a.rank()));
    const Shape columns = a.part(rows.rank(), a.rank());
    require(rows.elements() == columns.elements(), "a has shape ", a, ", but its parts ", rows, " and ",
            columns, " must have equally many elements");
    const Value matrix = reshape(as_floating(c.in[0]), Dims(2, rows.elements()));
    return reshape(call("_linalg_inverse", {matrix}), join(columns, rows));
  }
};

struct TensorSolve : OfMatrices {
  std::optional<Dims> moved;

  void fields(Fields& f) {
    f("a_axes", moved, "Axes of `a` to move to the end first.").described_as("Shape(tuple)");
  }

  Value expand(const Call& c) const {
    const int rank = c.in[0].rank();
    Dims order = other_axes(rank);
    for (const int64_t axis : moved.value_or(Dims())) {
      auto* place = std::ranges::find(order, normalize_axis(axis, rank));
      std::rotate(place, place + 1, order.end());
    }
    const Shape a = c.in[0].shape().permuted(order);
    const Shape& b = c.in[1].shape();
    // NumPy also takes a `b` with too many axes, in this way.
    const Shape x = a.part(b.rank() < rank ? b.rank() : std::min(b.rank() - rank, rank), rank);
    const int64_t side = x.elements();
    require(b.elements() == side && a.elements() == checked_product(side, side), "a has shape ", a,
            ", but must have that of b, ", b, ", and then axes with as many elements");
    return reshape(solve_rows(reshape(transpose(c.in[0], order), {side, side}), reshape(c.in[1], {1, side})),
                   x);
  }
};

struct AnyNorm : OfMatrices {
  // What `flag` says. With other values, `ord` and the number of axes decide.
  static constexpr int of_all_elements = -2;
  static constexpr int frobenius = 1;
  static constexpr int nuclear = 2;

  double ord = 2;
  std::optional<Dims> axis;
  bool keepdims = false;
  int flag = -1;

  void fields(Fields& f) {
    f("ord", ord, "The order of the norm.").unlisted();
    f("axis", axis, "The axis of vectors, or the two of matrices. None means all.").unlisted();
    f("keepdims", keepdims, "Keep the reduced axes, with size one.").unlisted();
    f("flag", flag, "-2 or 1 for the root of the sum of squares, 2 for the nuclear norm.")
        .at_least(of_all_elements)
        .at_most(nuclear)
        .unlisted();
  }
  void ports(Ports& p) const {
    p.input("data");
    p.numbered_outputs(1);
  }

  // These keep the axes that they reduce.

  static Value euclidean(const Value& x, const Dims& axes) {
    return axes.empty() ? call("abs", {x}) : reduced_by("norm", x, axes);
  }

  Value extreme(const Value& magnitudes, int64_t along) const {
    const Attributes attributes = {{"axis", along}, {"keepdims", true}};
    if (ord < 0) return call("_np_min", {magnitudes}, attributes);
    return call("_np_max", {magnitudes}, with(attributes, {{"initial", 0}}));
  }

  Value of_vectors(const Value& x, const Dims& axes) const {
    if (ord == 2) return euclidean(x, axes);
    if (ord == 0) return sum_over(1 - equal(x, 0), axes);
    const Value magnitudes = call("abs", {x});
    if (std::isinf(ord)) return extreme(magnitudes, axes[0]);
    if (ord == 1) return sum_over(magnitudes, axes);
    const Value total = sum_over(call("_power_scalar", {magnitudes}, {{"scalar", ord}}), axes);
    // The root is infinitely steep at 0, and the mask keeps that out of the gradient.
    return call("_power_scalar", {masked(total, total)}, {{"scalar", 1 / ord}});
  }

  Value of_matrices(const Value& x, const Dims& axes) const {
    if (flag == nuclear || std::abs(ord) == 2) {
      const Value values = call_all("_internal_svd", {move_axes(as_double(x), axes, {-2, -1})})[1];
      const Value norms = flag == nuclear ? sum_over(values, {-1}) : extreme(values, -1);
      return move_axes(with_unit_axis(norms, -1), {-2, -1}, axes);
    }
    require(std::abs(ord) == 1 || std::isinf(ord), "matrices have no norm of order ", ord);
    const int summed = std::isinf(ord) ? 1 : 0;
    return extreme(sum_over(call("abs", {x}), {axes[summed]}), axes[1 - summed]);
  }

  Value norm_of(const Value& x, const Dims& axes) const {
    if (flag == of_all_elements || flag == frobenius) return euclidean(x, axes);
    if (axes.size() == 1 && flag != nuclear) return of_vectors(x, axes);
    require(axes.size() == 2, "this norm cannot be taken over ", axes.size(), " axes");
    return of_matrices(x, axes);
  }

  Value expand(const Call& c) const {
    const Dims axes = axis ? distinct_axes(*axis, c.in[0].rank()) : other_axes(c.in[0].rank());
    return without_unit_axes(norm_of(as_floating(c.in[0]), axes), keepdims ? Dims() : axes);
  }
};

const Family family([] {
  dialect("_npi_inv", "The inverse of each square matrix.", OnAnyDType{.classic = "_linalg_inverse"});
  dialect("_npi_det", "The determinant of each square matrix.",
          OnAnyDType{.classic = "_linalg_det", .numbers_each = 1});
  dialect("_npi_slogdet", "The sign of each square matrix's determinant, and the logarithm of its magnitude.",
          OnAnyDType{.classic = "_linalg_slogdet", .numbers_each = 2});
  dialect<CholeskyFactor>("_npi_cholesky", "The Cholesky factor of each symmetric, positive definite matrix.")
      .inputs({"A"});
  dialect<SingularValues>(
      "_npi_svd",
      "Factors each matrix as `UT * diag(L) * V`, where `L` descends and is as long as the "
      "shorter side. The largest entry of each row of `V` is positive.");
  dialect("_npi_eig",
          "The eigenvalues of each square matrix, which must be real, and the vectors as columns.",
          GeneralEigen{{.gives_vectors = true}});
  dialect<GeneralEigen>("_npi_eigvals", "The eigenvalues of each square matrix, which must be real.");
  dialect("_npi_eigh", "The ascending eigenvalues of each symmetric matrix, and the vectors as columns.",
          EigenOfTriangle{{.gives_vectors = true}});
  dialect<EigenOfTriangle>("_npi_eigvalsh", "The ascending eigenvalues of each symmetric matrix.");
  dialect<Pinv>(
      "_npi_pinv",
      "The pseudo-inverse of each matrix. Singular values up to `rcond` times the largest count as zero.")
      .inputs({"A", "rcond"});
  dialect("_npi_pinv_scalar_rcond", "The pseudo-inverse of each matrix.", Pinv{.rcond = 1e-15}).inputs({"A"});
  dialect<Solve>(
      "_npi_solve",
      "Solves `A * X = B` for each square matrix. `B` holds vectors if it has one axis less than `A`.")
      .inputs({"A", "B"});
  dialect<TensorInverse>("_npi_tensorinv", "The inverse of an array with respect to `tensordot`.")
      .inputs({"a"});
  dialect<TensorSolve>("_npi_tensorsolve",
                       "The `x` whose `tensordot` with `a`, over all axes of `x`, is `b`.")
      .inputs({"a", "b"});
  dialect<AnyNorm>("_npi_norm", "A norm of vectors or of matrices.");
});

}  // namespace
}  // namespace mx

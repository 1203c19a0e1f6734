#include <cmath>
#include <cstring>

#include "lapack.h"
#include "matrices.h"
#include "mx/kernels/convert.h"
#include "nn/mixed_precision.h"

namespace mx {
namespace {

/// A diagonal or a triangle of square matrices. A lower triangle is packed by rows, an upper one by columns.
struct Part {
  bool is_triangle = false;
  int offset = 0;
  bool lower = true;

  void fields(Fields& f) {
    f("offset", offset, "The diagonal: 0 is the main one, and positive ones lie above it.");
    if (is_triangle)
      f("lower", lower, "With offset 0, the lower triangle. Otherwise the sign of the offset decides.");
  }

  int64_t distance() const { return std::abs(int64_t{offset}); }
  int64_t entries(int64_t diagonal) const {
    return is_triangle ? checked_product(diagonal, diagonal + 1) / 2 : diagonal;
  }

  void move_entries(const View& matrices, const View& packed, bool is_packing) const {
    if (packed.elements() == 0) return;
    const int64_t side = matrices.shape.back();
    const size_t size = size_of(packed.dtype);
    const bool is_lower = offset == 0 ? lower : offset < 0;
    parallel_each(batch_of(matrices.shape).elements(), 4 * packed.shape.back(), [&](int64_t matrix) {
      char* next = packed.as<char>() + (matrix * packed.shape.back() * size);
      for (int64_t line = distance(); line < side; ++line) {
        const int64_t last = line - distance();
        for (int64_t place = is_triangle ? 0 : last; place <= last; ++place, next += size) {
          const int64_t position = is_lower ? (line * side) + place : (place * side) + line;
          char* entry = matrices.as<char>() + (((matrix * side * side) + position) * size);
          std::memcpy(is_packing ? next : entry, is_packing ? entry : next, size);
        }
      }
    });
  }
};

struct ExtractPart : Part {
  void infer(Inference& io) const {
    const Shape& a = square_matrices_of(io, 0);
    require(offset == 0 || distance() < a.back(), "offset ", offset, " lies outside the matrices of A ", a);
    io.set_output(0, join(batch_of(a), {entries(a.back() - distance())}));
  }
  void run(const KernelCall& call) const { move_entries(call.in[0], call.out[0], true); }
  Value gradient(const Grad& g) const {
    return call(is_triangle ? "_linalg_maketrian" : "_linalg_makediag", {g.dy}, g.attributes);
  }
};

struct MakeFromPart : Part {
  void infer(Inference& io) const {
    const Shape& a = io.shape_of_at_least(0, 1);
    const int64_t diagonal = is_triangle ? static_cast<int64_t>(std::sqrt(2.0 * a.back())) : a.back();
    require(entries(diagonal) == a.back(), "A has shape ", a, ", but a triangle has n * (n + 1) / 2 entries");
    const int64_t side = diagonal + distance();
    io.set_output(0, join(a.without(a.rank() - 1), {side, side}));
  }
  void run(const KernelCall& call) const {
    fill(call.out[0], 0);
    move_entries(call.out[0], call.in[0], false);
  }
  Value gradient(const Grad& g) const {
    return call(is_triangle ? "_linalg_extracttrian" : "_linalg_extractdiag", {g.dy}, g.attributes);
  }
};

struct SumLogDiagonal : OnePerMatrix {
  Value expand(const Call& c) const {
    const Value logarithms = log(call("_linalg_extractdiag", c.in));
    return reshape(sum_over(logarithms, {logarithms.rank() - 1}), c.out_types[0].shape);
  }
};

struct TimesOwnTranspose {
  bool transpose = false;
  double alpha = 1;

  void fields(Fields& f) {
    f("transpose", transpose, "Put the transpose on the left instead of the right.");
    f("alpha", alpha, "Factor of the result.");
  }
  void infer(Inference& io) const {
    const Shape& a = matrices_of(io, 0);
    io.set_output(0, join(batch_of(a), Dims(2, a[a.rank() - (transpose ? 1 : 2)])));
  }
  Value expand(const Call& c) const {
    const Value a = has_16_bits(c.in[0]) ? as_floating(c.in[0]) : c.in[0];
    return cast(alpha * matmul(a, a, transpose, !transpose), c.in[0].dtype());
  }
};

/// A triangular matrix `A` beside any matrix `B`.
struct WithTriangle : OnRealMatrices {
  bool transpose = false;
  bool rightside = false;
  bool lower = true;
  double alpha = 1;

  void fields(Fields& f) {
    f("transpose", transpose, "Transpose `A` first.");
    f("rightside", rightside, "Put `A` on the right of `B`.");
    f("lower", lower, "Read the lower triangle of `A`, or else the upper one.");
    f("alpha", alpha, "Factor of the result.");
  }

  void infer(Inference& io) const {
    const Shape& a = square_matrices_of(io, 0);
    io.expect_input(1, a.with(a.rank() - (rightside ? 2 : 1), unknown_size));
    io.set_output(0, io.shape(1));
  }
};

struct TriangularProduct : WithTriangle {
  Value expand(const Call& c) const {
    const Value a = as_floating(triangle_of(c.in[0], lower));
    const Value b = as_floating(c.in[1]);
    return cast(alpha * (rightside ? matmul(b, a, false, transpose) : matmul(a, b, transpose)),
                c.in[0].dtype());
  }
};

struct TriangularSolve : WithTriangle {
  template <class T>
  void compute(const KernelCall& call) const {
    static const Fortran<T> trsm("trsm");
    const Matrices<T> a(call.in[0]);
    const Matrices<T> x(call.out[0]);
    copy(call.in[1], call.out[0]);
    x.for_each([&](int64_t index) {
      trsm(rightside ? 'L' : 'R', lower ? 'U' : 'L', transpose ? 'T' : 'N', 'N', x.columns, x.rows,
           static_cast<T>(alpha), a[index], a.rows, x[index], x.columns);
    });
  }

  Values gradient(const Grad& g) const {
    const Value solved =
        call("_linalg_trsm", {g.x, g.dy}, with(g.attributes, {{"transpose", !transpose}, {"alpha", 1}}));
    const bool solved_is_first = rightside == transpose;
    const Value outer =
        matmul(solved_is_first ? solved : g.y, solved_is_first ? g.y : solved, rightside, !rightside);
    return {-triangle_of(outer, lower), alpha * solved};
  }
};

struct InverseFromCholesky : OnRealMatrices {
  bool lower = true;

  void fields(Fields& f) {
    f("lower", lower, "The factor is the lower one, or else the upper one.").unlisted();
  }
  void infer(Inference& io) const { io.set_output(0, square_matrices_of(io, 0)); }
  Value expand(const Call& c) const {
    const Value factor = lower ? c.in[0] : transposed(c.in[0]);
    const Value inverse = solve_lower(factor, broadcast_to(identity_like(factor), factor.shape()));
    return matmul(inverse, inverse, true);
  }
};

const Family family([] {
  declare_linalg("_linalg_extractdiag", "One diagonal of each square matrix.", ExtractPart{});
  declare_linalg("_linalg_makediag", "Square matrices with the input on one diagonal.", MakeFromPart{});
  declare_linalg("_linalg_extracttrian",
                 "One triangle of each square matrix: a lower one by rows, an upper one by columns.",
                 ExtractPart{{.is_triangle = true}});
  declare_linalg("_linalg_maketrian",
                 "Square matrices with the input in a lower triangle by rows, or an upper one by columns.",
                 MakeFromPart{{.is_triangle = true}});
  declare_linalg<SumLogDiagonal>("_linalg_sumlogdiag",
                                 "The sum of the logarithms of each matrix's diagonal.");
  declare_linalg<TimesOwnTranspose>("_linalg_syrk", "`alpha` times each matrix times its own transpose.");
  declare_linalg<TriangularProduct>("_linalg_trmm", "`alpha * A * B` for triangular matrices `A`.")
      .inputs({"A", "B"});
  declare_linalg<TriangularSolve>("_linalg_trsm", "Solves `A * X = alpha * B` for triangular matrices `A`.")
      .inputs({"A", "B"})
      .heavy();
  declare_linalg<InverseFromCholesky>(
      "_linalg_potri",
      "The inverse of each matrix, given its lower Cholesky factor; with `lower=False`, its upper one.");
});

}  // namespace
}  // namespace mx

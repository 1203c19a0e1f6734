#include "checked_casts.h"
#include "matrices.h"
#include "nn/mixed_precision.h"

namespace mx {
namespace {

/// An array seen as a matrix: the axis that a product sums over, and all the others.
struct Factor {
  Factor(const Shape& shape, bool sums_over_first)
      : depth(sums_over_first ? shape[0] : shape.back()),
        kept(shape.without(sums_over_first ? 0 : shape.rank() - 1)),
        matrix(sums_over_first ? Shape{depth, kept.elements()} : Shape{kept.elements(), depth}) {}

  int64_t depth;
  Shape kept;
  Shape matrix;
};

struct Dot {
  bool transpose_a = false;
  bool transpose_b = false;
  std::optional<StorageType> forward_stype;

  void fields(Fields& f) {
    f("transpose_a", transpose_a, "Sum over the first axis of `lhs` instead of its last.");
    f("transpose_b", transpose_b, "Sum over the last axis of `rhs` instead of its first.");
    f.choice("forward_stype", forward_stype, {"default", "row_sparse", "csr"}, "How to store the result.");
  }

  void infer(Inference& io) const {
    const Shape& a = io.partial_input(0);
    const Shape& b = io.partial_input(1);
    if (!a.has_rank() || !b.has_rank()) return;
    require(a.rank() > 0 && b.rank() > 0, "lhs ", a, " and rhs ", b, " must have at least one axis each");
    const Factor left(a, transpose_a);
    const Factor right(b, !transpose_b);
    io.expect_input(1, b.with(transpose_b ? b.rank() - 1 : 0, left.depth));
    const Shape product = join(left.kept, right.kept);
    io.set_output(0, product.empty() ? Shape{1} : product);

    const Shape lhs_kept = io.partial_output(0).part(0, left.kept.rank());
    const Shape rhs_kept = io.partial_output(0).part(left.kept.rank(), product.rank());
    io.expect_input(0, lhs_kept.with_inserted(transpose_a ? 0 : lhs_kept.rank(), right.depth));
    io.expect_input(1, rhs_kept.with_inserted(transpose_b ? rhs_kept.rank() : 0, left.depth));
  }

  Value expand(const Call& c) const {
    const Value a = reshape(c.in[0], Factor(c.in[0].shape(), transpose_a).matrix);
    const Value b = reshape(c.in[1], Factor(c.in[1].shape(), !transpose_b).matrix);
    const Value product = reshape(matmul(a, b, transpose_a, transpose_b), c.out_types[0].shape);
    if (!forward_stype) return product;
    return call("cast_storage", {product}, {{"stype", *find_attribute(c.attributes, "forward_stype")}});
  }
};

/// `alpha * A * B`, and with `has_addend` also `+ beta * C`.
struct Gemm {
  bool has_addend = false;
  bool transpose_a = false;
  bool transpose_b = false;
  double alpha = 1;
  double beta = 1;
  int axis = -2;

  void fields(Fields& f) {
    f("transpose_a", transpose_a, "Transpose the matrices of `A` first.");
    f("transpose_b", transpose_b, "Transpose the matrices of `B` first.");
    f("alpha", alpha, "Factor of the product.");
    if (has_addend) f("beta", beta, "Factor of `C`.");
    f("axis", axis, "Axis of the matrices' rows. Their columns are on the last axis.");
  }

  void ports(Ports& p) const {
    p.input("A");
    p.input("B");
    if (has_addend) p.input("C");
  }

  void infer(Inference& io) const {
    const Shape& a = matrices_of(io, 0);
    const int rows = a.axis(axis);
    const int columns = a.rank() - 1;
    require(rows != columns, "axis ", axis, " is the last one of ", a, ", which holds the columns");
    const int free_in_b = transpose_b ? rows : columns;
    const int64_t depth = a[transpose_a ? rows : columns];
    io.expect_input(1, a.with(rows, depth).with(columns, depth).with(free_in_b, unknown_size));
    const Shape product = a.with(rows, a[transpose_a ? columns : rows]).with(columns, io.shape(1)[free_in_b]);
    if (has_addend) io.expect_input(2, product);
    io.set_output(0, product);
  }

  Value expand(const Call& c) const {
    const int rank = c.in[0].rank();
    const int rows = normalize_axis(axis, rank);
    Dims order = other_axes(rank, {rows});
    order.insert_at(rank - 2, rows);
    const Values in = has_16_bits(c.in[0]) ? widened(c.in) : c.in;
    const Value product = matmul(transpose(in[0], order), transpose(in[1], order), transpose_a, transpose_b);
    // Integers are truncated once, after the sum.
    const bool has_fraction = alpha != std::trunc(alpha) || beta != std::trunc(beta);
    const auto term = [&](double factor, const Value& x) {
      return factor * (has_fraction ? as_floating(x) : x);
    };
    const Value scaled = term(alpha, transpose(product, inverse_order(order)));
    return cast_result(has_addend && beta != 0 ? scaled + term(beta, in[2]) : scaled, c.in[0].dtype());
  }
};

struct KhatriRao {
  int num_args = 1;

  void fields(Fields& f) { f("num_args", num_args, "Number of inputs.").at_least(1).unlisted(); }
  void ports(Ports& p) const { p.variadic("args", num_args, "Matrices with equally many columns."); }

  void infer(Inference& io) const {
    const int64_t columns = io.shape(0, 2, "(row, column)")[1];
    int64_t rows = 1;
    for (int input = 0; input < num_args; ++input) {
      io.expect_input(input, {unknown_size, columns});
      rows = checked_product(rows, io.shape(input)[0]);
    }
    io.set_output(0, {rows, columns});
  }

  Value expand(const Call& c) const {
    Value product = c.in[0];
    for (const Value& factor : std::span(c.in).subspan(1)) {
      const Value pairs = reshape(product, product.shape().with_inserted(1, 1)) * factor;
      product = reshape(pairs, {pairs.shape().product(0, 2), factor.shape()[1]});
    }
    return product;
  }
};

const Family family([] {
  declare<Dot>("dot", "Sums products over the last axis of `lhs` and the first axis of `rhs`.")
      .inputs({"lhs", "rhs"})
      .aliases({"_sparse_dot"});
  declare_linalg("_linalg_gemm", "`alpha * A * B + beta * C` for each matrix of a batch.",
                 Gemm{.has_addend = true});
  declare_linalg<Gemm>("_linalg_gemm2", "`alpha * A * B` for each matrix of a batch.");
  declare<KhatriRao>("khatri_rao", "Each column is the Kronecker product of that column of all inputs.")
      .counted_by("num_args");
});

}  // namespace
}  // namespace mx

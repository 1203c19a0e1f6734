#include "mx/common/error_kind.h"
#include "mx/operator/gather.h"
#include "vocabulary.h"

namespace mx {
namespace {

Value diagonal_of(const Value& x, int offset, int axis1, int axis2) {
  require(x.rank() >= 2, "data has shape ", x.shape(), ", but must have at least 2 axes");
  // One that lies outside the matrix is empty.
  const int64_t k =
      std::clamp<int64_t>(offset, -x.shape()[x.shape().axis(axis1)], x.shape()[x.shape().axis(axis2)]);
  return call("diag", {x}, {{"k", k}, {"axis1", axis1}, {"axis2", axis2}});
}

struct OnDiagonal {
  int k = 0;

  void fields(Fields& f) { f("k", k, "The diagonal: 0 is the main one, and positive ones lie above it."); }
};

struct DiagonalOrMatrix : OnDiagonal {
  bool flattens = false;

  Value expand(const Call& c) const {
    const Value x = flattens ? flattened(c.in[0]) : c.in[0];
    require(x.rank() == 1 || x.rank() == 2, "data has shape ", x.shape(), ", but must have 1 or 2 axes");
    return x.rank() == 1 ? call("diag", {x}, {{"k", k}}) : diagonal_of(x, k, 0, 1);
  }
};

struct LowerTriangle : OnDiagonal {
  Value expand(const Call& c) const {
    const Shape& shape = c.in[0].shape();
    require(shape.rank() > 0, "data must have at least one axis");
    const Value rows = with_unit_axis(iota(c.graph, shape[std::max(0, shape.rank() - 2)]), 1);
    return masked(c.in[0], call("_npi_less_equal", {iota(c.graph, shape.back()), rows + k}));
  }
};

struct Diagonals {
  int offset = 0;
  int axis1 = 0;
  int axis2 = 1;

  void fields(Fields& f) {
    f("offset", offset, "The diagonal: 0 is the main one, and positive ones lie above it.");
    f("axis1", axis1, "The axis of the rows.");
    f("axis2", axis2, "The axis of the columns.");
  }
  Value expand(const Call& c) const { return diagonal_of(c.in[0], offset, axis1, axis2); }
};

struct Trace : Diagonals {
  DType result_dtype(DTypes inputs) const { return total_dtype(inputs); }
  Value expand(const Call& c) const { return call("_np_sum", {Diagonals::expand(c)}, {{"axis", -1}}); }
};

Value diagonal_indices(const Call& c) {
  const Shape& shape = c.in[0].shape();
  require(shape.rank() >= 2 && std::ranges::count(shape, shape[0]) == shape.rank(), value_error,
          "data has shape ", shape, ", but must have at least 2 axes, all of one size");
  return broadcast_to(iota(c.graph, shape[0]), {shape.rank(), shape[0]});
}

const Family family([] {
  dialect<DiagonalOrMatrix>("_np_diag", "A matrix with a vector on a diagonal, or a diagonal of a matrix.");
  dialect("_np_diagflat", "A matrix with the elements of an array on a diagonal.",
          DiagonalOrMatrix{.flattens = true});
  dialect<Diagonals>("_np_diagonal", "A diagonal in the plane of two axes, as the last axis.");
  dialect<Trace>("_np_trace", "The sum of a diagonal in the plane of two axes.");
  dialect<LowerTriangle>("_npi_tril",
                         "Each matrix with zeros above a diagonal. A vector stands for every row.");
  formula("_npi_diag_indices_from", "The coordinates of the main diagonal, with a row for each axis.",
          diagonal_indices, int64_dtype);
});

}  // namespace
}  // namespace mx

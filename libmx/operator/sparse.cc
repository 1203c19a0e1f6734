#include <cstring>

#include "elementwise.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/math.h"
#include "mx/kernels/tiling.h"
#include "mx/operator/gather.h"

/// \file
/// Operators that are meant for sparse arrays, with what they do to dense ones. Their sparse kernels are in
/// ndarray/sparse.

namespace mx {
namespace {

struct CastStorage {
  StorageType stype = StorageType::dense;

  void fields(Fields& f) {
    f.choice("stype", stype, {"default", "row_sparse", "csr"}, "How to store the result.").required();
  }
  void infer(Inference& io) const {
    io.same_shape();
    if (stype == StorageType::csr) io.shape(0, 2, "csr holds matrices");
  }
  void run(const KernelCall& call) const { copy(call.in[0], call.out[0]); }
  Value gradient(const Grad& g) const { return g.dy; }
};

struct ZerosLike {
  void infer(Inference& io) const { io.same_shape(); }
  void run(const KernelCall& call) const { fill(call.out[0], 0); }
};

struct Retain {
  void ports(Ports& p) const {
    p.input("data");
    p.input("indices", "The rows to keep, in any order.").any_dtype();
  }
  void infer(Inference& io) const {
    io.same_shape(1);
    require(io.shape(0).rank() > 0, "data must have at least one axis");
  }
  void run(const KernelCall& call) const {
    const Gather rows = Gather::slices(call.in[0].shape, 0, call.in[1].elements());
    const ScratchView kept(rows.chosen(), call.in[0].dtype);
    rows.take(call.in[0], call.in[1], kept);
    fill(call.out[0], 0);
    rows.put(call.out[0], kept, call.in[1], call.out[0]);
  }
  Value gradient(const Grad& g) const { return call("_sparse_retain", {g.dy, g.in[1]}); }
};

struct CountStored {
  std::optional<int> axis;

  void fields(Fields& f) { f("axis", axis, "Axis to count along; None counts in the whole matrix."); }
  void ports(Ports& p) const {
    p.input("data");
    p.output("output").of_dtype(DType::int64);
  }
  void infer(Inference& io) const {
    const Shape& matrix = io.shape(0, 2, "(row, column)");
    io.set_output(0, axis ? matrix.without(matrix.axis(*axis)) : Shape{1});
  }
  void run(const KernelCall& call) const {
    const Shape& matrix = call.in[0].shape;
    const Shape kept = axis ? matrix.with(matrix.axis(*axis), 1) : Shape{1, 1};
    fill(call.out[0], 0);
    for_each_as<double>(call.in[0], [&](int64_t index, double value) {
      if (value != 0) ++call.output<int64_t>(0)[(index / matrix[1] % kept[0] * kept[1]) + (index % kept[1])];
    });
  }
};

struct EdgeId {
  void ports(Ports& p) const {
    p.input("data", "An adjacency matrix.");
    p.input("u", "Rows.").usually_same_dtype();
    p.input("v", "As many columns.").usually_same_dtype();
  }
  void infer(Inference& io) const {
    io.shape(0, 2, "(row, column)");
    io.expect_input(2, io.shape(1, 1, "(edge,)"));
    io.set_output(0, io.shape(1));
  }
  void run(const KernelCall& call) const {
    const View& matrix = call.in[0];
    for (const View& indices : call.in.subspan(1)) require_no_nan(indices);
    const ReadAs<int64_t> rows(call.in[1]);
    const ReadAs<int64_t> columns(call.in[2]);
    const size_t bytes = size_of(matrix.dtype);
    for (int64_t edge = 0; edge < call.out[0].elements(); ++edge) {
      require(rows[edge] >= 0 && rows[edge] < matrix.shape[0] && columns[edge] >= 0 &&
                  columns[edge] < matrix.shape[1],
              "(", rows[edge], ", ", columns[edge], ") is out of range for shape ", matrix.shape);
      const char* entry = matrix.as<char>() + (((rows[edge] * matrix.shape[1]) + columns[edge]) * bytes);
      const View id{call.out[0].as<char>() + (edge * bytes), {}, matrix.dtype};
      double value = 0;
      convert_elements(entry, matrix.dtype, &value, DType::float64, 1);
      value == 0 ? fill(id, -1) : (void)std::memcpy(id.data, entry, bytes);
    }
  }
};

const Family family([] {
  declare<CastStorage>("cast_storage", "The same values in another storage type, leaving out zeros.")
      .aliases({"_sparse_cast_storage"});
  declare<ZerosLike>("_internal_zeros_like", "Zeros that are stored as the input is.").zero_gradient();
  declare<Retain>("_sparse_retain", "A row_sparse array with some rows of `data`, and zeros elsewhere.");
  declare<CountStored>("_contrib_getnnz",
                       "Counts the elements that a csr matrix stores; of others, those not zero.")
      .zero_gradient();
  declare<EdgeId>("_contrib_edge_id", "`data[u[i], v[i]]` for each `i`, or -1 where nothing is stored.")
      .zero_gradient();

  binary(
      {.scalar = {"_scatter_plus_scalar"}}, "Adds to the stored elements alone.",
      [](auto a, auto b) { return a + b; }, [](const Grad& g) { return Values{g.dy, g.dy}; });
  binary(
      {.scalar = {"_scatter_minus_scalar"}}, "Subtracts from the stored elements alone.",
      [](auto a, auto b) { return a - b; }, [](const Grad& g) { return Values{g.dy, -g.dy}; });
  binary(
      {.same_shape = {"_scatter_elemwise_div"}}, "Divides the stored elements of the first argument alone.",
      [](auto a, auto b) { return math::divide(a, b); },
      [](const Grad& g) {
        const Value ratio = g.dy / g.in[1];
        return Values{ratio, -(ratio * g.y)};
      });
  binary(
      {.broadcast = {"_internal_scale"}}, "Multiplies the stored elements of the first argument alone.",
      [](auto a, auto b) { return a * b; },
      [](const Grad& g) { return Values{g.dy * g.in[1], g.dy * g.in[0]}; });
});

}  // namespace
}  // namespace mx

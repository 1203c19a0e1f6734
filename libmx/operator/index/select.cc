#include "mx/common/parallel.h"
#include "mx/graph/scalar.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"
#include "mx/operator/window.h"

namespace mx {
namespace {

struct Where {
  void ports(Ports& p) const {
    p.input("condition", "Shaped like `x`, or a vector that chooses whole rows.").usually_same_dtype();
    p.input("x");
    p.input("y");
  }

  void infer(Inference& io) const {
    const Shape& condition = io.partial_input(0);
    Shape shape = io.partial_output(0);
    for (const int input : {1, 2}) {
      require(shape.merge(io.partial_input(input)), io.input_name(input), " has shape ",
              io.partial_input(input), ", but must have shape ", shape);
    }
    if (!shape.has_rank() && condition.rank() <= 1) return;
    const bool chooses_rows = condition.rank() == 1 && shape.rank() > 1;
    require(shape.merge(chooses_rows ? Shape::of_rank(shape.rank()).with(0, condition[0]) : condition),
            "condition has shape ", condition, ", but must have the shape of x, ", shape,
            ", or one entry for each row");
    if (condition.has_rank()) io.expect_input(0, chooses_rows ? Shape{shape[0]} : shape);
    io.expect_input(1, shape);
    io.expect_input(2, shape);
    io.set_output(0, shape);
  }

  Value expand(const Call& c) const {
    const int rank = c.in[1].rank();
    return select(c.in[0].rank() == rank ? c.in[0] : along_axis(c.in[0], 0, rank), c.in[1], c.in[2]);
  }
};

void write_one_hot(const View& indices, const View& result, const Scalar& on_value, const Scalar& off_value) {
  require_no_nan(indices);
  const View on = on_value.view();
  const ReadAs<int64_t> hot(indices);
  const int64_t depth = result.shape.back();
  off_value.fill(result);
  parallel_each(indices.elements(), 8, [&](int64_t row) {
    if (hot[row] < 0 || hot[row] >= depth) return;
    char* element = result.as<char>() + (((row * depth) + hot[row]) * size_of(result.dtype));
    convert_elements(on.data, on.dtype, element, result.dtype, 1);
  });
}

struct OneHot {
  int64_t depth = 0;
  Scalar on_value = 1;
  Scalar off_value = 0;
  DType dtype = DType::float32;

  void fields(Fields& f) {
    f("depth", depth, "Size of the new last axis.").required().at_least(0);
    f("on_value", on_value, "The value at each index.");
    f("off_value", off_value, "The value elsewhere.");
    f("dtype", dtype, "The dtype of the result.");
  }
  void validate() const {
    on_value.require_fit(dtype, "on_value");
    off_value.require_fit(dtype, "off_value");
  }
  void infer(Inference& io) const {
    if (io.partial_input(0).has_rank()) io.set_output(0, join(io.partial_input(0), {depth}));
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
  void run(const KernelCall& call) const { write_one_hot(call.in[0], call.out[0], on_value, off_value); }
};

struct OneHotLike {
  void ports(Ports& p) const {
    p.input("lhs", "One index for each row.").usually_same_dtype();
    p.input("rhs", "Gives the shape and dtype; its values are not read.");
  }
  void infer(Inference& io) const {
    const Shape& shape = io.shape(1, 2, "(row, class)");
    io.expect_input(0, {shape[0]});
    io.set_output(0, shape);
  }
  void run(const KernelCall& call) const { write_one_hot(call.in[0], call.out[0], 1, 0); }
};

struct Diag {
  int k = 0;
  int axis1 = 0;
  int axis2 = 1;

  void fields(Fields& f) {
    f("k", k, "The diagonal: 0 is the main one, and positive ones lie above it.");
    f("axis1", axis1, "The axis of the rows. Ignored for a vector.");
    f("axis2", axis2, "The axis of the columns. Ignored for a vector.");
  }

  /// The diagonal among the flattened elements of a matrix.
  Range diagonal(int64_t rows, int64_t columns) const {
    const int64_t row = std::max<int64_t>(0, -int64_t{k});
    const int64_t column = std::max(0, k);
    const int64_t count = std::min(rows - row, columns - column);
    require(count >= 0, "a matrix of shape ", Shape{rows, columns}, " has no diagonal ", k);
    return {(row * columns) + column, count, columns + 1};
  }

  /// The other axes, then those of the matrices.
  Dims order(const Shape& shape) const {
    const Dims matrix = {shape.axis(axis1), shape.axis(axis2)};
    require(matrix[0] != matrix[1], "axis1 and axis2 must differ, but both are axis ", matrix[0]);
    return join(other_axes(shape.rank(), matrix), matrix);
  }

  void infer(Inference& io) const {
    const Shape& input = io.shape(0);
    if (input.rank() == 1) return io.set_output(0, Dims(2, input[0] + std::abs(int64_t{k})));
    const Shape moved = input.permuted(order(input));
    const int rows = moved.rank() - 2;
    io.set_output(0, join(moved.part(0, rows), {diagonal(moved[rows], moved.back()).count}));
  }

  Value expand(const Call& c) const {
    const Shape& result = c.out_types[0].shape;
    if (c.in[0].rank() == 1)
      return reshape(Window({result.elements()}).narrow(0, diagonal(result[0], result[1])).embed(c.in[0]),
                     result);
    const Value matrices = transpose(c.in[0], order(c.in[0].shape()));
    const int last = result.rank() - 1;
    const Shape matrix = matrices.shape().part(last, last + 2);
    const Value flat = reshape(matrices, result.with(last, matrix.elements()));
    return Window(flat.shape()).narrow(last, diagonal(matrix[0], matrix[1])).take(flat);
  }
};

const Family family([] {
  declare<Where>("where", "Takes from `x` where `condition` is not zero, and from `y` elsewhere.")
      .aliases({"_sparse_where"});
  declare<OneHot>("one_hot", "Marks each index on a new last axis. One that is out of range marks nothing.")
      .aliases({"_npx_one_hot"})
      .inputs({"indices"})
      .zero_gradient();
  declare<OneHotLike>("_onehot_encode", "Like `one_hot`, with the depth that a matrix gives.")
      .zero_gradient();
  declare<Diag>("diag",
                "A matrix with a vector on a diagonal; or, of any other array, a diagonal as the last axis.");
});

}  // namespace
}  // namespace mx

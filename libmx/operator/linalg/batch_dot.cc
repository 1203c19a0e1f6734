#include "mx/common/parallel.h"
#include "mx/kernels/gemm.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct BatchDot {
  bool transpose_a = false;
  bool transpose_b = false;

  void fields(Fields& f) {
    f("transpose_a", transpose_a, "Transpose the matrices of `lhs` first.");
    f("transpose_b", transpose_b, "Transpose the matrices of `rhs` first.");
    f.ignored("forward_stype", "{None, 'csr', 'default', 'row_sparse'},optional, default='None'");
  }

  GemmSizes sizes(const Shape& a, const Shape& b) const {
    const int last = a.rank() - 1;
    return {a[transpose_a ? last : last - 1], b[transpose_b ? last - 1 : last],
            a[transpose_a ? last - 1 : last]};
  }

  void infer(Inference& io) const {
    const Shape& a = io.partial_input(0);
    const Shape& b = io.partial_input(1);
    const Shape& out = io.partial_output(0);
    if (!a.has_rank()) return;
    require(a.rank() >= 2, "lhs has shape ", a, ", but must have at least 2 axes");
    const int last = a.rank() - 1;
    // The batch of `known`, over matrices of these sizes.
    const auto stack = [&](const Shape& known, int64_t rows, int64_t columns, bool is_transposed = false) {
      return join(known.part(0, last - 1), is_transposed ? Shape{columns, rows} : Shape{rows, columns});
    };
    io.expect_input(1, stack(a, sizes(a, a).depth, unknown_size, transpose_b));
    io.set_output(0, stack(b, sizes(a, b).rows, sizes(a, b).columns));
    const int64_t depth = b[transpose_b ? last : last - 1];
    io.expect_input(0, stack(out, out[last - 1], depth, transpose_a));
    io.expect_input(1, stack(out, depth, out[last], transpose_b));
  }

  double multiply_adds(std::span<const TensorType> inputs, std::span<const TensorType> outputs) const {
    const int64_t depth = sizes(inputs[0].shape, inputs[1].shape).depth;
    return static_cast<double>(outputs[0].shape.elements()) * static_cast<double>(depth);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Shape& a = call.in[0].shape;
    const Shape& b = call.in[1].shape;
    const GemmSizes product = sizes(a, b);
    const int64_t batch = a.product(0, a.rank() - 2);
    // Threads take whole matrices; a single one is split inside gemm.
    parallel_each(batch, product.rows * product.columns * product.depth / 8, [&](int64_t index) {
      gemm<T>(product, {call.input<T>(0) + (index * product.rows * product.depth), a.back(), transpose_a},
              {call.input<T>(1) + (index * product.depth * product.columns), b.back(), transpose_b},
              call.output<T>(0) + (index * product.rows * product.columns), product.columns);
    });
  }

  Values gradient(const Grad& g) const {
    const Value& a = g.in[0];
    const Value& b = g.in[1];
    return {transpose_a ? matmul(b, g.dy, transpose_b, true) : matmul(g.dy, b, false, !transpose_b),
            transpose_b ? matmul(g.dy, a, true, transpose_a) : matmul(a, g.dy, !transpose_a, false)};
  }
};

const Family family([] {
  declare<BatchDot>("batch_dot",
                    "Matrix products over the last two axes; the axes before them are the batch.")
      .inputs({"lhs", "rhs"})
      .aliases({"_npx_batch_dot"})
      .heavy();
});

}  // namespace
}  // namespace mx

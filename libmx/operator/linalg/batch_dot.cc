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
    const Shape& a = io.shape(0);
    require(a.rank() >= 2, "lhs has shape ", a, ", but must have at least 2 axes");
    const Shape batch = a.part(0, a.rank() - 2);
    const int64_t depth = sizes(a, a).depth;
    io.expect_input(1, join(batch, transpose_b ? Shape{unknown_size, depth} : Shape{depth, unknown_size}));
    const GemmSizes product = sizes(a, io.shape(1));
    io.set_output(0, join(batch, {product.rows, product.columns}));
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

void declare_batch_dot() {
  declare<BatchDot>("batch_dot",
                    "Matrix products over the last two axes; the axes before them are the batch.")
      .inputs({"lhs", "rhs"})
      .aliases({"_npx_batch_dot"})
      .heavy();
}

const Family family(declare_batch_dot);

}  // namespace
}  // namespace mx

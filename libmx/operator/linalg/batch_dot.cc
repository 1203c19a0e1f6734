#include "mx/common/parallel.h"
#include "mx/kernels/gemm.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct BatchDot {
  const char* name = "batch_dot";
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

  double multiply_adds(Types inputs, Types outputs) const {
    const int64_t depth = sizes(inputs[0].shape, inputs[1].shape).depth;
    return static_cast<double>(outputs[0].shape.elements()) * static_cast<double>(depth);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Shape& a = call.in[0].shape;
    const Shape& b = call.in[1].shape;
    const GemmSizes product = sizes(a, b);
    const int64_t batch = a.product(0, a.rank() - 2);
    // Threads take whole matrices, unless gemm can keep more of them busy with each.
    const int64_t cost = product.rows * product.columns * product.depth / 8;
    const bool splits_each = threads_for(static_cast<double>(cost) / 8) > batch;
    parallel_each(batch, splits_each ? 0 : cost, [&](int64_t index) {
      gemm<T>(product, {call.input<T>(0) + (index * product.rows * product.depth), a.back(), transpose_a},
              {call.input<T>(1) + (index * product.depth * product.columns), b.back(), transpose_b},
              call.output<T>(0) + (index * product.rows * product.columns), product.columns);
    });
  }

  Values gradient(const Grad& g) const {
    const Value& a = g.in[0];
    const Value& b = g.in[1];
    const auto times = [&](const Value& lhs, const Value& rhs, bool turns_lhs, bool turns_rhs) {
      return call(name, {lhs, rhs}, {{"transpose_a", turns_lhs}, {"transpose_b", turns_rhs}});
    };
    return {transpose_a ? times(b, g.dy, transpose_b, true) : times(g.dy, b, false, !transpose_b),
            transpose_b ? times(g.dy, a, true, transpose_a) : times(a, g.dy, !transpose_a, false)};
  }
};

/// NumPy's products of integers, which are exact up to any size and then wrap around.
struct WrappingBatchDot : BatchDot {
  void infer_dtypes(Inference& io) const {
    io.expect_dtype(0, DType::int64);
    io.dtypes_by_ports();
  }

  void run(const KernelCall& call) const {
    if (call.out[0].elements() == 0) return;
    const GemmSizes n = sizes(call.in[0].shape, call.in[1].shape);
    const int64_t b_stride = transpose_b ? n.depth : 1;
    parallel_each(call.out[0].elements() / n.columns, n.columns * n.depth, [&](int64_t line) {
      const int64_t row = line % n.rows;
      const int64_t* a = call.input<int64_t>(0) + (line / n.rows * n.rows * n.depth);
      const int64_t* b = call.input<int64_t>(1) + (line / n.rows * n.depth * n.columns);
      auto* sums = reinterpret_cast<uint64_t*>(call.output<int64_t>(0)) + (line * n.columns);
      std::fill_n(sums, n.columns, 0);
      for (int64_t term = 0; term < n.depth; ++term) {
        const uint64_t factor = a[transpose_a ? (term * n.rows) + row : (row * n.depth) + term];
        const int64_t* others = b + (transpose_b ? term : term * n.columns);
        for (int64_t column = 0; column < n.columns; ++column)
          sums[column] += factor * others[column * b_stride];
      }
    });
  }
};

const Family family([] {
  declare<BatchDot>("batch_dot",
                    "Matrix products over the last two axes; the axes before them are the batch.")
      .inputs({"lhs", "rhs"})
      .aliases({"_npx_batch_dot"})
      .heavy();
  const char* wrapping = "_internal_wrapping_batch_dot";
  declare(wrapping, "The same for int64, modulo 2 to the 64.", WrappingBatchDot{{.name = wrapping}})
      .inputs({"lhs", "rhs"})
      .heavy();
});

}  // namespace
}  // namespace mx

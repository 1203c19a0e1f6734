#include "convolve.h"
#include "epilogue.h"
#include "mx/graph/graph.h"
#include "mx/kernels/gemm.h"
#include "mx/kernels/strided.h"

namespace mx {
namespace {

/// Its rows lie along the last axis of the data.
struct Dense : EpilogueSettings {
  void ports(Ports& p) const {
    p.input("data");
    p.input("weight");
    epilogue_ports(p);
    p.output("output").in_place_of(has_residual ? residual_input() : -1);
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0);
    io.expect_input(1, {unknown_size, data.back()});
    const Shape result = data.with(data.rank() - 1, io.shape(1)[0]);
    infer_epilogue(io, result);
    io.set_output(0, result);
  }

  void run(const KernelCall& call) const {
    const Shape& data = call.in[0].shape;
    const GemmSizes sizes = {data.product(0, data.rank() - 1), call.in[1].shape[0], data.back()};
    gemm(sizes, {call.input<float>(0), sizes.depth}, {call.input<float>(1), sizes.depth, true},
         destination(call, sizes.columns));
  }
};

struct FullyConnected {
  int64_t num_hidden = 1;
  bool no_bias = false;
  bool flatten = true;

  void fields(Fields& f) {
    f("num_hidden", num_hidden, "Number of outputs for each row.").required().at_least(1);
    f("no_bias", no_bias, "Leave the bias out.");
    f("flatten", flatten,
      "Merge all axes but the first into one row. Otherwise rows lie along the last axis.");
  }

  void ports(Ports& p) const {
    p.input("data");
    p.input("weight", "Of shape (num_hidden, length of a row).").parameter();
    p.input("bias", "Of shape (num_hidden,).").parameter().only_if(!no_bias);
  }

  // The axes before this one number the rows.
  int row_axis(const Shape& data) const { return flatten ? 1 : data.rank() - 1; }
  Shape as_matrix(const Shape& data) const {
    return {data.product(0, row_axis(data)), data.product(row_axis(data), data.rank())};
  }

  void infer(Inference& io) const {
    // Old checkpoints hold the bias as a column.
    if (!no_bias && io.partial_input(2) != Shape{num_hidden, 1}) io.expect_input(2, {num_hidden});
    const Shape data = io.partial_input(0);
    if (!data.has_rank()) return;
    require(!data.empty(), "data must have at least one axis");
    io.expect_input(1, {num_hidden, as_matrix(data)[1]});
    io.set_output(0, join(data.part(0, row_axis(data)), {num_hidden}));
    io.expect_input(
        0, join(io.partial_output(0).part(0, row_axis(data)), data.part(row_axis(data), data.rank())));
  }

  double multiply_adds(Types inputs, Types /*outputs*/) const {
    return static_cast<double>(inputs[0].shape.elements()) * static_cast<double>(num_hidden);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Shape matrix = as_matrix(call.in[0].shape);
    if constexpr (std::is_same_v<T, float>) {
      return gemm({matrix[0], num_hidden, matrix[1]}, {call.input<T>(0), matrix[1]},
                  {call.input<T>(1), matrix[1], true},
                  {call.output<T>(0), num_hidden, no_bias ? nullptr : call.input<T>(2)});
    }
    if (!no_bias)
      copy_strided(Strided(call.in[2].reshaped({num_hidden})).broadcast_to(call.out[0].shape), call.out[0]);
    gemm<T>({matrix[0], num_hidden, matrix[1]}, {call.input<T>(0), matrix[1]},
            {call.input<T>(1), matrix[1], true}, call.output<T>(0), num_hidden, 1, no_bias ? 0 : 1);
  }

  Values gradient(const Grad& g) const {
    const Value x = reshape(g.x, as_matrix(g.x.shape()));
    const Value dy = reshape(g.dy, {x.shape()[0], num_hidden});
    Values gradients = {reshape(matmul(dy, g.in[1]), g.x.shape()), matmul(dy, x, true)};
    if (!no_bias) gradients.push_back(reshape(sum_over(dy, {0}), g.in[2].shape()));
    return gradients;
  }

  Value fuse(const Call& c, const Epilogue& epilogue) const {
    if (c.in[0].dtype() != DType::float32 || epilogue.mode == FusionMode::differentiable) return {};
    Values inputs = c.in;
    if (flatten && inputs[0].rank() != 2) inputs[0] = call("Flatten", {inputs[0]});
    if (!no_bias) inputs[2] = reshape(inputs[2], {num_hidden});
    // `gemm` reads the weight where it lies, and is almost as fast. So it is packed only if it is copied
    // anyway.
    const bool is_copied = !c.graph.is_weight.empty() && !c.in[1].is_resizable() &&
                           std::ranges::count(c.graph.inputs, c.in[1].id()) == 0;
    if (is_copied || (epilogue.mode == FusionMode::bfloat16 && has_bfloat16_products())) {
      if (const Value fused = fuse_pointwise(1, inputs, epilogue)) return fused;
    }
    fold_scale(inputs, epilogue, {num_hidden, 1});
    Dense dense;
    dense.take(epilogue, inputs);
    return call(dense, inputs);
  }
};

const Family family([] {
  declare<FullyConnected>("FullyConnected",
                          "A dense layer: each row of data times the transposed weight, plus the bias.")
      .aliases({"_npx_fully_connected", "_sparse_FullyConnected"})
      .heavy();
  declare<Dense>("_internal_dense", "A dense layer with a residual and an activation.").heavy();
});

}  // namespace
}  // namespace mx

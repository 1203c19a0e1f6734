#include <cmath>

#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/kernels/gemm.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

/// An array (step, batch, heads * parts * size), in which each head has its query, key or value side by side.
struct Interleaved {
  int64_t heads;
  int64_t parts;

  // The size of one part of one head.
  int64_t size_in(const Inference& io, int input) const {
    const Shape& shape = io.shape(input, 3, "(step, batch, feature)");
    require(shape[2] % (heads * parts) == 0, io.input_name(input), " has shape ", shape,
            ", but its last axis must be a multiple of ", heads * parts);
    return shape[2] / (heads * parts);
  }

  // One part of one head, counted through the batch, as it lies in memory: (step, size).
  template <class T>
  Matrix<T> matrix(const View& all, int64_t head, int64_t part, bool is_transposed = false) const {
    const int64_t size = all.shape[2] / (heads * parts);
    return {all.as<T>() + (((head * parts) + part) * size), all.shape[1] * all.shape[2], is_transposed};
  }

  // One part, as (batch * heads, step, size).
  Value take(const Value& all, int64_t part) const {
    const Shape& shape = all.shape();
    const int64_t size = shape[2] / (heads * parts);
    const Value by_head = reshape(all, {shape[0], shape[1] * heads, parts * size});
    return transpose(slice_axis(by_head, 2, part * size, (part + 1) * size), {1, 0, 2});
  }
};

struct Attention {
  bool is_self = true;
  int heads = 1;

  void fields(Fields& f) { f("heads", heads, "Number of attention heads.").required().at_least(1); }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  // Keys and values are the last two parts.
  Interleaved source() const { return {heads, is_self ? 3 : 2}; }
};

struct Scores : Attention {
  Interleaved queries() const { return {heads, is_self ? 3 : 1}; }

  void infer(Inference& io) const {
    const int keys = io.input_count() - 1;
    const int64_t size = queries().size_in(io, 0);
    const Shape& shape = io.shape(0);
    io.expect_input(keys, {unknown_size, shape[1], checked_product(size * heads, source().parts)});
    io.set_output(0, {checked_product(shape[1], heads), shape[0], io.shape(keys)[0]});
  }

  double multiply_adds(Types inputs, Types outputs) const {
    const int64_t size = inputs[0].shape[2] / (heads * queries().parts);
    return static_cast<double>(outputs[0].shape.elements()) * static_cast<double>(size);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Shape& shape = call.out[0].shape;
    const GemmSizes sizes = {shape[1], shape[2], call.in[0].shape[2] / (heads * queries().parts)};
    const int64_t count = sizes.rows * sizes.columns;
    const auto scale = static_cast<T>(1 / std::sqrt(std::max<double>(1, sizes.depth)));
    parallel_each(shape[0], count * sizes.depth / 8, [&](int64_t head) {
      T* const scores = call.output<T>(0) + (head * count);
      gemm<T>(sizes, queries().matrix<T>(call.in[0], head, 0),
              source().matrix<T>(call.in.back(), head, source().parts - 2, true), scores, sizes.columns);
      vectorized_for<T>([=] {
#pragma omp simd
        for (int64_t index = 0; index < count; ++index) scores[index] *= scale;
      });
    });
  }

  Value expand(const Call& c) const {
    const Value query = queries().take(c.in[0], 0);
    return matmul(query / std::sqrt(query.shape()[2]), source().take(c.in.back(), source().parts - 2), false,
                  true);
  }
};

struct WeightedValues : Attention {
  void infer(Inference& io) const {
    const int64_t size = source().size_in(io, 0);
    const Shape& shape = io.shape(0);
    io.expect_input(1, {checked_product(shape[1], heads), is_self ? shape[0] : unknown_size, shape[0]});
    io.set_output(0, {io.shape(1)[1], shape[1], heads * size});
  }

  double multiply_adds(Types inputs, Types outputs) const {
    return static_cast<double>(outputs[0].shape.elements()) * static_cast<double>(inputs[1].shape[2]);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Shape& weights = call.in[1].shape;
    const GemmSizes sizes = {weights[1], call.out[0].shape[2] / heads, weights[2]};
    parallel_each(weights[0], sizes.rows * sizes.columns * sizes.depth / 8, [&](int64_t head) {
      gemm<T>(sizes, {call.input<T>(1) + (head * sizes.rows * sizes.depth), sizes.depth},
              source().matrix<T>(call.in[0], head, source().parts - 1),
              call.output<T>(0) + (head * sizes.columns), weights[0] * sizes.columns);
    });
  }

  Value expand(const Call& c) const {
    const Value mixed = matmul(c.in[1], source().take(c.in[0], source().parts - 1));
    return reshape(transpose(mixed, {1, 0, 2}), c.out_types[0].shape);
  }
};

const Family family([] {
  declare("_contrib_interleaved_matmul_selfatt_qk",
          "Scaled products of queries and keys, as (batch * heads, step, step). The input is (step, batch, "
          "heads * 3 * size): a query, a key and a value for each head in turn.",
          Scores{{true}})
      .inputs({"queries_keys_values"})
      .heavy();
  declare("_contrib_interleaved_matmul_selfatt_valatt",
          "Values summed with attention weights, as (step, batch, heads * size). The first input is (step, "
          "batch, heads * 3 * size), and the weights are (batch * heads, step, step).",
          WeightedValues{{true}})
      .inputs({"queries_keys_values", "attention"})
      .heavy();
  declare("_contrib_interleaved_matmul_encdec_qk",
          "Scaled products of queries and keys, as (batch * heads, query, key). The inputs are (query, "
          "batch, heads * size) and (key, batch, heads * 2 * size): a key and a value for each head in turn.",
          Scores{{false}})
      .inputs({"queries", "keys_values"})
      .heavy();
  declare("_contrib_interleaved_matmul_encdec_valatt",
          "Values summed with attention weights, as (query, batch, heads * size). The first input is (key, "
          "batch, heads * 2 * size), and the weights are (batch * heads, query, key).",
          WeightedValues{{false}})
      .inputs({"keys_values", "attention"})
      .heavy();
});

}  // namespace
}  // namespace mx

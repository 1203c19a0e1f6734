#include "mx/common/parse.h"
#include "mx/graph/registry.h"
#include "sparse/kernel.h"

/// \file
/// Copies, and elementwise operators: their dense kernels run on the stored values alone.

namespace mx::sparse {
namespace {

void copy_input(const SparseCall& call) { store(call.in[0], call.out); }

Choice copy_rule(const Query& q) {
  return Kernel{q.out.storage == StorageType::undefined ? q.in[0].storage : q.out.storage, copy_input};
}

Choice assignment_rule(const Query& q) { return q.in[0].shape == q.out.shape ? copy_rule(q) : std::nullopt; }

Choice cast_storage_rule(const Query& q) {
  const std::string_view wanted = setting(q.op, "stype", "");
  for (const StorageType storage : {StorageType::row_sparse, StorageType::csr}) {
    if (wanted == name_of(storage)) return Kernel{storage, copy_input};
  }
  return Kernel{StorageType::dense, copy_input};
}

void clear(const SparseCall& call) { store(NDArray(call.out.type()), call.out); }

Choice zeros_like_rule(const Query& q) { return Kernel{q.in[0].storage, clear}; }

Choice fill_rule(const Query& q) {
  if (parse_real(setting(q.op, "src", setting(q.op, "value", "0"))) != 0) return std::nullopt;
  return Kernel{q.out.storage, clear};
}

bool keeps_zero(const Query& q) {
  Arrays zeros;
  for (const TensorType& type : q.in) zeros.push_back(zero_filled({1}, type.dtype));
  return *converted(run_dense(q.op, zeros, {1}, q.out.dtype), DType::float64).view().as<double>() == 0;
}

Choice stored_only_rule(const Query& q) {
  if (q.is_dense(0)) return std::nullopt;
  return Kernel{q.in[0].storage, map_stored};
}

Choice unary_rule(const Query& q) { return keeps_zero(q) ? stored_only_rule(q) : std::nullopt; }

Choice csr_unary_rule(const Query& q) { return q.is_csr(0) ? unary_rule(q) : std::nullopt; }

NDArray combine_at(const SparseCall& call, StorageType storage, IntegerSpan positions) {
  const Arrays operands = {values_at(call.in[0], storage, positions),
                           values_at(call.in[1], storage, positions)};
  return run_dense(call.op, operands, operands[0].shape(), call.out.dtype());
}

void combine_on_union(const SparseCall& call) {
  const Integers positions = united(positions_of(call.in[0]), positions_of(call.in[1]));
  set_entries(call.out, positions, combine_at(call, call.out.storage(), positions));
}

Choice union_rule(const Query& q) {
  if (q.is_dense(0) || q.in[0].storage != q.in[1].storage) return std::nullopt;
  return Kernel{q.in[0].storage, combine_on_union};
}

// Where the sparse operand has nothing, the result is the dense one.
void add_to_dense(const SparseCall& call) {
  const int which = call.in[0].is_sparse() ? 0 : 1;
  const Integers positions = positions_of(call.in[which]);
  const NDArray sums = combine_at(call, call.in[which].storage(), positions);
  store(call.in[1 - which], call.out);
  put_pieces(sums, positions, call.out);
}

template <bool commutes>
Choice mixed_sum_rule(const Query& q) {
  if (q.is_dense(0) == q.is_dense(1)) return std::nullopt;
  const bool is_scatter = q.in[0].shape == q.in[1].shape && (commutes || q.is_dense(0));
  return Kernel{StorageType::dense, is_scatter ? add_to_dense : nullptr};
}

template <bool commutes>
Choice sum_rule(const Query& q) {
  return q.is_dense(0) || q.is_dense(1) ? mixed_sum_rule<commutes>(q) : union_rule(q);
}

// What meets the stored values of `pattern` when `other` is broadcast to its shape.
NDArray facing_values(const NDArray& pattern, NDArray other) {
  const StorageType storage = pattern.storage();
  const Shape& whole = pattern.shape();
  if (other.storage() != storage || other.shape()[0] != whole[0]) other = as_dense(other);
  Integers positions = positions_of(pattern);
  if (storage == StorageType::row_sparse) {
    const bool has_rows = other.shape().rank() == whole.rank() && other.shape()[0] == whole[0];
    return has_rows ? values_at(other, storage, positions) : other;
  }
  const Shape own = join(Dims(2 - other.shape().rank(), 1), other.shape());
  for (int64_t& position : positions)
    position = (position / whole[1] % own[0] * own[1]) + (position % whole[1] % own[1]);
  return values_at(other, storage, positions);
}

// Where operand `which` has nothing, neither has the result.
template <int which>
void combine_on_pattern(const SparseCall& call) {
  SparseParts parts = call.in[which].sparse().parts();
  Arrays operands(2);
  operands[which] = parts.values;
  operands[1 - which] = facing_values(call.in[which], call.in[1 - which]);
  parts.values = run_dense(call.op, operands, parts.values.shape(), call.out.dtype());
  call.out.sparse().set(std::move(parts));
}

Choice left_pattern_rule(const Query& q) {
  if (q.is_dense(0) || q.in[0].shape != q.out.shape ||
      (!q.is_dense(1) && q.in[1].shape.rank() != q.out.shape.rank()))
    return std::nullopt;
  return Kernel{q.in[0].storage, combine_on_pattern<0>};
}

Choice product_rule(const Query& q) {
  if (q.is_dense(0) && !q.is_dense(1)) return Kernel{q.in[1].storage, combine_on_pattern<1>};
  return q.is_dense(1) ? left_pattern_rule(q) : union_rule(q);
}

Choice csr_by_dense_rule(const Query& q) {
  return q.is_csr(0) && q.is_dense(1) ? left_pattern_rule(q) : std::nullopt;
}

Choice dense_result_rule(const Query& /*q*/) { return Kernel(); }

// MXNet marks the operators that its sparse module offers with an alias.
bool is_offered_for_sparse(const Definition& definition) {
  return std::ranges::any_of(definition.aliases,
                             [](const std::string& alias) { return alias.starts_with("_sparse_"); });
}

}  // namespace

void add_elementwise_rules(Table& table) {
  table.add({"_copyto"}, copy_rule);
  table.add({"_internal_broadcast"}, assignment_rule);
  table.add_maker("cast_storage", cast_storage_rule);
  table.add({"_internal_zeros_like"}, zeros_like_rule);
  table.add({"_zeros", "_set_value", "_internal_full"}, fill_rule);

  for (const Definition* definition : Registry::get().definitions()) {
    if (definition->traits.is_elementwise && definition->fixed_ports.inputs.size() == 1 &&
        is_offered_for_sparse(*definition))
      table.add({definition->name}, unary_rule);
  }
  table.add({"_copy", "Cast", "amp_cast", "make_loss", "_contrib_gradientmultiplier", "_plus_scalar",
             "_minus_scalar", "_mul_scalar", "_div_scalar", "_equal_scalar", "_not_equal_scalar",
             "_greater_scalar", "_greater_equal_scalar", "_lesser_scalar", "_lesser_equal_scalar"},
            unary_rule);
  table.add({"_internal_quadratic"}, csr_unary_rule);
  table.add({"_scatter_plus_scalar", "_scatter_minus_scalar"}, stored_only_rule);

  table.add({"elemwise_add", "_grad_add"}, sum_rule<true>);
  table.add({"elemwise_sub"}, sum_rule<false>);
  table.add({"broadcast_add"}, mixed_sum_rule<true>);
  table.add({"broadcast_sub"}, mixed_sum_rule<false>);
  table.add({"_maximum", "_minimum", "_hypot"}, union_rule);
  table.add({"elemwise_mul"}, product_rule);
  table.add({"broadcast_mul", "broadcast_div"}, csr_by_dense_rule);
  table.add({"_scatter_elemwise_div", "_internal_scale"}, left_pattern_rule);
  table.add({"where", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput",
             "_random_uniform_like", "_random_normal_like"},
            dense_result_rule);
}

}  // namespace mx::sparse

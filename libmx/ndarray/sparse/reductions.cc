#include <cmath>

#include "mx/common/parse.h"
#include "mx/kernels/convert.h"
#include "sparse/kernel.h"

namespace mx::sparse {
namespace {

// The input's shape, with size one on the axes that `op` reduces.
Shape kept_shape(const Operator& op, TensorType input) {
  TensorType output;
  const OperatorRef keeping = op.definition().create(with(op.attributes(), {{"keepdims", true}}));
  infer_outputs(*keeping, {&input, 1}, {&output, 1});
  return output.shape;
}

// For each element of `shape`, its place in `kept`, which broadcasts to that.
Integers places_in(const Shape& kept, const Shape& shape) {
  Integers places = {0};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Integers longer;
    for (const int64_t place : places) {
      for (int64_t index = 0; index < shape[axis]; ++index)
        longer.push_back((place * kept[axis]) + (index % kept[axis]));
    }
    places = std::move(longer);
  }
  return places;
}

// Sums of `term` over the stored values, in an array of shape `kept`.
template <class T>
NDArray sum_stored(const NDArray& array, const Shape& kept, T (*term)(T)) {
  NDArray result = zero_filled(kept, dtype_of<T>);
  const NDArray stored = values_of(array);
  if (stored.shape().elements() == 0) return result;
  T* sums = result.view().as<T>();
  const ReadAs<T> values(stored.view());
  const T* value = values.data();
  const Shape& shape = array.shape();
  const int64_t width = kept.product(1, kept.rank());
  if (array.storage() == StorageType::csr) {
    for (const int64_t position : positions_of(array))
      sums[(position / shape[1] % kept[0] * width) + (position % shape[1] % width)] += term(*value++);
  } else if (array.storage() == StorageType::row_sparse) {
    const Integers places = places_in(kept.without(0), shape.without(0));
    for (const int64_t row : positions_of(array)) {
      T* row_sums = sums + (row % kept[0] * width);
      for (const int64_t place : places) row_sums[place] += term(*value++);
    }
  }
  return result;
}

template <class T>
void finish(const NDArray& sums, const NDArray& out, FunctionRef<T(T)> last_step) {
  for (T& sum : std::span(sums.view().as<T>(), sums.shape().elements())) sum = last_step(sum);
  store(sums, out);
}

enum class Kind : uint8_t { sum, mean, square_sum };

template <Kind kind, class T>
void reduce_as(const SparseCall& call) {
  const Shape kept = kept_shape(call.op, call.in[0].type());
  const int64_t count = call.in[0].shape().elements() / kept.elements();
  const NDArray sums =
      sum_stored<T>(call.in[0], kept, [](T x) { return kind == Kind::square_sum ? x * x : x; });
  finish<T>(sums, call.out, [&](T sum) { return kind == Kind::mean ? sum / static_cast<T>(count) : sum; });
}

void square_sum_of_rows(const SparseCall& call) {
  SparseParts parts = call.in[0].sparse().parts();
  const Shape shape = call.out.shape().with(0, parts.values.shape()[0]);
  parts.values = run_dense(call.op, {&parts.values, 1}, shape, call.out.dtype());
  call.out.sparse().set(std::move(parts));
}

template <Kind kind>
Choice reduction_rule(const Query& q) {
  if (q.is_dense(0) || q.in[0].shape.elements() == 0) return Kernel();
  if (kind == Kind::square_sum && q.is_rows(0) && is_set(q.op, "keepdims") && q.out.shape[0] > 1)
    return Kernel{StorageType::row_sparse, square_sum_of_rows};
  return Kernel{StorageType::dense,
                is_floating(q.in[0].dtype) ? reduce_as<kind, double> : reduce_as<kind, int64_t>};
}

void norm(const SparseCall& call) {
  const bool is_euclidean = parse_integer(setting(call.op, "ord", "2")) == 2;
  const auto term = is_euclidean ? +[](double x) { return x * x; } : +[](double x) { return std::abs(x); };
  finish<double>(sum_stored(call.in[0], kept_shape(call.op, call.in[0].type()), term), call.out,
                 [&](double sum) { return is_euclidean ? std::sqrt(sum) : sum; });
}

Choice norm_rule(const Query& q) { return Kernel{StorageType::dense, q.is_dense(0) ? nullptr : norm}; }

void count_stored(const SparseCall& call) {
  const std::string_view axis = setting(call.op, "axis", "None");
  Shape kept = {1, 1};
  if (!is_none(axis)) kept = call.in[0].shape().with(kept.axis(parse_integer(axis)), 1);
  store(sum_stored<int64_t>(call.in[0], kept, [](int64_t /*value*/) { return int64_t{1}; }), call.out);
}

Choice count_rule(const Query& q) {
  if (!q.is_csr(0)) return std::nullopt;
  return Kernel{StorageType::dense, count_stored};
}

}  // namespace

void add_reduction_rules(Table& table) {
  table.add({"sum"}, reduction_rule<Kind::sum>);
  table.add({"mean"}, reduction_rule<Kind::mean>);
  table.add({"_square_sum"}, reduction_rule<Kind::square_sum>);
  table.add({"norm"}, norm_rule);
  table.add({"_contrib_getnnz"}, count_rule);
}

}  // namespace mx::sparse

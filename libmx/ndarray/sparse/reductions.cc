#include <cmath>

#include "mx/common/parse.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"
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

// Sums of `term` over the stored values, for each element of `kept`.
template <class T>
std::vector<TotalOf<T>> sum_stored(const NDArray& array, const Shape& kept, TotalOf<T> (*term)(T)) {
  std::vector<TotalOf<T>> sums(kept.elements());
  const SparseParts parts = array.sparse().parts();
  if (parts.values.shape().elements() == 0) return sums;
  const IntegerSpan indices = integers_in(parts.indices);
  const int64_t width = kept.product(1, kept.rank());
  int64_t row = 0;
  if (array.storage() == StorageType::csr) {
    const IntegerSpan starts = integers_in(parts.row_starts);
    for_each_as<T>(parts.values.view(), [&](int64_t slot, T value) {
      while (slot >= starts[row + 1]) ++row;
      sums[(kept[0] == 1 ? 0 : row * width) + (width == 1 ? 0 : indices[slot])] += term(value);
    });
    return sums;
  }
  const Integers places = places_in(kept.without(0), array.shape().without(0));
  size_t column = 0;
  for_each_as<T>(parts.values.view(), [&](int64_t /*index*/, T value) {
    sums[(kept[0] == 1 ? 0 : indices[row] * width) + places[column]] += term(value);
    if (++column < places.size()) return;
    column = 0;
    ++row;
  });
  return sums;
}

template <class T>
void finish(const std::vector<TotalOf<T>>& sums, const NDArray& out,
            FunctionRef<TotalOf<T>(TotalOf<T>)> last_step) {
  const Scratch<T> results(std::ssize(sums));
  std::ranges::transform(sums, results.begin(), [&](TotalOf<T> sum) { return narrowed(last_step(sum)); });
  copy_results(results.view(out.shape()), out.view());
}

enum class Kind : uint8_t { sum, mean, square_sum };

template <Kind kind, class T>
void reduce_as(const SparseCall& call) {
  const Shape kept = kept_shape(call.op, call.in[0].type());
  const int64_t count = call.in[0].shape().elements() / kept.elements();
  using Total = TotalOf<T>;
  const auto term = [](T x) -> Total { return kind == Kind::square_sum ? narrowed(Total{x} * x) : x; };
  finish<T>(sum_stored<T>(call.in[0], kept, term), call.out,
            [&](Total sum) { return kind == Kind::mean ? sum / static_cast<Total>(count) : sum; });
}

template <Kind kind>
Choice reduction_rule(const Query& q) {
  if (q.is_dense(0) || q.in[0].shape.elements() == 0) return Kernel();
  if (kind == Kind::square_sum && q.is_rows(0) && is_set(q.op, "keepdims") && q.out.shape[0] > 1)
    return Kernel{StorageType::row_sparse, map_stored};
  return Kernel{StorageType::dense,
                is_floating(q.in[0].dtype) ? reduce_as<kind, double> : reduce_as<kind, int64_t>};
}

void norm(const SparseCall& call) {
  const bool is_euclidean = parse_integer(setting(call.op, "ord", "2")) == 2;
  const auto term = is_euclidean ? +[](double x) { return x * x; } : +[](double x) { return std::abs(x); };
  finish<double>(sum_stored<double>(call.in[0], kept_shape(call.op, call.in[0].type()), term), call.out,
                 [&](double sum) { return is_euclidean ? std::sqrt(sum) : sum; });
}

Choice norm_rule(const Query& q) { return Kernel{StorageType::dense, q.is_dense(0) ? nullptr : norm}; }

void count_stored(const SparseCall& call) {
  const std::string_view axis = setting(call.op, "axis", "None");
  Shape kept = {1, 1};
  if (!is_none(axis)) kept = call.in[0].shape().with(kept.axis(parse_integer(axis)), 1);
  finish<int64_t>(sum_stored<int64_t>(call.in[0], kept, [](int64_t /*value*/) { return WideInteger{1}; }),
                  call.out, std::identity());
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

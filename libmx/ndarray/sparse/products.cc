#include "mx/common/parallel.h"
#include "mx/graph/registry.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/strided.h"
#include "mx/kernels/vectorize.h"
#include "mx/operator/gather.h"
#include "sparse/kernel.h"

/// \file
/// Products with a csr matrix, and the gradient of a table of rows, which is one too.

namespace mx::sparse {
namespace {

/// Row `r` of a result is the sum of `weights[e] * factor[sources[e]]` for `e` from `starts[r]` up to
/// `starts[r + 1]`. Without weights they are ones.
struct RowSums {
  Integers starts;
  Integers sources;
  NDArray weights;
  Integers rows;  ///< After `transposed`: the position of each row.
};

RowSums sums_of(const NDArray& csr) {
  const SparseParts parts = csr.sparse().parts();
  return {to_integers(parts.row_starts), to_integers(parts.indices), parts.values, {}};
}

// Only the rows that have terms are kept.
RowSums transposed(const RowSums& sums) {
  Integers row_of(sums.sources.size());
  for (int64_t row = 0; row + 1 < std::ssize(sums.starts); ++row)
    std::fill(row_of.begin() + sums.starts[row], row_of.begin() + sums.starts[row + 1], row);
  const Integers order = sorting_order(sums.sources);
  RowSums result;
  result.sources.reserve(order.size());
  for (const int64_t entry : order) {
    if (result.rows.empty() || result.rows.back() != sums.sources[entry]) {
      result.rows.push_back(sums.sources[entry]);
      result.starts.push_back(std::ssize(result.sources));
    }
    result.sources.push_back(row_of[entry]);
  }
  result.starts.push_back(std::ssize(order));
  if (!sums.weights.is_none()) result.weights = take_pieces(sums.weights, order, sums.weights.shape());
  return result;
}

template <class T>
void add_up_as(const RowSums& sums, const View& factor, bool is_transposed, const View& result) {
  const ReadAs<T> matrix(factor);
  std::optional<ReadAs<T>> scales;
  if (!sums.weights.is_none()) scales.emplace(sums.weights.view());
  const T* weights = scales ? scales->data() : nullptr;
  const T* values = matrix.data();
  const int64_t* starts = sums.starts.data();
  const int64_t* sources = sums.sources.data();
  T* output = result.as<T>();
  const int64_t rows = result.shape[0];
  const int64_t width = result.shape[1];
  const int64_t row_stride = is_transposed ? 1 : width;
  const int64_t column_stride = is_transposed ? factor.shape[1] : 1;

  const auto by_element = [=](int64_t row) {
    for (int64_t column = 0; column < width; ++column) {
      double sum = 0;
      for (int64_t entry = starts[row]; entry < starts[row + 1]; ++entry) {
        if (sources[entry] == absent) continue;
        sum += (weights == nullptr ? 1 : weights[entry]) *
               values[(sources[entry] * row_stride) + (column * column_stride)];
      }
      output[(row * width) + column] = static_cast<T>(sum);
    }
  };
  const auto by_row = [=](int64_t row) {
    add_rows(output + (row * width), width, starts[row + 1] - starts[row], [=](const auto& add) {
      for (int64_t entry = starts[row]; entry < starts[row + 1]; ++entry) {
        if (sources[entry] != absent)
          add(values + (sources[entry] * width), weights == nullptr ? 1 : weights[entry]);
      }
    });
  };
  const int64_t cost = (width + 4) * (1 + (starts[rows] / std::max<int64_t>(rows, 1)));
  parallel_for(rows, cost, [&](int64_t begin, int64_t end) {
    if (is_transposed || width < 4) {
      for (int64_t row = begin; row < end; ++row) by_element(row);
    } else {
      vectorized_for<T>([=] {
        for (int64_t row = begin; row < end; ++row) by_row(row);
      });
    }
  });
}

// `factor` is a dense or row_sparse matrix.
NDArray add_up(RowSums sums, NDArray factor, bool is_transposed) {
  if (is_transposed) factor = as_dense(factor);
  const DType dtype = factor.dtype();
  const DType compute = compute_dtype(dtype) == DType::float32 ? DType::float32 : DType::float64;
  const int64_t width = factor.shape()[is_transposed ? 0 : 1];
  NDArray matrix = values_of(factor);
  if (factor.is_sparse()) sums.sources = slots_in(factor, sums.sources);
  if (const int64_t terms = std::ssize(sums.sources);
      dtype != compute && !is_transposed && terms < matrix.shape()[0]) {
    // Only the rows in use are converted.
    matrix = take_pieces(matrix, sums.sources, {terms, width});
    sums.sources = counting(terms);
  }
  if (!is_floating(dtype)) {
    const double largest_weight = sums.weights.is_none() ? 1 : checked_magnitude(sums.weights.view());
    int64_t terms = 0;
    for (size_t row = 1; row < sums.starts.size(); ++row)
      terms = std::max(terms, sums.starts[row] - sums.starts[row - 1]);
    require_exact_sum(terms, largest_weight * checked_magnitude(matrix.view()));
  }
  NDArray result({{std::ssize(sums.starts) - 1, width}, compute});
  (compute == DType::float32 ? add_up_as<float> : add_up_as<double>)(sums, matrix.view(), is_transposed,
                                                                     result.view());
  if (dtype == compute) return result;
  NDArray narrow({result.shape(), dtype});
  copy_results(result.view(), narrow.view());
  return narrow;
}

NDArray transposed(const NDArray& matrix) {
  NDArray result({matrix.shape().permuted({1, 0}), matrix.dtype()});
  copy_strided(Strided(matrix.view()).permuted({1, 0}), result.view());
  return result;
}

void csr_times_matrix(const SparseCall& call) {
  store(add_up(sums_of(call.in[0]), call.in[1], is_set(call.op, "transpose_b")), call.out);
}

void transposed_csr_times_matrix(const SparseCall& call) {
  RowSums sums = transposed(sums_of(call.in[0]));
  const Integers rows = std::move(sums.rows);
  set_entries(call.out, rows, add_up(std::move(sums), call.in[1], is_set(call.op, "transpose_b")));
}

// The transpose of the product of the transposes. Each row gets every column that the csr matrix uses.
void dense_times_csr(const SparseCall& call) {
  const NDArray factor = is_set(call.op, "transpose_a") ? call.in[0] : transposed(call.in[0]);
  if (is_set(call.op, "transpose_b"))
    return store(transposed(add_up(sums_of(call.in[1]), factor, false)), call.out);
  const RowSums sums = transposed(sums_of(call.in[1]));
  const Shape& shape = call.out.shape();
  Integers positions;
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (const int64_t column : sums.rows) positions.push_back((row * shape[1]) + column);
  }
  const NDArray product =
      call.out.is_sparse() ? call.out : NDArray(with_storage(call.out.type(), StorageType::csr));
  set_entries(product, positions, transposed(add_up(sums, factor, false)).reshaped({std::ssize(positions)}));
  store(product, call.out);
}

Choice batch_dot_rule(const Query& q) {
  const bool transposes_a = is_set(q.op, "transpose_a");
  if (q.is_csr(0) && !q.is_csr(1)) {
    return transposes_a ? Kernel{StorageType::row_sparse, transposed_csr_times_matrix}
                        : Kernel{StorageType::dense, csr_times_matrix};
  }
  if (q.is_dense(0) && q.is_csr(1))
    return Kernel{transposes_a ? StorageType::dense : StorageType::csr, dense_times_csr};
  return std::nullopt;
}

void dense_layer(const SparseCall& call) {
  static const auto* const add = new OperatorRef(Registry::get().at("broadcast_add").create({}));
  NDArray result = add_up(sums_of(call.in[0]), call.in[1], true);
  if (call.in.size() > 2) {
    const Arrays terms = {result, as_dense(call.in[2]).reshaped({result.shape()[1]})};
    result = run_dense(**add, terms, result.shape(), result.dtype());
  }
  store(result, call.out);
}

Choice dense_layer_rule(const Query& q) {
  return Kernel{StorageType::dense, q.is_csr(0) ? dense_layer : nullptr};
}

Integers clipped_rows(const NDArray& ids, int64_t count) {
  Integers rows = to_integers(ids);
  for (int64_t& row : rows) row = std::clamp<int64_t>(row, 0, count - 1);
  return rows;
}

void look_up_rows(const SparseCall& call) {
  const NDArray& table = call.in[1];
  store(values_at(table, StorageType::row_sparse, clipped_rows(call.in[0], table.shape()[0])), call.out);
}

Choice embedding_rule(const Query& q) {
  if (!q.is_dense(0) || !q.is_rows(1)) return std::nullopt;
  return Kernel{StorageType::dense, look_up_rows};
}

void add_to_rows(const SparseCall& call) {
  const Shape& table = call.out.shape();
  const int64_t count = call.in[1].shape().elements();
  const RowSums sums = transposed({counting(count + 1), clipped_rows(call.in[1], table[0]), {}, {}});
  const NDArray terms = as_dense(call.in[0]).reshaped({count, table[1]});
  if (terms.dtype() == DType::float32) return set_entries(call.out, sums.rows, add_up(sums, terms, false));
  // The dense kernel converts no more than a row at a time. Its table is the rows in use.
  Integers slots(count);
  for (size_t slot = 0; slot < sums.rows.size(); ++slot) {
    for (int64_t entry = sums.starts[slot]; entry < sums.starts[slot + 1]; ++entry)
      slots[sums.sources[entry]] = slot;
  }
  const Shape shape = table.with(0, std::ssize(sums.rows));
  const OperatorRef add =
      call.op.definition().create(with(Gather::slices(shape, 0, count).attributes(), {{"shape", shape}}));
  set_entries(call.out, sums.rows,
              run_dense(*add, Arrays{terms, integer_array(slots)}, shape, terms.dtype()));
}

Choice add_rows_rule(const Query& q) {
  const Shape& table = q.out.shape;
  if (table.rank() != 2 || table[0] == 0 || q.in[0].shape.elements() != q.in[1].shape.elements() * table[1])
    return std::nullopt;
  return Kernel{StorageType::row_sparse, add_to_rows};
}

}  // namespace

void add_product_rules(Table& table) {
  table.add({"batch_dot"}, batch_dot_rule);  // what `dot` expands to
  table.add({"FullyConnected"}, dense_layer_rule);
  table.add({"Embedding", "_contrib_SparseEmbedding"}, embedding_rule);
  table.add_maker("_internal_add_rows", add_rows_rule);
}

}  // namespace mx::sparse

#include "scipy_matrix.h"

#include <algorithm>
#include <numeric>

#include "mx/common/error.h"
#include "mx/ndarray/invoke.h"
#include "mx/ndarray/sparse.h"

namespace mx {
namespace {

template <class T>
NDArray vector_array(const std::vector<T>& elements, DType dtype) {
  NDArray array({{std::ssize(elements)}, dtype});
  convert_elements(elements.data(), dtype_of<T>, array.view().data, dtype, std::ssize(elements));
  return array;
}

// For each entry, the row or column among whose `starts` it lies.
std::vector<int64_t> expanded_starts(const NDArray& indptr, int64_t lines, int64_t entries) {
  const std::vector<int64_t> starts = numbers_in<int64_t>(indptr);
  require(std::ssize(starts) - 1 == lines && starts[0] == 0 && starts.back() == entries &&
              std::ranges::is_sorted(starts),
          "indptr must rise from 0 to ", entries, " in ", lines, " steps");
  std::vector<int64_t> lines_of_entries;
  for (int64_t line = 0; line < lines; ++line) lines_of_entries.resize(starts[line + 1], line);
  return lines_of_entries;
}

template <class Sum>
NDArray summed_matrix(const Shape& shape, const std::vector<int64_t>& rows,
                      const std::vector<int64_t>& columns, const NDArray& data) {
  const std::vector<Sum> values = numbers_in<Sum>(data);
  require(rows.size() == values.size() && columns.size() == values.size(), "there are ", values.size(),
          " values, but ", rows.size(), " rows and ", columns.size(), " columns for them");
  const auto position = [&](size_t entry) { return std::pair(rows[entry], columns[entry]); };
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, position);
  const TensorType type{shape, data.dtype(), StorageType::csr};
  if (order.empty()) return NDArray(type);
  std::vector<int64_t> row_starts(shape[0] + 1);
  std::vector<int64_t> indices;
  std::vector<Sum> sums;
  for (size_t rank = 0; rank < order.size(); ++rank) {
    const auto [row, column] = position(order[rank]);
    require(row >= 0 && row < shape[0], "row ", row, " is out of range for shape ", shape);
    if (rank > 0 && position(order[rank - 1]) == position(order[rank])) {
      sums.back() += values[order[rank]];
    } else {
      ++row_starts[row + 1];
      indices.push_back(column);
      sums.push_back(values[order[rank]]);
    }
  }
  std::partial_sum(row_starts.begin(), row_starts.end(), row_starts.begin());
  return checked_sparse_array(type, {vector_array(sums, data.dtype()), vector_array(indices, DType::int64),
                                     vector_array(row_starts, DType::int64)});
}

}  // namespace

NDArray matrix_from_scipy(std::string_view format, const Shape& shape,
                          FunctionRef<NDArray(const char*)> part) {
  require(format == "csr" || format == "csc" || format == "coo", "the sparse format '", format,
          "' is not supported; convert the matrix with tocsr()");
  require(shape.rank() == 2 && shape.is_known(), "a sparse matrix needs two sizes of zero or more, not ",
          shape);
  const NDArray data = part("data");
  const int64_t entries = data.shape().elements();
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
  if (format == "coo") {
    rows = numbers_in<int64_t>(part("row"));
    columns = numbers_in<int64_t>(part("col"));
  } else {
    const SparseParts parts{data, part("indices"), part("indptr")};
    if (format == "csr" && entries > 0) {
      // Most have no position twice, and so need no copy.
      const NDArray matrix = checked_sparse_array({shape, data.dtype(), StorageType::csr}, parts);
      if (matrix.sparse().parts().indices.shape()[0] == entries) return matrix;
    }
    rows = expanded_starts(parts.row_starts, shape[format == "csr" ? 0 : 1], entries);
    columns = numbers_in<int64_t>(parts.indices);
    if (format == "csc") std::swap(rows, columns);
  }
  return is_floating(data.dtype()) ? summed_matrix<double>(shape, rows, columns, data)
                                   : summed_matrix<int64_t>(shape, rows, columns, data);
}

}  // namespace mx

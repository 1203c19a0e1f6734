#include "sparse_records.h"

#include <cstring>

#include "mx/common/error.h"
#include "mx/kernels/convert.h"

namespace mx {
namespace {

// Copies piece `from` of `values` to piece `to` of `dense`; a piece is `length` elements.
void place(const View& values, int64_t from, const View& dense, int64_t to, int64_t length) {
  const size_t bytes = length * size_of(dense.dtype);
  std::memcpy(dense.as<char>() + (to * bytes), values.as<char>() + (from * bytes), bytes);
}

void spread_rows(const View& values, const View& row_ids, const View& dense) {
  const int64_t length = dense.shape.product(1, dense.shape.rank());
  require(values.elements() == checked_product(row_ids.elements(), length), "a row_sparse array has ",
          row_ids.elements(), " rows, but values of shape ", values.shape);
  const ReadAs<int64_t> rows(row_ids);
  for (int64_t index = 0; index < row_ids.elements(); ++index) {
    require(rows[index] >= 0 && rows[index] < dense.shape[0], "row ", rows[index],
            " is out of range for shape ", dense.shape);
    place(values, index, dense, rows[index], length);
  }
}

void spread_csr(const View& values, const View& row_starts, const View& column_ids, const View& dense) {
  if (values.elements() == 0) return;
  require(dense.shape.rank() == 2 && row_starts.elements() == dense.shape[0] + 1 &&
              column_ids.elements() == values.elements(),
          "the indices of a csr array do not fit its shape ", dense.shape);
  const ReadAs<int64_t> starts(row_starts);
  const ReadAs<int64_t> columns(column_ids);
  for (int64_t row = 0; row < dense.shape[0]; ++row) {
    require(0 <= starts[row] && starts[row] <= starts[row + 1] && starts[row + 1] <= values.elements(),
            "row ", row, " of a csr array has a bad range");
    for (int64_t index = starts[row]; index < starts[row + 1]; ++index) {
      require(columns[index] >= 0 && columns[index] < dense.shape[1], "column ", columns[index],
              " is out of range for shape ", dense.shape);
      place(values, index, dense, (row * dense.shape[1]) + columns[index], 1);
    }
  }
}

NDArray blank(const Shape& shape, DType dtype) {
  require(!shape.empty(), "a sparse array must have at least one axis");
  NDArray dense({shape, dtype});
  fill(dense.view(), 0);
  return dense;
}

View finished(const NDArray& array) {
  array.wait_to_read();
  return array.view();
}

}  // namespace

NDArray dense_from_rows(const Shape& shape, const NDArray& values, const NDArray& row_ids) {
  NDArray dense = blank(shape, values.dtype());
  spread_rows(finished(values), finished(row_ids), dense.view());
  return dense;
}

NDArray dense_from_csr(const Shape& shape, const NDArray& values, const NDArray& row_starts,
                       const NDArray& column_ids) {
  NDArray dense = blank(shape, values.dtype());
  spread_csr(finished(values), finished(row_starts), finished(column_ids), dense.view());
  return dense;
}

}  // namespace mx

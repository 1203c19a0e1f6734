#pragma once

#include "mx/ndarray/ndarray.h"

/// \file
/// Dense arrays from the parts of sparse ones in a file. Every index is checked.

namespace mx {

NDArray dense_from_rows(const Shape& shape, const NDArray& values, const NDArray& row_ids);
NDArray dense_from_csr(const Shape& shape, const NDArray& values, const NDArray& row_starts,
                       const NDArray& column_ids);

}  // namespace mx

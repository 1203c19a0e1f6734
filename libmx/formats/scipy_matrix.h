#pragma once

#include "mx/common/function_ref.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

/// A csr array of a matrix that SciPy has saved as "csr", "csc" or "coo". `part` reads the member of a name.
/// As in SciPy, entries at one position add up.
NDArray matrix_from_scipy(std::string_view format, const Shape& shape,
                          FunctionRef<NDArray(const char*)> part);

}  // namespace mx

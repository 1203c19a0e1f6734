#pragma once

#include "mx/graph/value.h"

namespace mx {

/// Like `cast`, but a result that an integer dtype cannot hold is an error.
Value cast_result(const Value& x, DType dtype);

/// Indices or lengths as int64. NaN is an error.
Value as_indices(const Value& x);

/// Class numbers as int64. One that names none of the `classes` is an error.
Value as_labels(const Value& x, int64_t classes);

/// The same for one label.
int64_t class_of(double label, int64_t classes);

}  // namespace mx

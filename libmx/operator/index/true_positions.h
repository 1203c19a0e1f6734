#pragma once

#include "mx/graph/value.h"

namespace mx {

/// The row-major offsets of the elements that are not zero, as int64. The operator must read values.
Value true_positions(const Value& flags);

}  // namespace mx

#pragma once

#include "mx/common/tensor.h"

namespace mx {

enum class Reduction : uint8_t { sum, mean, product, maximum, minimum };

/// Reduces `input` over the axes on which `output`, which has the same rank, has size one.
/// The order of summation depends on the shapes alone. Any dtypes; threaded.
void reduce(Reduction kind, const View& input, const View& output);

}  // namespace mx

#pragma once

#include "mx/graph/value.h"

namespace mx {

/// An array with a label for each axis. Any numbers serve as labels.
struct Labelled {
  Value value;
  Dims labels;
};

/// Einstein's sum: the product of `factors`, summed over the labels that `result` lacks. Axes of one label
/// broadcast, and within one factor they stand for a diagonal. The dtype is the one that arithmetic is done
/// in.
Value contract(const std::vector<Labelled>& factors, const Dims& result);

}  // namespace mx

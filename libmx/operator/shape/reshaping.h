#pragma once

#include <optional>

#include "mx/graph/inference.h"

namespace mx {

/// The numbers that stand for something else than a size in a new shape. -1 always means "inferred".
struct ShapeCodes {
  int64_t keep;
  int64_t keep_rest;
  int64_t merge;
  int64_t split;
  std::optional<int64_t> drop;
};

inline constexpr ShapeCodes classic_codes = {.keep = 0, .keep_rest = -2, .merge = -3, .split = -4};
inline constexpr ShapeCodes numpy_codes = {.keep = -2, .keep_rest = -4, .merge = -5, .split = -6, .drop = -3};

/// What `codes` make of `input`. With `reverse`, both are read from right to left.
Shape decode_shape(Shape input, Dims codes, const ShapeCodes& meaning, bool reverse);

/// Fills in a missing size on either side, and checks that both hold the same number of elements.
void infer_reshape(Inference& io, const Shape& target);

}  // namespace mx

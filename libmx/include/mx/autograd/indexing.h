#pragma once

#include <span>
#include <variant>

#include "mx/ndarray/ndarray.h"

/// \file
/// NumPy's square brackets, recorded if this thread is recording. A key that does not fit is an
/// `index_error`, and such a value a `value_error`.

namespace mx::autograd {

/// Bounds beyond either end are moved to it, so the limits of int64_t stand for bounds left out.
struct Slice {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};

/// An array of bools is a mask; any other holds indices. The caller waits for its values.
using IndexItem = std::variant<int64_t, Slice, NewAxis, Ellipsis, NDArray>;

/// `array[key]`: a view if the key has no arrays and selects adjacent elements, otherwise a copy.
/// In the classic shape mode, a single element has shape (1,).
NDArray get_item(const NDArray& array, std::span<const IndexItem> key);

/// `array[key] = value`, broadcasting and converting `value`. Of equal indices the last counts.
void set_item(const NDArray& array, std::span<const IndexItem> key, const NDArray& value);

}  // namespace mx::autograd

#pragma once

#include <vector>

#include "mx/kernels/sorting_order.h"
#include "mx/ndarray/sparse.h"

/// \file
/// What sparse kernels are made of. An array is a list of pieces: rows if it is seen as row_sparse, and
/// elements if as csr. A position numbers a piece in the whole array, and a slot numbers it among those
/// stored. Nothing here waits, so the arrays must be a task's own.

namespace mx::sparse {

using Integers = std::vector<int64_t>;
using IntegerSpan = std::span<const int64_t>;

/// The slot of a piece that is not stored.
inline constexpr int64_t absent = -1;

/// The elements of an int64 array, and the other way round.
IntegerSpan integers_in(const NDArray& array);
NDArray integer_array(IntegerSpan integers);
/// The elements of an array of any dtype. NaN is an error.
Integers to_integers(const NDArray& array);
/// 0, 1, ... count - 1.
Integers counting(int64_t count);

NDArray zero_filled(const Shape& shape, DType dtype);
/// A copy of a dense array.
NDArray converted(const NDArray& array, DType dtype);

/// The shape of `count` pieces of an array of shape `whole`.
Shape pieces_shape(const Shape& whole, StorageType storage, int64_t count);
/// The stored values; of a dense array, all.
NDArray values_of(const NDArray& array);
/// The ascending positions of what a sparse array stores.
Integers positions_of(const NDArray& array);
/// The slot of each position in `array`, which may be dense.
Integers slots_in(const NDArray& array, IntegerSpan positions);
Integers united(IntegerSpan a, IntegerSpan b);

/// The pieces at `slots`, as an array of `shape`. Absent ones are zeros.
NDArray take_pieces(const NDArray& values, IntegerSpan slots, const Shape& shape);
/// Writes one piece to each of `slots`, which differ.
void put_pieces(const NDArray& pieces, IntegerSpan slots, const NDArray& values);
/// The pieces at `positions` of an array that is dense or has that storage.
NDArray values_at(const NDArray& array, StorageType storage, IntegerSpan positions);

/// Makes a sparse array hold `values` at `positions`, which ascend.
void set_entries(const NDArray& array, IntegerSpan positions, const NDArray& values);
/// Copies between arrays of one shape, and of any dtype and storage.
void store(const NDArray& source, const NDArray& target);
/// `array` if it is dense, and otherwise a dense copy.
NDArray as_dense(const NDArray& array);

}  // namespace mx::sparse

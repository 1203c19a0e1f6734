#pragma once

#include "mx/ndarray/ndarray.h"

/// \file
/// How a loop takes its data apart and puts its results together. While recording, that is one split and one
/// concatenation, each the gradient of the other: a slice for each step would cost steps^2. Otherwise nothing
/// is kept for each step.

namespace mx {

class RowReader {
 public:
  RowReader(NDArray data, Shape row_shape);
  NDArray row(int64_t index) const;
  /// One without values, for its type.
  NDArray blank_row() const { return NDArray({row_shape_, data_.dtype()}); }

 private:
  NDArray data_;
  Shape row_shape_;
  Arrays recorded_;
};

class StackedRows {
 public:
  StackedRows(int64_t capacity, Context context) : capacity_(capacity), context_(context) {}

  void add(const NDArray& row);
  /// The rows, then zeros. `promised` is what inference has found of the result.
  NDArray finish(const TensorType& promised) const;

 private:
  int64_t capacity_;
  Context context_;
  int64_t count_ = 0;
  TensorType type_;  // of the result
  NDArray whole_;
  std::vector<NDArray> recorded_;
};

}  // namespace mx

#pragma once

#include <exception>

#include "dataset.h"

namespace mx::io {

/// The examples of one batch, and the arrays that they go into.
struct RawBatch {
  std::vector<Example> examples;
  /// For each example, why its row could not be filled.
  std::vector<std::exception_ptr> failures;
  Batch batch;

  /// Closes the gaps that failures have left, and pads the end instead. False if no example is left.
  bool drop_failed_rows(bool wraps);
};

/// Cuts the passes over a dataset into batches. Each epoch is one whole pass.
class BatchReader {
 public:
  explicit BatchReader(Dataset& dataset) : dataset_(dataset) {}

  /// Makes the next read begin the next epoch.
  void start_epoch();
  /// False at the end of the epoch. The arrays are made, but only rows that have no example are set.
  bool read(RawBatch& raw);

 private:
  void read_examples(std::vector<Example>& examples, size_t count);
  void pad(RawBatch& raw);
  NDArray make_array(const TensorType& row_type, size_t examples) const;

  Dataset& dataset_;
  uint64_t epoch_ = 0;
  uint64_t serial_ = 0;
  bool has_started_ = false;
  bool has_ended_ = false;
};

}  // namespace mx::io

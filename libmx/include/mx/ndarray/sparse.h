#pragma once

#include <mutex>
#include <optional>
#include <span>

#include "mx/ndarray/ndarray.h"

/// \file
/// row_sparse and csr arrays. Graphs know nothing of them: every operator has a dense kernel, and
/// `run_kernel` looks for a sparse one when it meets a sparse operand.

namespace mx {

class Operator;

/// "default", "row_sparse" or "csr".
std::string_view name_of(StorageType storage);
/// From a code of the C ABI or of a file.
StorageType storage_from_code(int64_t code);

inline TensorType with_storage(TensorType type, StorageType storage) {
  type.storage = storage;
  return type;
}

/// What a sparse array stores, as dense arrays that the engine never sees. Arrays may share indices, so those
/// are never changed.
struct SparseParts {
  NDArray values;      ///< One row, or for csr one element, for each index.
  NDArray indices;     ///< Rows, or for csr columns. int64, like `row_starts`.
  NDArray row_starts;  ///< For csr: where each row begins among the indices, and where the last one ends.
};

/// The storage of a sparse array. Writers replace its parts, so their sizes are known only inside a task.
class SparseContent {
 public:
  explicit SparseContent(TensorType type) : type_(std::move(type)) {}

  /// Parts that kernels can trust: sizes agree, and indices are in range and ascend. Fails if what was
  /// given cannot be sorted into that.
  SparseParts parts();
  void set(SparseParts parts);

  /// The parts as they came from outside.
  SparseParts given();
  void give(SparseParts parts);

 private:
  TensorType type_;
  std::mutex mutex_;  // two readers may both come first
  std::optional<SparseParts> given_;
  std::optional<SparseParts> checked_;
};

/// An array of parts that kernels can trust.
NDArray sparse_array(const TensorType& type, SparseParts parts);
/// An array of parts from a file, checked and sorted. Of equal indices the last counts.
NDArray checked_sparse_array(const TensorType& type, SparseParts parts);

/// The C ABI numbers the parts: -1 for the values, then the indices of row_sparse, or the row starts and the
/// indices of csr. The one part of a dense array is its values.
inline constexpr int values_part = -1;
int index_part_count(StorageType storage);
/// Fails unless `array` has that part.
void check_part(const NDArray& array, int64_t part);
/// Waits, and gives a copy.
NDArray get_part(const NDArray& array, int64_t part);
/// Waits, and copies `part` of whichever array is sparse to or from the other one, converting the dtype.
void copy_part(const NDArray& source, const NDArray& target, int64_t part);

/// Waits, and fails unless the sizes of the parts agree and, with `checks_indices`, the indices are in range
/// and ascend.
void check_format(const NDArray& array, bool checks_indices);

/// `array` itself if it has that storage, and otherwise a converted copy.
NDArray to_storage(const NDArray& array, StorageType storage);

/// Whether `op` may give a sparse result for dense inputs.
bool makes_sparse(const Operator& op);
/// Whether the gradient rule of `op` uses such an operator.
bool makes_sparse_gradient(const Operator& op);
/// How a kernel would store its first output, which has the shape and dtype of `output`. Others are dense.
StorageType result_storage(const Operator& op, Types inputs, const TensorType& output);
/// How to hand out a gradient that was computed as `computed`: as csr only if its variable is.
StorageType gradient_storage(StorageType variable, StorageType computed);

}  // namespace mx

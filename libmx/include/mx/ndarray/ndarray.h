#pragma once

#include <memory>
#include <optional>

#include "mx/common/context.h"
#include "mx/common/tensor.h"
#include "mx/engine/engine.h"

namespace mx {

class Chunk;
class SparseContent;

/// An array's place on the autograd tape. Opaque here.
struct TapeEntry;

/// What an array is in square brackets. Its dtype cannot tell: comparisons and argmax both give floats.
/// Numbered as in the C ABI.
enum class Meaning : uint8_t { unknown, mask, integers };

/// A mutable row-major array whose values may still be on their way. Copies of this object are the
/// same array; views are other arrays over the same storage. Storage never moves.
/// A sparse array has no views but `alias`, and no address; see sparse.h.
class NDArray {
 public:
  /// A "none" array, which has no type and no storage.
  NDArray() = default;
  /// Uninitialised, or zeros if it is sparse. Unless it is shared, the memory is taken on first use, so
  /// queued work holds little of it.
  explicit NDArray(const TensorType& type, Context context = {});
  /// Over memory that others may write to. `owner` keeps it alive.
  static NDArray borrow(void* data, const TensorType& type, std::shared_ptr<void> owner);
  /// Over the shared memory behind a file descriptor, which it takes over as a SharedMemory does.
  static NDArray attach(int descriptor, const TensorType& type);

  bool is_none() const { return state_ == nullptr; }
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  StorageType storage() const { return type().storage; }
  bool is_sparse() const { return storage() != StorageType::dense; }
  Context context() const;

  /// Rows [begin, end).
  NDArray slice(int64_t begin, int64_t end) const;
  /// One row; of a vector, in the classic shape mode, a vector of one.
  NDArray at(int64_t index) const;
  /// The first elements under another shape, which may be smaller.
  NDArray reshaped(const Shape& shape) const;
  /// The same values, off the tape.
  NDArray alias() const { return view_at(0, shape()); }

  /// Waits, then makes every copy of this object the array `other`: for results whose shape was not known.
  void become(const NDArray& other) const;

  /// These wait for the array. `count` is in elements and must be all of them, stored or not.
  void copy_from_host(const void* data, size_t count) const;
  void copy_to_host(void* data, size_t count) const;
  void wait_to_read() const;
  void wait_to_write() const;
  /// Waits, then calls `reader` with the values, which no task changes meanwhile.
  void read(FunctionRef<void(const View&)> reader) const;

  /// The memory. Only for a task that holds `variable()`, or for an array that no task has seen.
  View view() const;
  /// The storage of a sparse array, on the same terms.
  SparseContent& sparse() const;
  /// The address for outsiders, who may write through it. Nothing is cached from such storage.
  void* expose() const;
  /// Ends one `expose`, whose address is no longer in use.
  void end_exposure() const noexcept;
  /// Also true of shared memory, which a forked child may write to.
  bool is_exposed() const;
  /// Waits, and exposes the array through a file descriptor, if it starts a block of shared memory.
  std::optional<int> share() const;

  engine::Variable* variable() const;
  /// What a task that writes all of this array tells the engine.
  engine::Write as_written() const;
  /// Changes with every write that is pushed to the storage, through any view, and with every end of an
  /// exposure. It means nothing while `is_exposed`, so ask that first.
  uint64_t version() const;
  /// Equal for arrays that start at the same byte of the same storage, and never reused.
  std::pair<uint64_t, size_t> location() const;
  bool overlaps(const NDArray& other) const;
  /// Whether one is a copy of the other, and not just a view of the same bytes.
  bool is_same_as(const NDArray& other) const { return state_ == other.state_; }
  bool is_whole_storage() const;

  /// It belongs to the storage, and follows the writes that are pushed.
  Meaning meaning() const;
  /// For the values that are written to this array. If it is a part of storage that means something else, the
  /// meaning of the whole becomes unknown.
  void set_meaning(Meaning meaning) const;

  std::shared_ptr<TapeEntry>& tape_entry() const;
  /// How many tapes need the values in this storage.
  std::atomic<int>& tape_readers() const;

 private:
  struct State;

  const State& state() const;
  void require_dense(const char* purpose) const;
  NDArray view_at(size_t byte_offset, const Shape& shape) const;

  std::shared_ptr<State> state_;
};

/// That of values of which nothing else is known.
Meaning meaning_of(DType dtype);

using Arrays = SmallVector<NDArray>;

}  // namespace mx

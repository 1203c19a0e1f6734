#pragma once

#include "compression.h"
#include "mx/kvstore/kvstore.h"

namespace mx::kvstore {

struct Pull {
  const Slot* slot;
  NDArray target;
};

/// Where a store's values live. KVStore has checked all arguments, and makes one call at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// `value` is a copy for the backend to keep.
  virtual void init(const Slot& slot, const NDArray& value) = 0;
  virtual void push(const Slot& slot, std::span<const NDArray> values, int priority) = 0;
  virtual void pull(std::span<const Pull> pulls) = 0;
  /// A row_sparse array with `rows`, which are in range.
  virtual NDArray pull_rows(const Slot& slot, std::span<const int64_t> rows) = 0;
  virtual void set_updater(Updater updater) = 0;
  virtual void barrier() = 0;

  Compressor compressor;
  bool waits_before_exit = true;
};

std::unique_ptr<Backend> make_local_backend();
std::unique_ptr<Backend> make_synchronous_backend();
std::unique_ptr<Backend> make_parameter_server();

/// The sum of one array or more. That of one is the array itself.
NDArray sum_of(std::span<const NDArray> arrays);
/// Those rows of `array`, as a row_sparse array.
NDArray rows_of(const NDArray& array, const void* rows, size_t count);
void copy_array(const NDArray& source, const NDArray& target);
/// Gives `received` to the updater; without one, it replaces the values of `stored`.
void merge(const Updater& updater, const Slot& slot, const NDArray& received, const NDArray& stored);

}  // namespace mx::kvstore

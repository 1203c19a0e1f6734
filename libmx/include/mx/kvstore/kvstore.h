#pragma once

#include <functional>
#include <map>
#include <variant>

#include "mx/common/fork.h"
#include "mx/graph/attributes.h"
#include "mx/ndarray/ndarray.h"

namespace mx::kvstore {

using Key = std::variant<int, std::string>;

/// An array under a key. In a list of these, a key may come several times.
struct Item {
  Key key;
  NDArray array;
};
using Items = std::span<const Item>;

/// What a store knows about one key.
struct Slot {
  Key key;
  int index = 0;    ///< How many keys were initialised before this one.
  TensorType type;  ///< As if it were dense.
  StorageType storage = StorageType::dense;

  /// "key 3" or "key 'weight'".
  std::string name() const;
};

/// Merges the sum of a push into the stored array.
using Updater = std::function<void(const Slot& slot, const NDArray& received, const NDArray& stored)>;

class Backend;

/// Arrays by key, shared by the devices of one process or by the ranks of an MPI job.
class KVStore {
 public:
  /// `type` is local, device, dist_sync, dist_async, or one of MXNet's other names for those.
  explicit KVStore(std::string_view type);
  ~KVStore();
  KVStore(const KVStore&) = delete;
  KVStore& operator=(const KVStore&) = delete;

  const std::string& type() const { return type_; }
  int rank() const;
  int size() const;

  /// Stores copies. All ranks must initialise the same keys in the same order, and get the values of rank 0.
  void init(Items values);
  /// Sums the arrays of each key, in dist_sync over all ranks. The sum goes to the updater, or else replaces
  /// the stored array. Of the keys that are ready to travel, those of higher priority go first.
  void push(Items values, int priority);
  /// With `ignores_sparse`, sparse targets are left as they are, which is said once.
  void pull(Items targets, bool ignores_sparse = false);
  void push_pull(Items values, Items targets, int priority);
  /// `init`, then `pull`.
  void broadcast(Items values, Items targets);
  /// Pulls the rows that `row_ids` lists for each target, and sets its other rows to zero.
  void pull_rows(Items targets, std::span<const NDArray> row_ids);

  /// In dist_async it runs on the rank that holds the key, on a thread of the library's, and all ranks must
  /// set one together. Otherwise `push` calls it.
  void set_updater(Updater updater);
  /// The settings are `type`, which is 2bit or none, and `threshold`.
  void set_compression(const Attributes& settings);

  /// Returns when all ranks have called it, and their pushes have arrived.
  void barrier();
  /// Whether a dist_async store, before it is destroyed, serves the other ranks until they are done with it.
  void set_barrier_before_exit(bool waits);

 private:
  const Slot& slot_of(const Key& key) const;
  const Slot& slot_for(const Item& item, const char* role) const;

  std::string type_;
  std::unique_ptr<Backend> backend_;
  std::map<Key, Slot> slots_;
  CallMutex mutex_;  // an updater may use its store
};

/// Checks a setting meant for MXNet's own launcher, and fails if it asks for processes that libmx lacks.
void check_launcher_setting(std::string_view name, std::string_view value);

}  // namespace mx::kvstore

#include "mx/kvstore/kvstore.h"

#include <algorithm>
#include <cstdio>
#include <set>

#include "backend.h"
#include "mx/common/error.h"
#include "mx/kernels/convert.h"
#include "mx/ndarray/invoke.h"
#include "mx/ndarray/stamp.h"

namespace mx::kvstore {
namespace {

std::string name_of(const Key& key) {
  const int* number = std::get_if<int>(&key);
  return number != nullptr ? text("key ", *number) : text("key '", std::get<std::string>(key), "'");
}

std::string lower_case(std::string_view source) {
  std::string result(source);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::unique_ptr<Backend> make_backend(const std::string& type) {
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, type) != names.end();
  };
  if (is_any({"local", "device", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device"}))
    return make_local_backend();
  if (is_any({"dist", "dist_sync", "dist_device_sync", "dist_sync_device"}))
    return make_synchronous_backend();
  if (is_any({"dist_async", "dist_device_async", "dist_async_device"})) return make_parameter_server();
  fail("there is no KVStore of type '", type, "'; the types are local, device, dist_sync and dist_async");
}

void check_same_kind(const Key& key, const Key& other) {
  if (key.index() != other.index())
    fail("a store has integer keys or string keys, but got ", name_of(key), " after ", name_of(other));
}

std::vector<int64_t> checked_rows(const Slot& slot, const NDArray& row_ids) {
  const Shape& shape = slot.type.shape;
  if (shape.rank() == 0) fail(slot.name(), " has no axes, and so no rows");
  require(!row_ids.is_none(), "the row ids are a placeholder with no shape or values");
  std::vector<int64_t> rows(row_ids.shape().elements());
  row_ids.read([&](const View& ids) {
    copy(ids, view_of(rows.data(), ids.shape));
    if (!is_floating(ids.dtype)) return;
    const ReadAs<double> given(ids);
    for (int64_t index = 0; index < std::ssize(rows); ++index)
      require(given[index] == static_cast<double>(rows[index]), "the row id ", given[index], " names no row");
  });
  for (const int64_t row : rows) {
    if (row < 0 || row >= shape[0])
      fail("row ", row, " is out of range for ", slot.name(), ", which has shape ", shape);
  }
  return rows;
}

void report_ignored_pull() {
  static std::once_flag once;
  std::call_once(once, [] {
    (void)std::fputs(
        "libmx: pull leaves sparse arrays as they are; use row_sparse_pull, or ignore_sparse=False\n",
        stderr);
  });
}

}  // namespace

NDArray sum_of(std::span<const NDArray> arrays) {
  return arrays.size() == 1 ? arrays[0] : invoke("add_n", arrays);
}

NDArray rows_of(const NDArray& array, const void* rows, size_t count) {
  const NDArray ids({{static_cast<int64_t>(count)}, DType::int64});
  ids.copy_from_host(rows, count);
  return invoke("_sparse_retain", Arrays{array, ids});
}

void copy_array(const NDArray& source, const NDArray& target) { invoke("_copyto", {&source, 1}, {}, target); }

void merge(const Updater& updater, const Slot& slot, const NDArray& received, const NDArray& stored) {
  // Aliases, so that what the updater records on a tape stays its own.
  updater ? updater(slot, received.alias(), stored.alias()) : copy_array(received, stored);
}

std::string Slot::name() const { return name_of(key); }

KVStore::KVStore(std::string_view type) : type_(lower_case(type)), backend_(make_backend(type_)) {}

KVStore::~KVStore() = default;

int KVStore::rank() const { return backend_->rank(); }

int KVStore::size() const { return backend_->size(); }

const Slot& KVStore::slot_of(const Key& key) const {
  if (!slots_.empty()) check_same_kind(key, slots_.begin()->first);
  const auto found = slots_.find(key);
  if (found == slots_.end()) fail(name_of(key), " has not been initialised");
  return found->second;
}

const Slot& KVStore::slot_for(const Item& item, const char* role) const {
  const Slot& slot = slot_of(item.key);
  if (item.array.shape() != slot.type.shape)
    fail(slot.name(), " has shape ", slot.type.shape, ", but the ", role, " has shape ", item.array.shape());
  return slot;
}

void KVStore::init(Items values) {
  const std::lock_guard lock(mutex_);
  std::set<Key> seen;
  for (const auto& [key, array] : values) {
    check_same_kind(key, slots_.empty() ? values[0].key : slots_.begin()->first);
    if (slots_.contains(key) || !seen.insert(key).second) fail(name_of(key), " is initialised twice");
    if (array.is_none()) fail("the array for ", name_of(key), " is a placeholder with no shape or values");
  }
  for (const auto& [key, array] : values) {
    const Slot slot{key, static_cast<int>(slots_.size()), {array.shape(), array.dtype()}, array.storage()};
    backend_->init(slot, invoke("_copyto", {&array, 1}));
    const ForkDelay whole;
    slots_.emplace(key, slot);
  }
}

void KVStore::push(Items values, int priority) {
  const std::lock_guard lock(mutex_);
  std::map<Key, std::vector<NDArray>> by_key;
  std::vector<const Slot*> in_order;
  for (const Item& item : values) {
    const Slot& slot = slot_for(item, "pushed array");
    if (item.array.dtype() != slot.type.dtype)
      fail(slot.name(), " is ", slot.type.dtype, ", but the pushed array is ", item.array.dtype());
    backend_->compressor.check(slot);
    if (!by_key.contains(item.key)) in_order.push_back(&slot);
    by_key[item.key].push_back(item.array);
  }
  for (const Slot* slot : in_order) backend_->push(*slot, by_key[slot->key], priority);
}

void KVStore::pull(Items targets, bool ignores_sparse) {
  const std::lock_guard lock(mutex_);
  std::vector<Pull> pulls;
  // A tape can go on using a weight that a pull leaves as it was, so those are written only if they differ.
  std::vector<std::pair<NDArray, NDArray>> recorded;
  for (const Item& item : targets) {
    const Slot& slot = slot_for(item, "array to pull into");
    if (ignores_sparse && item.array.is_sparse()) {
      report_ignored_pull();
    } else if (item.array.tape_readers() > 0 && !item.array.is_sparse()) {
      pulls.push_back({&slot, recorded.emplace_back(NDArray(item.array.type()), item.array).first});
    } else {
      pulls.push_back({&slot, item.array});
    }
  }
  backend_->pull(pulls);
  for (const auto& [pulled, target] : recorded) {
    if (!are_identical(pulled, target)) copy_array(pulled, target);
  }
  // Reading a weight makes its next pull an update, which keeps the old values if a bad batch makes it fail.
  for (const Item& item : targets) submit([array = item.array] {}, {{item.array.variable()}, {}}, {});
}

void KVStore::push_pull(Items values, Items targets, int priority) {
  const std::lock_guard lock(mutex_);
  for (const Item& item : targets) slot_for(item, "array to pull into");  // before anything changes
  push(values, priority);
  pull(targets);
}

void KVStore::broadcast(Items values, Items targets) {
  const std::lock_guard lock(mutex_);
  init(values);
  pull(targets);
}

void KVStore::pull_rows(Items targets, std::span<const NDArray> row_ids) {
  const std::lock_guard lock(mutex_);
  std::vector<NDArray> pulled;
  for (size_t index = 0; index < targets.size(); ++index) {
    const Slot& slot = slot_for(targets[index], "array to pull into");
    pulled.push_back(backend_->pull_rows(slot, checked_rows(slot, row_ids[index])));
  }
  for (size_t index = 0; index < targets.size(); ++index) copy_array(pulled[index], targets[index].array);
}

void KVStore::set_updater(Updater updater) {
  const std::lock_guard lock(mutex_);
  backend_->set_updater(std::move(updater));
}

void KVStore::set_compression(const Attributes& settings) {
  const std::lock_guard lock(mutex_);
  const ForkDelay whole;
  backend_->compressor = Compressor(settings);
}

void KVStore::barrier() {
  const std::lock_guard lock(mutex_);
  backend_->barrier();
}

void KVStore::set_barrier_before_exit(bool waits) {
  const std::lock_guard lock(mutex_);
  backend_->waits_before_exit = waits;
}

}  // namespace mx::kvstore

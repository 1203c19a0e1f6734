#include "mx/kvstore/kvstore.h"

#include "handles.h"
#include "host.h"

using namespace mx;
using kvstore::Item;
using kvstore::KVStore;

namespace {

KVStore& store(KVStoreHandle handle) { return unwrap<KVStore>(handle, "handle"); }

std::vector<int> read_keys(const int* keys, uint32_t count) {
  const std::span<const int> given = read_list(keys, count, "keys");
  return {given.begin(), given.end()};
}

std::vector<std::string> read_keys(const char** keys, uint32_t count) {
  return read_texts(keys, count, "keys");
}

template <class Keys>
std::vector<Item> read_items(uint32_t count, Keys keys, const NDArrayHandle* arrays,
                             const char* name = "vals") {
  const auto names = read_keys(keys, count);
  std::vector<Item> items;
  for (const NDArray& array : unwrap_arrays(arrays, count, name))
    items.push_back({names[items.size()], array});
  return items;
}

// MXNet's local stores have no servers either, and ignore what is meant for those.
bool stands_for_servers(const KVStore& kvstore) { return kvstore.type().starts_with("dist"); }

int set_flag(int* target, bool value) {
  return guard([&] { deref(target, "ret") = value ? 1 : 0; });
}

}  // namespace

int MXKVStoreCreate(const char* type, KVStoreHandle* out) {
  return guard([&] { give_new<KVStore>(out, read_text(type, "type")); });
}

int MXKVStoreFree(KVStoreHandle handle) { return free_handle<KVStore>(handle); }

int MXKVStoreSetBarrierBeforeExit(KVStoreHandle handle, int barrier_before_exit) {
  return guard([&] { store(handle).set_barrier_before_exit(barrier_before_exit != 0); });
}

int MXKVStoreGetType(KVStoreHandle handle, const char** type) {
  return guard([&] { deref(type, "type") = store(handle).type().c_str(); });
}

int MXKVStoreGetRank(KVStoreHandle handle, int* ret) {
  return guard([&] { deref(ret, "ret") = store(handle).rank(); });
}

int MXKVStoreGetGroupSize(KVStoreHandle handle, int* ret) {
  return guard([&] { deref(ret, "ret") = store(handle).size(); });
}

int MXKVStoreInit(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals) {
  return guard([&] { store(handle).init(read_items(num, keys, vals)); });
}

int MXKVStoreInitEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals) {
  return guard([&] { store(handle).init(read_items(num, keys, vals)); });
}

int MXKVStorePush(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals, int priority) {
  return guard([&] { store(handle).push(read_items(num, keys, vals), priority); });
}

int MXKVStorePushEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                    int priority) {
  return guard([&] { store(handle).push(read_items(num, keys, vals), priority); });
}

int MXKVStorePull(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals, int priority) {
  return MXKVStorePullWithSparse(handle, num, keys, vals, priority, false);
}

int MXKVStorePullEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                    int priority) {
  return MXKVStorePullWithSparseEx(handle, num, keys, vals, priority, false);
}

int MXKVStorePullWithSparse(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                            int /*priority*/, bool ignore_sparse) {
  return guard([&] { store(handle).pull(read_items(num, keys, vals), ignore_sparse); });
}

int MXKVStorePullWithSparseEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                              int /*priority*/, bool ignore_sparse) {
  return guard([&] { store(handle).pull(read_items(num, keys, vals), ignore_sparse); });
}

int MXKVStorePullRowSparse(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                           const NDArrayHandle* row_ids, int /*priority*/) {
  return guard(
      [&] { store(handle).pull_rows(read_items(num, keys, vals), unwrap_arrays(row_ids, num, "row_ids")); });
}

int MXKVStorePullRowSparseEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                             const NDArrayHandle* row_ids, int /*priority*/) {
  return guard(
      [&] { store(handle).pull_rows(read_items(num, keys, vals), unwrap_arrays(row_ids, num, "row_ids")); });
}

int MXKVStorePushPull(KVStoreHandle handle, uint32_t vnum, const int* vkeys, uint32_t onum, const int* okeys,
                      NDArrayHandle* vals, NDArrayHandle* outs, int priority) {
  return guard([&] {
    store(handle).push_pull(read_items(vnum, vkeys, vals), read_items(onum, okeys, outs, "outs"), priority);
  });
}

int MXKVStorePushPullEx(KVStoreHandle handle, uint32_t vnum, const char** vkeys, uint32_t onum,
                        const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority) {
  return guard([&] {
    store(handle).push_pull(read_items(vnum, vkeys, vals), read_items(onum, okeys, outs, "outs"), priority);
  });
}

int MXKVStoreBroadcast(KVStoreHandle handle, uint32_t vnum, const int* vkeys, uint32_t onum, const int* okeys,
                       NDArrayHandle* vals, NDArrayHandle* outs, int /*priority*/) {
  return guard(
      [&] { store(handle).broadcast(read_items(vnum, vkeys, vals), read_items(onum, okeys, outs, "outs")); });
}

int MXKVStoreBroadcastEx(KVStoreHandle handle, uint32_t vnum, const char** vkeys, uint32_t onum,
                         const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs, int /*priority*/) {
  return guard(
      [&] { store(handle).broadcast(read_items(vnum, vkeys, vals), read_items(onum, okeys, outs, "outs")); });
}

int MXKVStoreSetUpdater(KVStoreHandle handle, MXKVStoreUpdater updater, void* updater_handle) {
  return MXKVStoreSetUpdaterEx(handle, updater, nullptr, updater_handle);
}

int MXKVStoreSetUpdaterEx(KVStoreHandle handle, MXKVStoreUpdater updater, MXKVStoreStrUpdater str_updater,
                          void* updater_handle) {
  const auto update = [=](const kvstore::Slot& slot, const NDArray& received, const NDArray& stored) {
    const auto* name = std::get_if<std::string>(&slot.key);
    const bool is_by_name = name != nullptr && str_updater != nullptr;
    require(is_by_name || updater != nullptr,
            "the store has integer keys, but only an updater for string keys");
    std::vector<NDArrayHandle> handles;
    give_arrays(std::array{received, stored}, handles);
    if (is_by_name) return str_updater(name->c_str(), handles[0], handles[1], updater_handle);
    updater(name != nullptr ? slot.index : std::get<int>(slot.key), handles[0], handles[1], updater_handle);
  };
  const auto relay = [=](const auto&... arguments) { enter_host([&] { update(arguments...); }); };
  return guard([&] {
    store(handle).set_updater(updater == nullptr && str_updater == nullptr ? kvstore::Updater() : relay);
  });
}

int MXKVStoreSetGradientCompression(KVStoreHandle handle, uint32_t num_params, const char** keys,
                                    const char** vals) {
  return guard([&] { store(handle).set_compression(read_attributes(keys, vals, num_params)); });
}

int MXKVStoreBarrier(KVStoreHandle handle) {
  return guard([&] { store(handle).barrier(); });
}

int MXKVStoreGetNumDeadNode(KVStoreHandle handle, int /*node_id*/, int* number, int /*timeout_sec*/) {
  return guard([&] {
    store(handle);
    deref(number, "number") = 0;
  });
}

int MXKVStoreIsWorkerNode(int* ret) { return set_flag(ret, true); }

int MXKVStoreIsServerNode(int* ret) { return set_flag(ret, false); }

int MXKVStoreIsSchedulerNode(int* ret) { return set_flag(ret, false); }

int MXKVStoreRunServer(KVStoreHandle handle, MXKVStoreServerController /*controller*/,
                       void* /*controller_handle*/) {
  return guard([&] {
    require(!stands_for_servers(store(handle)), "a ", store(handle).type(),
            " store has no server processes in libmx; start only workers, with mpiexec");
  });
}

int MXKVStoreSendCommmandToServers(KVStoreHandle handle, int cmd_id, const char* /*cmd_body*/) {
  return guard([&] {
    require(!stands_for_servers(store(handle)), "a ", store(handle).type(),
            " store has no server processes in libmx to take command ", cmd_id,
            ", or a pickled optimizer. Update on every rank instead: with MXNet's Python package, start the "
            "program with `mx exec`, or call kv._set_updater(mx.optimizer.get_updater(optimizer))");
  });
}

int MXInitPSEnv(uint32_t num_vars, const char** keys, const char** vals) {
  return guard([&] {
    for (const Attribute& setting : read_attributes(keys, vals, num_vars))
      kvstore::check_launcher_setting(setting.key, setting.value);
  });
}

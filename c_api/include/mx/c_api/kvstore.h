/** \file
 * Arrays by key, shared by the devices of one process or by the ranks of an MPI job.
 *
 * A store has integer keys or, through the `Ex` functions, string keys. It keeps no handle that it is given.
 */
#ifndef MX_C_API_KVSTORE_H
#define MX_C_API_KVSTORE_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* KVStoreHandle;

/** Merges the sum of a push, `recv`, into the stored array, `local`. It must free both handles. */
typedef void (*MXKVStoreUpdater)(int key, NDArrayHandle recv, NDArrayHandle local, void* user);
typedef void (*MXKVStoreStrUpdater)(const char* key, NDArrayHandle recv, NDArrayHandle local, void* user);
typedef void (*MXKVStoreServerController)(int head, const char* body, void* user);

/** `type` is local, device, dist_sync or dist_async. The last two load MPI. All ranks must create them in the
 * same order, and a process that has done so waits for the other ranks when it exits. */
MX_API int MXKVStoreCreate(const char* type, KVStoreHandle* out);

/** Frees it. A dist_async store first serves the other ranks until they free theirs too, unless
 * MXKVStoreSetBarrierBeforeExit has turned that off. */
MX_API int MXKVStoreFree(KVStoreHandle handle);
MX_API int MXKVStoreSetBarrierBeforeExit(KVStoreHandle handle, int barrier_before_exit);

/** The type, which lives as long as the store; this process's rank; and the number of ranks. */
MX_API int MXKVStoreGetType(KVStoreHandle handle, const char** type);
MX_API int MXKVStoreGetRank(KVStoreHandle handle, int* ret);
MX_API int MXKVStoreGetGroupSize(KVStoreHandle handle, int* ret);

/** Stores copies under new keys. All ranks must make the same call, and get the values of rank 0. */
MX_API int MXKVStoreInit(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals);
MX_API int MXKVStoreInitEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals);

/** Sums the arrays of each key, in dist_sync over all ranks. The sum goes to the updater, or else replaces
 * the stored array. Of the keys that are ready to travel, those of higher priority go first. */
MX_API int MXKVStorePush(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                         int priority);
MX_API int MXKVStorePushEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                           int priority);

/** Copies the stored arrays into `vals`. Only in dist_async does the call wait for them. Sparse arrays in
 * `vals` are filled too, unless `ignore_sparse` is true. */
MX_API int MXKVStorePull(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                         int priority);
MX_API int MXKVStorePullEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                           int priority);
MX_API int MXKVStorePullWithSparse(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                                   int priority, bool ignore_sparse);
MX_API int MXKVStorePullWithSparseEx(KVStoreHandle handle, uint32_t num, const char** keys,
                                     NDArrayHandle* vals, int priority, bool ignore_sparse);

/** Pulls the rows that `row_ids` lists for each array, and sets its other rows to zero. */
MX_API int MXKVStorePullRowSparse(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                                  const NDArrayHandle* row_ids, int priority);
MX_API int MXKVStorePullRowSparseEx(KVStoreHandle handle, uint32_t num, const char** keys,
                                    NDArrayHandle* vals, const NDArrayHandle* row_ids, int priority);

/** Pushes `vals`, then pulls into `outs`. */
MX_API int MXKVStorePushPull(KVStoreHandle handle, uint32_t vnum, const int* vkeys, uint32_t onum,
                             const int* okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority);
MX_API int MXKVStorePushPullEx(KVStoreHandle handle, uint32_t vnum, const char** vkeys, uint32_t onum,
                               const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority);

/** Initialises keys with `vals`, then pulls into `outs`. */
MX_API int MXKVStoreBroadcast(KVStoreHandle handle, uint32_t vnum, const int* vkeys, uint32_t onum,
                              const int* okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority);
MX_API int MXKVStoreBroadcastEx(KVStoreHandle handle, uint32_t vnum, const char** vkeys, uint32_t onum,
                                const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority);

/** Sets the updater, or with NULL removes it. It and `updater_handle` must last while they are set. Without
 * a `str_updater`, a string key is passed as the number of keys initialised before it.
 *
 * A push calls it before returning. In dist_async, all ranks must set one together, and it runs on the rank
 * that holds the key, on a thread of the library's, where it must not use the store. */
MX_API int MXKVStoreSetUpdater(KVStoreHandle handle, MXKVStoreUpdater updater, void* updater_handle);
MX_API int MXKVStoreSetUpdaterEx(KVStoreHandle handle, MXKVStoreUpdater updater,
                                 MXKVStoreStrUpdater str_updater, void* updater_handle);

/** The settings are `type`, which is 2bit or none, and `threshold`, 0.5 by default. */
MX_API int MXKVStoreSetGradientCompression(KVStoreHandle handle, uint32_t num_params, const char** keys,
                                           const char** vals);

/** Returns when all ranks have called it, and their pushes have arrived. */
MX_API int MXKVStoreBarrier(KVStoreHandle handle);

/** Always 0, since a rank that dies ends the job. */
MX_API int MXKVStoreGetNumDeadNode(KVStoreHandle handle, int node_id, int* number, int timeout_sec);

/** Every process is a worker. */
MX_API int MXKVStoreIsWorkerNode(int* ret);
MX_API int MXKVStoreIsServerNode(int* ret);
MX_API int MXKVStoreIsSchedulerNode(int* ret);

/** There are no server processes to run or to command. On a local store these do nothing, as in MXNet. On a
 * distributed one they fail: set an updater on every rank. */
MX_API int MXKVStoreRunServer(KVStoreHandle handle, MXKVStoreServerController controller,
                              void* controller_handle);
MX_API int MXKVStoreSendCommmandToServers(KVStoreHandle handle, int cmd_id, const char* cmd_body);

/** Settings for MXNet's own launcher, whose place mpiexec takes. Fails if DMLC_ROLE is not worker. */
MX_API int MXInitPSEnv(uint32_t num_vars, const char** keys, const char** vals);

#ifdef __cplusplus
}
#endif
#endif

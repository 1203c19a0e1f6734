"""Arrays by key, shared by the devices of one process or by the ranks of an MPI job."""

from __future__ import annotations

import atexit
import ctypes
import operator
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any

from ._abi import (
    FilePath,
    Owner,
    as_list,
    c_array,
    decode,
    encode,
    handles,
    lib,
    new_handle,
    result_of,
    texts,
)
from ._locks import ProcessLock
from ._registry import attribute_texts
from .base import ArgumentError
from .compat._startup._mx_compat.mpi import guard_mpi
from .ndarray import NDArray
from .optimizer import Optimizer, Updater

__all__ = ["KVStore", "create"]

Key = int | str
Keys = Key | Sequence[Key]
#: For one key, an array or a list of them. For a list of keys, a list of either.
Values = NDArray | Sequence[NDArray | Sequence[NDArray]]
UpdateFunction = Callable[[Any, NDArray, NDArray], object]


class _Relay:
    """Passes the library's calls on to a store's updater."""

    def __init__(self) -> None:
        self.updater: UpdateFunction | None = None
        #: They cannot cross the library, so the store's next call raises them.
        self.errors: list[BaseException] = []
        #: In dist_async the updater runs on a thread of the library's.
        self.lock = ProcessLock()

    def update(self, key: Key, received: int, stored: int) -> None:
        arrays = NDArray(c_void_p(received)), NDArray(c_void_p(stored))
        try:
            with self.lock.here():
                if self.updater is not None and not self.errors:
                    self.updater(key, *arrays)
        except BaseException as error:
            self.errors.append(error)


# These serve all stores, and are never freed.
_relay_integer_key = ctypes.CFUNCTYPE(None, c_int, c_void_p, c_void_p, ctypes.py_object)(
    lambda key, received, stored, relay: relay.update(key, received, stored)
)
_relay_string_key = ctypes.CFUNCTYPE(None, c_char_p, c_void_p, c_void_p, ctypes.py_object)(
    lambda key, received, stored, relay: relay.update(decode(key), received, stored)
)


class _Items:
    """Keys and arrays as the library takes them, with a key for each array."""

    def __init__(self, key: Keys, value: Any, what: str) -> None:
        keys: list[Any] = as_list(key)
        groups = as_list(value) if isinstance(key, (list, tuple)) else [value]
        if len(groups) != len(keys):
            raise ArgumentError(f"there are {len(keys)} keys, but {what} has {len(groups)} entries")
        pairs: list[tuple[Any, Any]] = []
        for each, group in zip(keys, groups, strict=True):
            arrays = as_list(group)
            if not arrays or not all(isinstance(array, NDArray) for array in arrays):
                raise TypeError(f"{what} for key {each!r} must be an NDArray or a list of NDArrays")
            pairs += [(each, array) for array in arrays]
        self.count, self.arrays = len(pairs), handles(array for _, array in pairs)
        are_strings = {isinstance(each, str) for each in keys}
        if len(are_strings) > 1:
            raise ArgumentError("a store has integer keys or string keys, but got both")
        #: The end of the names of the C functions that take such keys.
        self.suffix = "Ex" if True in are_strings else ""
        repeated = [each for each, _ in pairs]
        self.keys = texts(repeated) if self.suffix else c_array(c_int, map(_checked_integer, repeated))


def _checked_integer(key: Any) -> int:
    if not -(2**31) <= operator.index(key) < 2**31:
        raise ArgumentError(f"an integer key must fit 32 bits, which {key} does not")
    return operator.index(key)


class KVStore(Owner):
    """See `create`. Where a call takes a key and arrays, it also takes a list of each."""

    _free = lib.MXKVStoreFree

    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle
        self._relay = _Relay()

    @property
    def type(self) -> str:
        """The kind of store, such as "local" or "dist_sync"."""
        return decode(result_of(c_char_p, lib.MXKVStoreGetType, self.handle))

    @property
    def rank(self) -> int:
        """This process's number in the job, from 0."""
        return int(result_of(c_int, lib.MXKVStoreGetRank, self.handle))

    @property
    def num_workers(self) -> int:
        """The number of processes in the job."""
        return int(result_of(c_int, lib.MXKVStoreGetGroupSize, self.handle))

    def init(self, key: Keys, value: Values) -> None:
        """Store a copy of `value` under a new key. All ranks must do so, and get the value of rank 0."""
        items = _Items(key, value, "value")
        self._call(f"MXKVStoreInit{items.suffix}", items.count, items.keys, items.arrays)

    def push(self, key: Keys, value: Values, priority: int = 0) -> None:
        """Sum the arrays, in dist_sync over all ranks, and update the stored value with the sum.

        Without an optimizer, the sum replaces it. Of the keys that are ready, higher priorities travel first.
        """
        items = _Items(key, value, "value")
        self._call(f"MXKVStorePush{items.suffix}", items.count, items.keys, items.arrays, priority)

    def pull(
        self, key: Keys, out: Values | None = None, priority: int = 0, ignore_sparse: bool = False
    ) -> None:
        """Copy the stored value into `out`. With `ignore_sparse`, a sparse `out` is left as it is."""
        items = _Items(key, out, "out")
        name = f"MXKVStorePullWithSparse{items.suffix}"
        self._call(name, items.count, items.keys, items.arrays, priority, ignore_sparse)

    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        """`push`, then `pull` into `out`, or else into `value`."""
        self._call_both_ways("MXKVStorePushPull", key, value, value if out is None else out, priority)

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        """`init`, then `pull` into `out`."""
        self._call_both_ways("MXKVStoreBroadcast", key, value, out, priority)

    def row_sparse_pull(
        self,
        key: Keys,
        out: Values | None = None,
        priority: int = 0,
        row_ids: NDArray | Sequence[NDArray] | None = None,
    ) -> None:
        """Pull the rows in `row_ids`, one array for all of `out` or one for each; other rows become zero."""
        items = _Items(key, out, "out")
        ids = _Items(0, [row_ids] * items.count if isinstance(row_ids, NDArray) else row_ids, "row_ids")
        if ids.count != items.count:
            raise ArgumentError(f"out has {items.count} arrays, but row_ids has {ids.count}")
        name = f"MXKVStorePullRowSparse{items.suffix}"
        self._call(name, items.count, items.keys, items.arrays, ids.arrays, priority)

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Treat pushed sums as gradients of the stored values. All ranks must call it."""
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"expected an Optimizer, not {type(optimizer).__name__}; use mx.optimizer.create")
        self._set_updater(Updater(optimizer))

    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        """With `{"type": "2bit", "threshold": 0.5}`, push each element as +0.5, -0.5 or 0.

        What that leaves out is added to the next push.
        """
        settings = attribute_texts(compression_params)
        self._call(
            "MXKVStoreSetGradientCompression", len(settings), texts(settings), texts(settings.values())
        )

    def save_optimizer_states(self, fname: FilePath, dump_optimizer: bool = False) -> None:
        """In dist_async each rank holds a share of them, which it writes to `fname`.RANK-of-RANKS."""
        with self._relay.lock.here():
            self._optimizer_updater()._save(self._states_path(fname))

    def load_optimizer_states(self, fname: FilePath) -> None:
        """Read what `save_optimizer_states` wrote. In dist_async all ranks must call it."""
        with self._relay.lock.here():
            self._optimizer_updater()._load(self._states_path(fname))
        if self._is_asynchronous:
            self.barrier()

    def barrier(self) -> None:
        """Wait until all ranks have called this, and their pushes have arrived."""
        self._call("MXKVStoreBarrier")

    _barrier = barrier

    @staticmethod
    def is_capable(capability: str) -> bool:
        """True for "optimizer", the only capability there is."""
        if capability.lower() != "optimizer":
            raise ArgumentError(f"there is no capability {capability!r}; there is 'optimizer'")
        return True

    def __repr__(self) -> str:
        return f"<KVStore {self.type}, rank {self.rank} of {self.num_workers}>"

    @property
    def _is_asynchronous(self) -> bool:
        return "async" in self.type

    def _set_updater(self, updater: UpdateFunction | None) -> None:
        """Have `updater(key, pushed_sum, stored)` change the stored array. This is MXNet's name for it."""
        if self._is_asynchronous:
            self.barrier()  # earlier pushes are for the old one
        self._relay.updater = updater
        relays = (None, None) if updater is None else (_relay_integer_key, _relay_string_key)
        self._call("MXKVStoreSetUpdaterEx", *relays, id(self._relay))

    def _optimizer_updater(self) -> Updater:
        if not isinstance(self._relay.updater, Updater):
            raise ArgumentError("the store has no optimizer; call set_optimizer first")
        return self._relay.updater

    def _states_path(self, fname: FilePath) -> str:
        is_spread = self._is_asynchronous and self.num_workers > 1
        return os.fspath(fname) + (f".{self.rank}-of-{self.num_workers}" if is_spread else "")

    def _call(self, name: str, *arguments: object) -> None:
        getattr(lib, name)(self.handle, *arguments)
        if self._relay.errors:
            raise self._relay.errors.pop()

    def _call_both_ways(self, name: str, key: Keys, value: Values, out: Values, priority: int) -> None:
        given, wanted = _Items(key, value, "value"), _Items(key, out, "out")
        keys = (given.count, given.keys, wanted.count, wanted.keys)
        self._call(name + given.suffix, *keys, given.arrays, wanted.arrays, priority)


#: Other ranks may use a dist_async store until their programs end, and its updater needs the interpreter.
_serving: list[KVStore] = []


@atexit.register
def _stop_serving() -> None:
    for store in _serving:
        # After an uncaught exception, the others are to fail too, not to train on.
        lib.MXKVStoreSetBarrierBeforeExit(store.handle, not hasattr(sys, "last_value"))
        handle, store.handle = store.handle, c_void_p()
        lib.MXKVStoreFree(handle)
    for store in _serving:
        if store._relay.errors:
            raise store._relay.errors.pop()


def create(name: str = "local") -> KVStore:
    """A store of the type "local" or "device", for one process, or "dist_sync" or "dist_async".

    The last two join the processes that `mpiexec` has started, which must all create their stores in the
    same order.
    """
    if not isinstance(name, str):
        raise TypeError(f"the type of a KVStore is a string, not {type(name).__name__}")
    # The library cannot tell where this Python's packages are.
    installed = Path(sys.prefix, "lib", "libmpi_abi.so.1")
    if name.lower().startswith("dist") and installed.exists():
        os.environ.setdefault("MX_MPI_LIBRARY", str(installed))
    store = KVStore(new_handle(lib.MXKVStoreCreate, encode(name)))
    guard_mpi(store.type)
    if store._is_asynchronous:
        _serving.append(store)
    return store

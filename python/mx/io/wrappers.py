"""Iterators that change how others are run."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from .._abi import as_list
from ..base import ArgumentError
from .base import DataBatch, DataDesc, DataIter


class _Wrapper(DataIter):
    current_batch: Any = None

    def __init__(self, source: Any, batch_size: int) -> None:
        super().__init__(batch_size)
        # These say how to read its batches.
        for name in ("default_bucket_key", "last_batch_handle", "_takes_rows"):
            if hasattr(source, name):
                setattr(self, name, getattr(source, name))

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        batch: DataBatch = self.current_batch
        return batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


class ResizeIter(_Wrapper):
    """Epochs of `size` batches. `data_iter` restarts when it ends and, with `reset_internal`, at `reset`."""

    def __init__(self, data_iter: DataIter, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter, data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        self._count = 0

    def reset(self) -> None:
        self._count = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        if self._count >= self.size:
            return False
        try:
            self.current_batch = self.data_iter.next()
        except StopIteration:
            self.data_iter.reset()
            self.current_batch = self.data_iter.next()
        self._count += 1
        return True


class _Fetch(threading.Thread):
    """Gets one batch. No thread outlasts its batch, so none is left waiting at exit."""

    def __init__(self, source: DataIter) -> None:
        super().__init__()
        self._source = source
        self._outcome: DataBatch | BaseException | None = None
        # Neither `join` nor an Event works after a Ctrl-C has hit it.
        self._unfinished = threading.Lock()
        self._unfinished.acquire()
        with contextlib.nullcontext() if _is_fetching() else _forking:
            self.start()

    def run(self) -> None:
        try:
            self._outcome = self._source.next()
        except StopIteration:
            pass
        except BaseException as error:
            self._outcome = error
        self._unfinished.release()

    def wait(self) -> None:
        with self._unfinished:
            pass

    def result(self) -> DataBatch | None:
        self.wait()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome


#: Held across a fork, so that only fetches start new ones.
_forking = threading.RLock()


def _is_fetching() -> bool:
    return isinstance(threading.current_thread(), _Fetch)


def _finish_fetches() -> None:
    """A forked child would find their iterators halfway through a batch."""
    if _is_fetching():
        return
    _forking.acquire()
    while running := [each for each in threading.enumerate() if isinstance(each, _Fetch) and each.is_alive()]:
        running[0].join()


def _allow_fetches() -> None:
    if not _is_fetching():
        _forking.release()


os.register_at_fork(before=_finish_fetches, after_in_parent=_allow_fetches, after_in_child=_allow_fetches)

Renames = Sequence[Mapping[str, str]] | None


class PrefetchingIter(_Wrapper):
    """Runs one iterator, or several side by side, a batch ahead on threads, and joins their arrays.

    `rename_data` and `rename_label` hold a dict from old to new names for each iterator.
    """

    def __init__(
        self, iters: DataIter | Sequence[DataIter], rename_data: Renames = None, rename_label: Renames = None
    ) -> None:
        self.iters: list[DataIter] = as_list(iters)
        if not self.iters:
            raise ArgumentError("iters must hold at least one iterator")
        self.provide_data = _renamed([source.provide_data for source in self.iters], rename_data)
        self.provide_label = _renamed([source.provide_label for source in self.iters], rename_label)
        first = self.provide_data[0]
        usual_size = first.shape[max(0, DataDesc.get_batch_axis(first.layout))]
        super().__init__(self.iters[0], getattr(self.iters[0], "batch_size", 0) or usual_size)
        self._pending = list(map(_Fetch, self.iters))

    def reset(self) -> None:
        for fetch, source in zip(self._pending, self.iters, strict=True):
            fetch.wait()
            source.reset()
        self._pending = list(map(_Fetch, self.iters))

    def iter_next(self) -> bool:
        for fetch in self._pending:
            fetch.wait()
        try:
            batches = [batch for fetch in self._pending if (batch := fetch.result()) is not None]
        except Exception:
            self._pending = list(map(_Fetch, self.iters))  # the next call gives the following batch
            raise
        if not batches:
            return False
        if len(batches) < len(self.iters) or len({batch.pad or 0 for batch in batches}) > 1:
            raise ArgumentError("the iterators do not have the same number of examples")
        self._pending = list(map(_Fetch, self.iters))
        self.current_batch = DataBatch(
            [array for batch in batches for array in batch.data],
            [array for batch in batches for array in batch.label or ()],
            batches[0].pad,
            batches[0].index,
            batches[0].bucket_key,
            provide_data=self.provide_data,
            provide_label=self.provide_label,
        )
        return True


def _renamed(descriptions: Sequence[Any], renames: Renames) -> list[DataDesc]:
    result = []
    for own, names in zip(descriptions, renames or [{}] * len(descriptions), strict=True):
        for item in own or ():
            old = item if isinstance(item, DataDesc) else DataDesc(*item)
            result.append(DataDesc(names.get(old.name, old.name), old.shape, old.dtype, old.layout))
    return result

"""Batches from arrays in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _forked_generators  # noqa: F401
from .._choices import checked_choice
from ..base import ArgumentError
from ..ndarray import NDArray, array, op
from ..ndarray._exactness import check_exact
from ..ndarray.ndarray import is_scipy_sparse
from .base import DataDesc, DataIter


def _named_arrays(source: Any, default_name: str) -> list[tuple[str, NDArray]]:
    """One array, a list or a dict of them, as pairs in the order of their names."""
    if source is None:
        return []
    if isinstance(source, (list, tuple)):
        names = [default_name] if len(source) == 1 else [f"_{i}_{default_name}" for i in range(len(source))]
        named = list(zip(names, source, strict=True))
    elif isinstance(source, Mapping):
        named = [(name, source[name]) for name in sorted(source)]
    else:
        named = [(default_name, source)]
    for name, values in named:
        if not getattr(values, "shape", None):
            raise TypeError(f"{name} must be an array with one example a row, not {type(values).__name__}")
        if not isinstance(values, NDArray) and not is_scipy_sparse(values):
            check_exact(np.asarray(values), np.float32, name)
    return [(name, values if isinstance(values, NDArray) else array(values)) for name, values in named]


class NDArrayIter(DataIter):
    """Batches of rows. `data` and `label` are each an array, or a list or a dict of arrays.

    NumPy arrays become float32, which must hold their integers. `shuffle` draws from NumPy's global
    generator in each epoch. A last batch that is not full is filled from the start ("pad"), dropped
    ("discard"), or put in front of the next epoch ("roll_over").
    """

    _takes_rows = True

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        if batch_size < 1:
            raise ArgumentError(f"batch_size must be at least 1, not {batch_size}")
        checked_choice("last_batch_handle", last_batch_handle, "pad", "discard", "roll_over")
        self.data, self.label = _named_arrays(data, data_name), _named_arrays(label, label_name)
        if not self.data:
            raise ArgumentError("data must hold at least one array")
        self.num_data = len(self.data[0][1])
        for name, values in self.data + self.label:
            if len(values) != self.num_data:
                raise ArgumentError(
                    f"{name} has {len(values)} examples, but {self.data[0][0]} has {self.num_data}"
                )
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.provide_data, self.provide_label = self._describe(self.data), self._describe(self.label)
        self.idx = np.arange(self.num_data)
        self.hard_reset()

    def _describe(self, named: list[tuple[str, NDArray]]) -> list[DataDesc]:
        return [
            DataDesc(name, (self.batch_size, *values.shape[1:]), values.dtype, self.layout)
            for name, values in named
        ]

    def hard_reset(self) -> None:
        """Start an epoch, and forget what was to be rolled over."""
        self._left_over = self.idx[:0]
        self.reset()

    def reset(self) -> None:
        self._carried = len(self._left_over)
        if self.shuffle:
            np.random.shuffle(self.idx)
        self._order = np.concatenate([self._left_over, self.idx])
        self._left_over = self._rows = self.idx[:0]
        self._position = self._pad = 0

    def iter_next(self) -> bool:
        rows = self._order[self._position : self._position + self.batch_size]
        missing = self.batch_size - len(rows)
        if missing and self.last_batch_handle == "roll_over":
            self._left_over = rows
        if not len(rows) or (missing and self.last_batch_handle != "pad"):
            return False
        self._rows = np.concatenate([rows, np.resize(self._order, missing)]) if missing else rows
        # As in MXNet, the first batch after a roll-over counts the carried examples as its padding.
        self._pad = missing or (self._carried if self._position == 0 else 0)
        self._position += self.batch_size
        return True

    def _current(self, named: list[tuple[str, NDArray]]) -> list[NDArray]:
        if not len(self._rows):
            raise ArgumentError("there is no current batch; call iter_next first")
        rows = array(self._rows, dtype=np.int64)
        return [op.take(values, rows) for _, values in named]

    def getdata(self) -> list[NDArray]:
        return self._current(self.data)

    def getlabel(self) -> list[NDArray]:
        return self._current(self.label)

    def getpad(self) -> int:
        return self._pad

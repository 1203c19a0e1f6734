"""What stands in square brackets, as the library takes it. The rules of indexing are the library's."""

import operator
from collections.abc import Callable
from ctypes import Structure, c_int, c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .._abi import Owner, c_array
from ..base import ArgumentError, IndexingError

_INTEGER, _SLICE, _NEW_AXIS, _ELLIPSIS, _ARRAY = range(5)
_LARGEST = 2**63 - 1
_SMALLEST = -(2**63)


class _Item(Structure):
    """An MXIndexItem."""

    _fields_ = (("kind", c_int), ("begin", c_int64), ("end", c_int64), ("step", c_int64), ("array", c_void_p))


def _int64(value: Any, default: int = 0) -> int:
    return default if value is None else max(_SMALLEST, min(operator.index(value), _LARGEST))


def _slice_item(part: slice) -> _Item:
    step = _int64(part.step, 1)
    if step == 0:
        raise ArgumentError("the step of a slice cannot be zero")
    begin, end = (_SMALLEST, _LARGEST) if step > 0 else (_LARGEST, _SMALLEST)
    return _Item(_SLICE, _int64(part.start, begin), _int64(part.stop, end), step)


def index_values(part: Any) -> NumpyArray[Any]:
    """A list or an array that is an index, as bools, float64 or int64."""
    values = np.asarray(part)
    if values.dtype.kind not in ("biuf" if values.ndim else "biu"):
        raise IndexingError(
            f"an index must be an integer, a slice, None, ..., or an array of integers or bools, not {part!r}"
        )
    if values.dtype == np.uint64:
        values = np.minimum(values, np.uint64(_LARGEST))
    return np.asarray(values, {"b": np.bool_, "f": np.float64}.get(values.dtype.kind, np.int64))


def index_items(key: Any, as_array: Callable[[Any], Owner]) -> Any:
    """A C array of MXIndexItem. Its attribute `arrays` keeps alive those that it names."""
    arrays = []

    def item_of(part: Any) -> _Item:
        if isinstance(part, (int, np.integer)) and not isinstance(part, bool):
            return _Item(_INTEGER, _int64(part))
        if isinstance(part, slice):
            return _slice_item(part)
        if part is None or part is Ellipsis:
            return _Item(_NEW_AXIS if part is None else _ELLIPSIS)
        arrays.append(as_array(part))
        return _Item(_ARRAY, array=arrays[-1].handle)

    items = c_array(_Item, map(item_of, key if isinstance(key, tuple) else (key,)))
    items.arrays = arrays
    return items


def is_whole(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == slice(None))

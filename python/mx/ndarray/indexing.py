"""Square brackets on arrays. The rules are the library's; this only translates keys and values."""

import operator
from ctypes import Structure, c_bool, c_int, c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._abi import c_array, lib, new_handle, result_of
from .._dtypes import bfloat16
from ..base import ArgumentError, IndexingError
from ._exactness import check_exact
from .creation import array as new_array
from .creation import is_scipy_sparse
from .ndarray import NDArray, op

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


def _index_array(part: Any) -> NDArray:
    values = np.asarray(part)
    if values.dtype.kind not in ("biuf" if values.ndim else "biu"):
        raise IndexingError(
            f"an index must be an integer, a slice, None, ..., or an array of integers or bools, not {part!r}"
        )
    if values.dtype == np.uint64:
        values = np.minimum(values, np.uint64(_LARGEST))
    return new_array(values, dtype={"b": np.bool_, "f": np.float64}.get(values.dtype.kind, np.int64))


def _item(part: Any, arrays: list[NDArray]) -> _Item:
    if isinstance(part, (int, np.integer)) and not isinstance(part, bool):
        return _Item(_INTEGER, _int64(part))
    if isinstance(part, slice):
        return _slice_item(part)
    if part is None or part is Ellipsis:
        return _Item(_NEW_AXIS if part is None else _ELLIPSIS)
    arrays.append(part if isinstance(part, NDArray) else _index_array(part))
    return _Item(_ARRAY, array=arrays[-1].handle)


def _items(key: Any) -> Any:
    arrays: list[NDArray] = []
    items = c_array(_Item, [_item(part, arrays) for part in (key if isinstance(key, tuple) else (key,))])
    items.arrays = arrays  # keeps their handles alive
    return items


def get_item(array: NDArray, key: Any) -> NDArray:
    items = _items(key)
    part = array._view(new_handle(lib.MXNDArrayIndex, array.handle, len(items), items))
    part._is_sparse_part &= not items.arrays
    return part


def _overwrite(array: NDArray, value: Any) -> bool:
    """Set all elements without an array in between, if `value` allows it."""
    # The library takes a scalar as a double.
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
        op._set_value(src=float(value), out=array)
        return True
    if (
        isinstance(value, np.ndarray)
        and value.shape == array.shape
        and not result_of(c_bool, lib.MXAutogradIsRecording)
    ):
        array._copy_from(value)
        return True
    return False


def checked_value(array: NDArray, value: Any) -> Any:
    """`value` as a number or an array, if it can be assigned to `array`."""
    array._check_writable()
    # Every dtype holds a small integer, and one written to a 16-bit float is a fill value rather than an id.
    if isinstance(value, float) or (
        isinstance(value, int) and (0 <= value < 128 or array.dtype in (np.float16, bfloat16))
    ):
        return value
    given = new_array(value) if is_scipy_sparse(value) else value
    values = given if isinstance(given, NDArray) else np.asarray(given)
    check_exact(values, array.dtype, "the assigned value")
    return value if isinstance(value, int) else values


def set_item(array: NDArray, key: Any, value: NDArray | ArrayLike) -> None:
    given = checked_value(array, value)
    if key is Ellipsis or (isinstance(key, slice) and key == slice(None)):
        if _overwrite(array, given):
            return
        key = Ellipsis
    items = _items(key)
    values = given if isinstance(given, NDArray) else new_array(given, array.context, array.dtype)
    lib.MXNDArraySetIndex(array.handle, len(items), items, values.handle)

"""Sharing memory with other libraries, through DLPack."""

from typing import Any

from numpy.typing import NDArray as NumpyArray

from ..base import ArgumentError
from ._capsules import adopt_capsule
from ._meaning import note_source
from .creation import array as new_array
from .ndarray import NDArray


def to_dlpack_for_read(data: NDArray) -> Any:
    """Wait for queued writes, and return a capsule over the array's memory."""
    return data.to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """Wait for queued reads too, and return a capsule over the array's memory."""
    return data.to_dlpack_for_write()


def from_dlpack(dlpack: Any) -> NDArray:
    """An array over the memory of a capsule, or of any contiguous array that has `__dlpack__`.

    Operators run in the background: wait for the result before its owner touches the memory. Memory that is
    read-only is copied.
    """
    return adopt_capsule(dlpack, NDArray)


def from_numpy(ndarray: NumpyArray[Any], zero_copy: bool = True) -> NDArray:
    """An array of the same dtype. With `zero_copy` it takes writable memory, which turns read-only."""
    if not (zero_copy and ndarray.flags.writeable):
        return new_array(ndarray, dtype=ndarray.dtype)
    if not ndarray.flags.c_contiguous:
        raise ArgumentError("only a contiguous array can be shared; pass zero_copy=False to copy it")
    result = from_dlpack(ndarray)
    note_source(result, ndarray.dtype)
    ndarray.flags.writeable = False
    return result

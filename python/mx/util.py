"""NumPy-shape mode, in which () is a scalar and 0 an empty axis, instead of both being unknown."""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int

from ._abi import lib, result_of


def is_np_shape() -> bool:
    """Whether a size of 0 means an empty axis, and the shape `()` a scalar."""
    return bool(result_of(c_int, lib.MXIsNumpyShape))


def set_np_shape(active: bool) -> bool:
    """Switch the mode for this thread, and return what it was."""
    return bool(result_of(c_int, lib.MXSetIsNumpyShape, int(active)))


@contextmanager
def np_shape(active: bool = True) -> Iterator[None]:
    """Switch the mode inside a `with` block."""
    previous = set_np_shape(active)
    try:
        yield
    finally:
        set_np_shape(previous)

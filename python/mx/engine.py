"""How compiled graphs are cut into tasks for the engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int

from ._abi import lib, result_of


def set_bulk_size(size: int) -> int:
    """Bound the steps in one task of the graphs that this thread runs; return the old bound. 0 is none."""
    return int(result_of(c_int, lib.MXEngineSetBulkSize, size))


@contextmanager
def bulk(size: int) -> Iterator[None]:
    """Set that bound inside a `with` block."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)

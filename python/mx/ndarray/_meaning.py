"""Whether an array is a mask or holds integers, whatever its dtype. The library keeps track of that."""

import enum
from ctypes import c_int
from typing import Any

import numpy as np

from .._abi import lib, result_of


class Meaning(enum.IntEnum):
    """An MXMeaning."""

    UNKNOWN = 0
    MASK = 1
    INTEGERS = 2


_OF_NUMPY_KIND = {"b": Meaning.MASK, "i": Meaning.INTEGERS, "u": Meaning.INTEGERS}


def meaning_of(values: Any) -> Meaning:
    """That of an array of ours or of NumPy's, or of a number."""
    if hasattr(values, "handle"):
        return Meaning(result_of(c_int, lib.MXNDArrayGetMeaning, values.handle))
    return _OF_NUMPY_KIND.get(np.asarray(values).dtype.kind, Meaning.UNKNOWN)


def note_source(array: Any, source: np.dtype[Any]) -> None:
    """Tell the library what NumPy's values were before they were converted for `array`."""
    if source.kind in _OF_NUMPY_KIND:
        lib.MXNDArraySetMeaning(array.handle, _OF_NUMPY_KIND[source.kind])

"""Integers are ids, counts or classes, so a conversion that nobody asked for must not change them."""

from typing import Any

import numpy as np

from .._dtypes import bfloat16, dtype_name
from ..base import ArgumentError
from ._meaning import Meaning, meaning_of


def _exact_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    """Every integer in it has a value of its own."""
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    largest = 256 if dtype == bfloat16 else 2 ** (int(np.finfo(dtype).nmant) + 1)
    return -largest, largest


@np.errstate(all="ignore")
def _are_changed(values: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> Any:
    if dtype.kind in "iu":
        return values.astype(dtype) != values
    converted = values.astype(np.float32 if dtype == bfloat16 else dtype)
    if dtype == bfloat16:
        converted = (converted.view(np.uint32) & 0xFFFF0000).view(np.float32)
    return converted.astype(values.dtype) != values


def check_exact(values: Any, dtype: Any, what: str, may_be_floats: bool = False) -> None:
    """Fail if `dtype` cannot hold the integers in an array of NumPy's or ours.

    Floats count as integers if all are whole, and the array was made from integers or `may_be_floats` is set.
    """
    source, target = np.dtype(values.dtype), np.dtype(dtype)
    if source == target or "b" in (source.kind, target.kind):
        return
    if not (source.kind in "iu" or may_be_floats or meaning_of(values) is Meaning.INTEGERS):
        return
    (lowest, highest), (source_lowest, source_highest) = _exact_range(target), _exact_range(source)
    if lowest <= source_lowest and source_highest <= highest:
        return
    stored = values if getattr(values, "stype", "default") == "default" else values.data
    if not stored.size or lowest <= stored.min().item() <= stored.max().item() <= highest:
        return
    numbers = np.atleast_1d(np.asarray(stored))
    is_whole = source.kind in "iu" or (numbers == np.trunc(numbers)).all()
    if is_whole and (changed := numbers[_are_changed(numbers, target)]).size:
        raise ArgumentError(
            f"{what} holds {changed[0].item()}, which {dtype_name(target)} cannot hold. Keep it exact in "
            "an array of a wider dtype, as from mx.nd.array(values, dtype='int64'), or round it with astype"
        )

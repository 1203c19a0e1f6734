"""Compares what a scenario of the folder frontend/ gave on two libraries."""

import numpy as np


def differences(ours, theirs, place="result"):
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        for key in ours:
            compare = _value_differences if key == "values" else differences
            yield from compare(ours[key], theirs[key], f"{place}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif isinstance(ours, float) and isinstance(theirs, float):
        yield from _value_differences([ours], [theirs], place)
    elif ours != theirs:
        yield f"{place}: {str(ours)[:300]} is not {str(theirs)[:300]}"


def _value_differences(ours, theirs, place):
    # Rounding errors go with the largest terms of a sum, so with the largest results.
    tolerance = 1e-5 + 1e-4 * np.nanmax(np.abs([0, *theirs]))
    if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True):
        yield f"{place}: {ours[:6]} is not {theirs[:6]}"

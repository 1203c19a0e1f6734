"""Operators under the names and signatures that NumPy gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .ndarray import NDArray, as_shape, op


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Join arrays along an axis. Without `always_copy`, a single array is returned as it is."""
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    result: NDArray = op.Concat(*arrays, dim=axis)
    return result


def moveaxis(tensor: NDArray, source: int | Sequence[int], destination: int | Sequence[int]) -> NDArray:
    """A copy with some axes moved to new places, and the others in their old order."""
    # NumPy moves the axes of an empty array whose sizes are their own numbers.
    order = np.moveaxis(np.empty(range(tensor.ndim)), as_shape(source), as_shape(destination)).shape
    return tensor.transpose(axes=order)


def split_v2(
    ary: NDArray, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False
) -> Any:
    """Cut an axis into a number of equal parts, or before each of some indices."""
    if isinstance(indices_or_sections, (int, np.integer)):
        return op.SliceChannel(ary, num_outputs=indices_or_sections, axis=axis, squeeze_axis=squeeze_axis)
    return op._split_v2(ary, indices=(0, *indices_or_sections), axis=axis, squeeze_axis=squeeze_axis)


def histogram(
    a: NDArray, bins: int | NDArray = 10, range: tuple[float, float] | None = None
) -> list[NDArray]:
    """The counts and the edges. `bins` is the edges, or a number of bins over `range` or over all values."""
    if isinstance(bins, NDArray):
        return list(op._histogram(a, bins))
    if range is None:
        range = (float(a.min()), float(a.max())) if a.size else (0, 1)
    return list(op._histogram(a, bin_cnt=bins, range=range))

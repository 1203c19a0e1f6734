"""New arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..context import Context
from .ndarray import NDArray, allocate, op

ShapeLike = int | Sequence[int]


def empty(shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """An array whose values are not set; float32 by default."""
    return allocate(shape, ctx, dtype)


def array(
    source_array: NDArray | ArrayLike, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """A copy of any array or nested list. It is float32 unless `dtype` is given or the source is an NDArray."""
    if isinstance(source_array, NDArray):
        return source_array.copyto(
            empty(source_array.shape, ctx, source_array.dtype if dtype is None else dtype)
        )
    values = np.asarray(source_array)
    result = empty(values.shape, ctx, dtype)
    result._copy_from(values)
    return result


def full(
    shape: ShapeLike,
    val: float,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """An array with `val` throughout."""
    result: NDArray = op._set_value(src=float(val), out=empty(shape, ctx, dtype) if out is None else out)
    return result


def zeros(
    shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None, out: NDArray | None = None
) -> NDArray:
    return full(shape, 0, ctx, dtype, out)


def ones(
    shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None, out: NDArray | None = None
) -> NDArray:
    return full(shape, 1, ctx, dtype, out)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> NDArray:
    """Evenly spaced values in [start, stop), or in [0, start), each `repeat` times."""
    result: NDArray = op._arange(
        start=start, stop=stop, step=step, repeat=repeat, infer_range=bool(infer_range), ctx=ctx, dtype=dtype
    )
    return result

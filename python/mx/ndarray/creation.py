"""New arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..base import ArgumentError
from ..context import Context
from ._exactness import check_exact
from .ndarray import NDArray, allocate, as_shape, from_scipy, from_values, is_scipy_sparse, op

ShapeLike = int | Sequence[int]


def empty(
    shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None, stype: str | None = None
) -> NDArray:
    """An array whose values are not set; float32 and dense by default."""
    return allocate(shape, ctx, dtype, stype or "default")


def array(
    source_array: NDArray | ArrayLike, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """A copy of an array or nested list: float32, unless `dtype` is given or the source is an NDArray.

    Integers that float32 would round need a `dtype`. A sparse source, of libmx or of SciPy, stays sparse
    and keeps its dtype.
    """
    if is_scipy_sparse(source_array):
        return from_scipy(source_array, ctx, dtype)
    if isinstance(source_array, NDArray):
        return source_array.copyto(
            empty(source_array.shape, ctx, source_array.dtype if dtype is None else dtype, source_array.stype)
        )
    values = np.asarray(source_array)
    if dtype is None:
        check_exact(values, np.float32, "the source")
    return from_values(values, ctx, dtype)


def full(
    shape: ShapeLike,
    val: float,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """An array with `val` throughout."""
    if out is not None and out.shape != as_shape(shape):
        raise ArgumentError(f"out has shape {out.shape}, but shape is {as_shape(shape)}")
    result = empty(shape, ctx, dtype) if out is None else out
    # A float cannot hold every int64.
    may_round = dtype is not None and np.dtype(result.dtype).kind not in "iu"
    result[...] = int(val) if isinstance(val, (int, np.integer)) and not may_round else float(val)
    return result


def zeros(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    stype: str | None = None,
) -> NDArray:
    """An array of zeros, float32 and dense by default."""
    return full(shape, 0, ctx, dtype, empty(shape, ctx, dtype, stype) if out is None else out)


def ones(
    shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None, out: NDArray | None = None
) -> NDArray:
    """An array of ones, float32 by default."""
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


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> NDArray:
    """`num` evenly spaced values from `start` to `stop`, which is left out without `endpoint`."""
    result: NDArray = op._linspace(start=start, stop=stop, num=num, endpoint=endpoint, ctx=ctx, dtype=dtype)
    return result


def eye(
    N: int,
    M: int = 0,
    k: int = 0,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    **keywords: Any,
) -> NDArray:
    """An N x M matrix with ones on diagonal `k`. It is square if `M` is 0."""
    result: NDArray = op._eye(N=N, M=M, k=k, ctx=ctx, dtype=dtype, **keywords)
    return result

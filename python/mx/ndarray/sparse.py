"""Sparse arrays, and the operators that have kernels for them: `mx.nd.sparse.dot(x, w)`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ..base import ArgumentError
from ..context import Context
from . import creation
from ._sparse_arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from .creation import ShapeLike
from .ndarray import NDArray, allocate, as_shape, from_parts, from_scipy, is_scipy_sparse, op

if TYPE_CHECKING:
    from .._stubs.ndarray_sparse import *  # noqa: F403

__all__ = [
    "BaseSparseNDArray",
    "CSRNDArray",
    "RowSparseNDArray",
    "add",
    "array",
    "csr_matrix",
    "divide",
    "empty",
    "multiply",
    "row_sparse_array",
    "subtract",
    "zeros",
]

_operators = op.within("_sparse_")

add, subtract, multiply, divide = map(
    BaseSparseNDArray._binary_function, ("add", "subtract", "multiply", "divide")
)


def zeros(stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> Any:
    """An array of the storage type "row_sparse" or "csr" that stores nothing; or "default"."""
    return creation.zeros(shape, ctx, dtype, stype=stype)


def empty(stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> Any:
    """Like `zeros`."""
    return zeros(stype, shape, ctx, dtype)


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike | None = None) -> Any:
    """A copy of a sparse NDArray, or of a SciPy matrix as csr. It keeps its dtype unless `dtype` is given."""
    if isinstance(source_array, BaseSparseNDArray):
        return _converted(source_array, source_array.stype, None, ctx, dtype)
    if not is_scipy_sparse(source_array):
        raise TypeError(
            f"expected a sparse NDArray or a SciPy matrix, not {type(source_array).__name__}; "
            "use tostype, csr_matrix or row_sparse_array"
        )
    return from_scipy(source_array, ctx, dtype)


def csr_matrix(
    arg1: Any, shape: ShapeLike | None = None, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> Any:
    """A CSRNDArray from `(data, indices, indptr)`, `(data, (rows, columns))`, a shape, or any matrix.

    The dtype is that of the values if they are an array, and otherwise float32. The second form needs
    SciPy, and sums the values of one place.
    """
    if is_scipy_sparse(arg1):
        _check_shape(shape, arg1.shape)
        return array(arg1, ctx, dtype)
    if not isinstance(arg1, tuple):
        return _converted(arg1, "csr", shape, ctx, dtype)
    if len(arg1) == 3:
        data, indices, indptr = _values(arg1[0], dtype), _indices(arg1[1]), _indices(arg1[2])
        return from_parts(
            "csr", (len(indptr) - 1, _bound(indices)) if shape is None else shape, ctx, data, indptr, indices
        )
    if len(arg1) != 2:
        raise ArgumentError(f"csr_matrix takes a tuple of 2 or 3 items, not of {len(arg1)}")
    if isinstance(arg1[1], tuple):
        from scipy import sparse  # type: ignore[import-untyped]

        data = _values(arg1[0], dtype)
        places = tuple(_indices(part).asnumpy() for part in arg1[1])
        return array(sparse.coo_matrix((data.asnumpy(), places), shape=shape), ctx, data.dtype)
    _check_shape(shape, arg1)
    return zeros("csr", arg1, ctx, dtype)


def row_sparse_array(
    arg1: Any, shape: ShapeLike | None = None, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> Any:
    """A RowSparseNDArray from `(data, indices)`, a shape, or any array.

    The dtype is that of the values if they are an array, and otherwise float32.
    """
    if not isinstance(arg1, tuple):
        return _converted(arg1, "row_sparse", shape, ctx, dtype)
    if all(isinstance(size, (int, np.integer)) for size in arg1):
        _check_shape(shape, arg1)
        return zeros("row_sparse", arg1, ctx, dtype)
    if len(arg1) != 2:
        raise ArgumentError(f"row_sparse_array takes (data, indices), not a tuple of {len(arg1)} items")
    data, indices = _values(arg1[0], dtype), _indices(arg1[1])
    return from_parts(
        "row_sparse", (_bound(indices), *data.shape[1:]) if shape is None else shape, ctx, data, indices
    )


def _values(source: Any, dtype: DTypeLike | None) -> NDArray:
    if isinstance(source, NDArray):
        return source if dtype is None else source.astype(dtype, copy=False)
    return creation.array(source, dtype=getattr(source, "dtype", None) if dtype is None else dtype)


def _indices(source: Any) -> NDArray:
    given = source if isinstance(source, NDArray) else np.asarray(source)
    if np.dtype(given.dtype).kind not in "iu":
        numbers = np.asarray(given)
        if (wrong := numbers[~np.isfinite(numbers) | (numbers != np.trunc(numbers))]).size:
            raise ArgumentError(f"an index must be a whole number, not {wrong[0]}")
    return _values(given, np.int64)


def _bound(indices: NDArray) -> int:
    if not indices.size:
        raise ArgumentError("an array without indices needs its shape given")
    return int(op.max(indices)) + 1


def _check_shape(given: ShapeLike | None, actual: tuple[int, ...]) -> None:
    if given is not None and as_shape(given) != actual:
        raise ArgumentError(f"shape is {as_shape(given)}, but the source has shape {actual}")


def _converted(
    source: Any, stype: str, shape: ShapeLike | None, ctx: Context | None, dtype: DTypeLike | None
) -> NDArray:
    values = _values(source, dtype)
    _check_shape(shape, values.shape)
    return values.copyto(allocate(values.shape, ctx, values.dtype, stype))


if not TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> Any:
        return getattr(_operators, name)


def __dir__() -> list[str]:
    return [*__all__, *dir(_operators)]

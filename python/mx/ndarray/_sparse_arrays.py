"""The types of sparse arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._abi import lib, new_handle
from .._dtypes import dtype_code
from .._operand import BINARY, _method
from ..base import ArgumentError, IndexingError
from ._keys import is_whole
from .ndarray import SPARSE_CLASSES, NDArray, allocate, from_values, op

_KEEPS_STORAGE = ("add", "subtract", "multiply")


class BaseSparseNDArray(NDArray):
    """An array that stores only some of its elements, with zeros elsewhere. Its parts are read-only."""

    __slots__ = ()

    @property
    def data(self) -> NDArray:
        """A copy of the stored values."""
        return _as_part(NDArray(new_handle(lib.MXNDArrayGetDataNDArray, self.handle)))

    def check_format(self, full_check: bool = True) -> None:
        """Raise unless the parts' sizes agree and, with `full_check`, the indices are in range and ascend."""
        lib.MXNDArraySyncCheckFormat(self.handle, full_check)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        if not copy and dtype_code(dtype) == dtype_code(self.dtype):
            return self
        return self.copyto(allocate(self.shape, self.context, dtype, self.stype))

    def __dlpack__(self, **options: Any) -> Any:
        raise BufferError(f"a {self.stype} array has no dense memory to share; use tostype('default')")

    def __setitem__(self, key: Any, value: NDArray | ArrayLike) -> None:
        if not is_whole(key):
            raise IndexingError(
                f"a {self.stype} array can only be assigned to as a whole: change y = x.tostype('default'), "
                "then write x[:] = y"
            )
        value = self._assignable(value)
        if not isinstance(value, NDArray) and np.ndim(value) == 0:
            op._set_value(src=np.asarray(value).item(), out=self)
            return
        source = value if isinstance(value, NDArray) else from_values(value, self.context, self.dtype)
        if source.shape != self.shape:
            raise ArgumentError(f"cannot assign a value of shape {source.shape} to one of shape {self.shape}")
        source.copyto(self)

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    # NDArray's own take a short path that gives dense arrays.
    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)

    @classmethod
    def _binary(cls, function: str, lhs: Any, rhs: Any, **keywords: Any) -> Any:
        is_pair = isinstance(lhs, BaseSparseNDArray) and isinstance(rhs, NDArray)
        if is_pair and function in _KEEPS_STORAGE and lhs.shape == rhs.shape:
            return getattr(op, BINARY[function].of_symbols)(lhs, rhs, **keywords)
        return NDArray._binary(function, lhs, rhs, **keywords)

    def _aux_data(self, i: int) -> NDArray:
        return _as_part(NDArray(new_handle(lib.MXNDArrayGetAuxNDArray, self.handle, i)))


class RowSparseNDArray(BaseSparseNDArray):
    """Stores the rows `indices`, which ascend, in `data`. See `row_sparse_array`."""

    __slots__ = ()

    @property
    def indices(self) -> NDArray:
        """A copy of the numbers of the stored rows."""
        return self._aux_data(0)

    def retain(self, indices: NDArray) -> NDArray:
        """These rows, with zeros elsewhere."""
        result: NDArray = op._sparse_retain(self, indices)
        return result

    def __getitem__(self, key: Any) -> NDArray:
        if not is_whole(key):
            raise IndexingError("a row_sparse array cannot be indexed; use retain, or tostype('default')")
        return self


class CSRNDArray(BaseSparseNDArray):
    """A matrix whose row `i` has the values `data[j]` in the columns `indices[j]`, for `j` from `indptr[i]`
    up to `indptr[i + 1]`. See `csr_matrix`.
    """

    __slots__ = ()

    @property
    def indptr(self) -> NDArray:
        """A copy of the places where the rows begin in `data`, and where the last one ends."""
        return self._aux_data(0)

    @property
    def indices(self) -> NDArray:
        """A copy of the columns of the stored values."""
        return self._aux_data(1)

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        from scipy import sparse  # type: ignore[import-untyped]

        parts = (self.data._readable(), self.indices.asnumpy(), self.indptr.asnumpy())
        return sparse.csr_matrix(parts, shape=self.shape)

    def __getitem__(self, key: Any) -> NDArray:
        """A copy of one row, which keeps its axis, or of slices of the rows and the columns."""
        if is_whole(key):
            return self
        if isinstance(key, (int, np.integer)):
            if not -len(self) <= key < len(self):
                raise IndexingError(f"row {key} is out of range for shape {self.shape}")
            row = operator.index(key) % len(self)
            key = slice(row, row + 1)
        slices = key if isinstance(key, tuple) else (key,)
        if len(slices) > 2 or not all(isinstance(part, slice) for part in slices):
            raise IndexingError(
                f"a csr array takes a row number or slices, not {key!r}; use take, or tostype('default')"
            )
        begin, end, step = zip(*((part.start, part.stop, part.step) for part in slices), strict=True)
        return _as_part(op.slice(self, begin=begin, end=end, step=step))


SPARSE_CLASSES.update(row_sparse=RowSparseNDArray, csr=CSRNDArray)


def _as_part(copy: NDArray) -> NDArray:
    copy._is_sparse_part = True
    return copy

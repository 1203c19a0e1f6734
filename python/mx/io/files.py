"""The library's iterators over files, as functions that are made when they are first asked for."""

import functools
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .._abi import Owner, decode, lib, list_of, new_handle, result_of, texts
from .._registry import attribute_texts, docstring
from ..base import MXNetError
from ..ndarray import NDArray
from .base import DataBatch, DataDesc, DataIter

_MOST_ERRORS_AHEAD = 16


class MXDataIter(DataIter, Owner):
    """An iterator of the library, as `CSVIter` and the like return. It has one input and one label."""

    _free = lib.MXDataIterFree

    def __init__(
        self, handle: c_void_p, data_name: str = "data", label_name: str = "softmax_label", **_: Any
    ) -> None:
        self.handle = handle
        # The first batch shows the shapes. It and the errors before it are kept for `next`.
        self._errors_ahead = self._move_to_first_batch()
        self._is_ahead = True
        data, label = self.getdata(), self.getlabel()
        super().__init__(len(data))
        self.provide_data = [DataDesc(data_name, data.shape, data.dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, label.dtype)]

    def _move_to_first_batch(self) -> list[MXNetError]:
        """Passes over damaged images. An error that goes on and on comes from the settings or the file."""
        errors: list[MXNetError] = []
        while len(errors) <= _MOST_ERRORS_AHEAD:
            try:
                if result_of(c_int, lib.MXDataIterNext, self.handle) or not errors:
                    return errors
                break
            except MXNetError as error:
                errors.append(error.with_traceback(None))
        raise errors[0]

    def reset(self) -> None:
        self._is_ahead, self._errors_ahead = False, []
        lib.MXDataIterBeforeFirst(self.handle)

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch([self.getdata()], [self.getlabel()], self.getpad(), self.getindex())

    def iter_next(self) -> bool:
        if self._errors_ahead:
            raise self._errors_ahead.pop(0)
        was_ahead, self._is_ahead = self._is_ahead, False
        return was_ahead or bool(result_of(c_int, lib.MXDataIterNext, self.handle))

    def getdata(self) -> NDArray:
        return NDArray(new_handle(lib.MXDataIterGetData, self.handle))

    def getlabel(self) -> NDArray:
        return NDArray(new_handle(lib.MXDataIterGetLabel, self.handle))

    def getindex(self) -> NumpyArray[np.uint64]:
        ids, count = POINTER(c_uint64)(), c_uint64()
        lib.MXDataIterGetIndex(self.handle, byref(ids), byref(count))
        return np.array(ids[: count.value], np.uint64)

    def getpad(self) -> int:
        return int(result_of(c_int, lib.MXDataIterGetPadNum, self.handle))


def _function_of(creator: int) -> Callable[..., MXDataIter]:
    def create(*, data_name: str = "data", label_name: str = "softmax_label", **keywords: Any) -> MXDataIter:
        given = attribute_texts({key: value for key, value in keywords.items() if value is not None})
        given["__strict__"] = "1"
        handle = new_handle(
            lib.MXDataIterCreateIter, creator, len(given), texts(given), texts(given.values())
        )
        return MXDataIter(handle, data_name, label_name)

    name, doc, count = c_char_p(), c_char_p(), c_uint32()
    columns = [POINTER(c_char_p)() for _ in range(3)]
    lib.MXDataIterGetIterInfo(creator, *map(byref, (name, doc, count, *columns)))
    arguments = [[decode(column[index]) for column in columns] for index in range(count.value)]
    create.__name__ = create.__qualname__ = decode(name.value or b"")
    create.__doc__ = docstring(decode(doc.value or b""), arguments)
    return create


@functools.cache
def iterator_functions() -> dict[str, Callable[..., MXDataIter]]:
    functions = map(_function_of, list_of(c_void_p, lib.MXListDataIters))
    return {function.__name__: function for function in functions}

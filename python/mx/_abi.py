"""The shared library, and conversions between Python values and its arguments."""

from __future__ import annotations

import ctypes
import functools
import os
from _thread import get_ident
from collections.abc import Callable, Iterable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_uint32, c_void_p
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from .base import ArgumentError, ArgumentTypeError, IndexingError, MXNetError

#: The package is an installed tree of libmx, with lib/, include/ and share/.
PREFIX = Path(__file__).resolve().parent
LIBRARY_PATH = PREFIX / "lib" / "libmx.so"

_VALUE_TYPES: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "const char*": c_char_p,
    "int": c_int,
    "int64_t": c_int64,
    "NDArrayHandle": c_void_p,
    "nn_uint": c_uint32,
    "size_t": ctypes.c_size_t,
    "uint32_t": c_uint32,
    "uint64_t": ctypes.c_uint64,
    "unsigned": ctypes.c_uint,
    "void": None,
}

_ERRORS = {
    "MXNetError": MXNetError,
    "IndexError": IndexingError,
    "TypeError": ArgumentTypeError,
    "ValueError": ArgumentError,
}

T = TypeVar("T")
FilePath = str | os.PathLike[str]


class _Library:
    """The C functions, with the argument types of the library's own list. A failure raises MXNetError."""

    def __init__(self) -> None:
        try:
            self._shared_object = ctypes.CDLL(str(LIBRARY_PATH))
        except OSError as error:
            raise ImportError(f"{error}. In a checkout, run './dev build' or 'pip install .'") from error

    @functools.cached_property
    def _signatures(self) -> dict[str, tuple[str, list[str]]]:
        signatures = {}
        for line in (PREFIX / "share" / "libmx" / "exports.txt").read_text().splitlines():
            head, _, parameters = line.removesuffix(")").partition("(")
            result, _, name = head.rpartition(" ")
            signatures[name] = (result, [] if parameters == "void" else parameters.split(", "))
        return signatures

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in self._signatures:
            raise AttributeError(f"libmx has no function {name}")
        result, parameters = self._signatures[name]
        function = self._shared_object[name]
        function.argtypes = [_VALUE_TYPES.get(parameter, c_void_p) for parameter in parameters]
        function.restype = _VALUE_TYPES[result]
        if result == "int":
            function.errcheck = _raise_on_failure
        setattr(self, name, function)
        return function

    def bare(self, name: str, result: type[Any] | None = c_int) -> Callable[..., Any]:
        """For the hottest paths: the function takes only ctypes values, and its result is not checked."""
        function = self._shared_object[name]
        function.restype = result
        return function


#: By thread, the exception of a callback that is on its way through the library, and its text there.
_callback_failures: dict[int, tuple[str, BaseException]] = {}

#: That text for the exception of a signal's handler.
SIGNAL_FAILURE = "a signal's handler raised an exception"


def report_callback_failure(text: str, cause: BaseException) -> None:
    lib.NNAPISetLastError(text.replace("\0", " ").encode(errors="backslashreplace"))
    _callback_failures[get_ident()] = lib.MXGetLastError().decode(), cause


def _is_interrupt(text: str, cause: BaseException) -> bool:
    return text == SIGNAL_FAILURE or not isinstance(cause, Exception)


def raise_overlooked_interrupt() -> None:
    """The library goes on after some callbacks fail, such as a rule that may not know enough yet."""
    failure = _callback_failures.get(get_ident())
    if failure is not None and _is_interrupt(*failure):
        raise failure[1]


def last_error() -> BaseException:
    message = lib.MXGetLastError().decode()
    kind, _, rest = message.partition(": ")
    error = _ERRORS[kind](rest) if kind in _ERRORS else MXNetError(message)
    text, cause = _callback_failures.pop(get_ident(), ("", None))
    if cause is not None and text in message:
        if _is_interrupt(text, cause):
            return cause
        error.__cause__ = cause
    return error


def _raise_on_failure(status: Any, _function: object, _arguments: object) -> Any:
    if status != 0:
        raise last_error()
    return status


lib = _Library()

_as_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("PyInstanceMethod_New", ctypes.pythonapi))


class ArrayHandle(c_void_p):
    """A handle that frees its array when it goes, which is quicker than an `Owner` doing so.

    As the result of a C function it owns the array at once, so no Ctrl-C can come in between.
    """

    __slots__ = ()

    __del__ = _as_method(lib.bare("MXNDArrayFree", None))


def _new_with_null_handle(cls: type[Owner], *_arguments: Any, **_keywords: Any) -> Owner:
    owner = object.__new__(cls)
    owner.handle = c_void_p()  # for the finalizer, should the constructor fail
    return owner


class Owner:
    """An object that frees its handle when it goes.

    Its finalizer is the C function itself: a Ctrl-C that landed in one written in Python would be lost.
    """

    __slots__ = ("__weakref__", "handle")

    handle: c_void_p
    _free: ClassVar[Callable[[c_void_p], object]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_free" in vars(cls):
            cls.__del__ = _as_method(cls._free)  # type: ignore[attr-defined]
        if "__del__" in vars(cls) and "__new__" not in vars(cls):
            cls.__new__ = staticmethod(_new_with_null_handle)  # type: ignore[assignment,method-assign]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")


Owner._as_parameter_ = vars(Owner)["handle"]  # type: ignore[attr-defined]


def result_of(kind: type[Any], function: Callable[..., Any], *arguments: object) -> Any:
    """The value that `function` writes through its last parameter."""
    result = kind()
    function(*arguments, byref(result))
    return result.value


def new_handle(function: Callable[..., Any], *arguments: object) -> c_void_p:
    """The handle that `function` writes through its last parameter."""
    handle = c_void_p()
    function(*arguments, byref(handle))
    return handle


def list_of(kind: type[Any], function: Callable[..., Any], *arguments: object) -> list[Any]:
    """The list whose length and address `function` writes through its last two parameters."""
    count, items = c_uint32(), POINTER(kind)()
    function(*arguments, byref(count), byref(items))
    return list(items[: count.value])


def names_from(function: Callable[..., Any], *arguments: object) -> list[str]:
    return [decode(name) for name in list_of(c_char_p, function, *arguments)]


def encode(text: str) -> bytes:
    if "\0" in text:
        raise ArgumentError(f"{text[:60]!r} holds a NUL character")
    return text.encode(errors="surrogateescape")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode_path(path: FilePath) -> bytes:
    return encode(os.fsdecode(path))


def local_path(path: FilePath) -> str:
    """For Python's own functions, which unlike the library's take no file:// URI."""
    return decode(result_of(c_char_p, lib.MXFileGetLocalPath, encode_path(path)))


def c_array(kind: type[Any], items: Iterable[object]) -> Any:
    values = tuple(items)
    array = (kind * len(values))()
    array[:] = values  # far quicker than passing many to the constructor
    return array


def texts(items: Iterable[str]) -> Any:
    return c_array(c_char_p, map(encode, items))


def handles(owners: Iterable[Owner | None]) -> Any:
    return c_array(c_void_p, [None if owner is None else owner.handle for owner in owners])


def packed_shapes(shapes: Iterable[Sequence[int]], kind: type[Any] = c_int64) -> tuple[Any, Any]:
    """The offsets of the shapes, and all their sizes in one array."""
    shapes = list(shapes)
    offsets = accumulate(map(len, shapes), initial=0)
    return c_array(c_uint32, offsets), c_array(kind, (size for shape in shapes for size in shape))


def as_list(value: T | Sequence[T] | None) -> list[T]:
    """Nothing, one item or several, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, (list, tuple)) else [value]  # type: ignore[list-item]

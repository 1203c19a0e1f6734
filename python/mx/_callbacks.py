"""Python objects as the lists of callbacks that the library calls for custom operators."""

import ctypes
import itertools
import threading
import traceback
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_int, c_void_p
from typing import Any

from ._abi import c_array, report_callback_failure

_objects: dict[int, Any] = {}
_keys = itertools.count(1)
_returned = threading.local()


class CallbackList(ctypes.Structure):
    _fields_ = (("num_callbacks", c_int), ("callbacks", POINTER(c_void_p)), ("contexts", POINTER(c_void_p)))


def keep(value: Any) -> Any:
    """Keep what a callback returns by address alive until the library has copied it."""
    _returned.value = value
    return value


def _immortal(function: Any) -> c_void_p:
    # Arrays that are freed while the interpreter exits still call back.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(function))
    return ctypes.cast(function, c_void_p)


def callback(*kinds: Any) -> Callable[[Callable[..., None]], c_void_p]:
    """A decorator that makes a C function, whose exceptions become the library's errors."""

    def make(function: Callable[..., None]) -> c_void_p:
        def guarded(*arguments: Any) -> bool:
            try:
                function(*arguments)
            except BaseException as error:
                report_callback_failure("".join(traceback.format_exception_only(error)).strip(), error)
                return False
            return True

        return _immortal(CFUNCTYPE(c_int, *kinds)(guarded))

    return make


def method(*kinds: Any) -> Callable[[Callable[..., None]], c_void_p]:
    """Like `callback`, for a function whose first argument is the object that `callback_list` was given."""

    def make(function: Callable[..., None]) -> c_void_p:
        return callback(*kinds, c_void_p)(lambda *values: function(_objects[values[-1]], *values[:-1]))

    return make


# No bytecode, which a Ctrl-C could land in. The library ignores the result.
delete = _immortal(CFUNCTYPE(None, c_void_p)(_objects.pop))


def callback_list(target: object, functions: Sequence[c_void_p]) -> CallbackList:
    """`target` lives until the library calls `delete`, which must be among `functions`."""
    key = next(_keys)
    _objects[key] = target
    count = len(functions)
    made: CallbackList = keep(
        CallbackList(count, c_array(c_void_p, functions), c_array(c_void_p, [key] * count))
    )
    return made

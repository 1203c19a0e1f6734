"""The capsules in which Python passes the tensors of DLPack."""

from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_void_p, py_object, pythonapi
from typing import Any

from .._abi import Owner, T, lib, new_handle
from ..base import ArgumentError, MXNetError

CPU_DEVICE = (1, 0)

# Prototypes of our own, since the attributes of `pythonapi` are shared with other packages.
_new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
_is_named = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", pythonapi))
_pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
_rename = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", pythonapi))
_keep_forever = PYFUNCTYPE(None, py_object)(("Py_IncRef", pythonapi))

_PLAIN, _VERSIONED = b"dltensor", b"dltensor_versioned"
_USED = {_PLAIN: b"used_dltensor", _VERSIONED: b"used_dltensor_versioned"}
# A capsule only points at its name, and may outlive this module.
_keep_forever((*_USED, *_USED.values()))


def new_capsule(array: Owner, function: str = "MXNDArrayToDLPack") -> Any:
    tensor = new_handle(getattr(lib, function), array.handle)
    name = _VERSIONED if function.endswith("Versioned") else _PLAIN
    return _new_capsule(tensor, name, lib.MXDLPackDestroyCapsule)


def _capsule_of(owner: Any) -> Any:
    try:
        return owner.__dlpack__(max_version=(1, 0))
    except TypeError:  # it knows only the older protocol
        return owner.__dlpack__()


def adopt_capsule(dlpack: Any, wrap: Callable[[c_void_p], T]) -> T:
    """Use up a capsule, or that of an array, and give the new array's handle to `wrap`."""
    capsule = _capsule_of(dlpack) if hasattr(dlpack, "__dlpack__") else dlpack
    name = next((name for name in _USED if _is_named(capsule, name)), None)
    if name is None:
        raise ArgumentError(
            f"expected an array with __dlpack__, or a capsule that was not used yet, not {dlpack!r}"
        )
    tensor = _pointer_in(capsule, name)
    take = lib.MXNDArrayFromDLPack if name == _PLAIN else lib.MXNDArrayFromDLPackVersioned
    # First, so that a Ctrl-C cannot leave the tensor with two owners.
    _rename(capsule, _USED[name])
    try:
        return wrap(new_handle(take, tensor))
    except MXNetError:
        _rename(capsule, name)
        raise

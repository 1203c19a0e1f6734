"""Sharing memory with other libraries, through the capsules of DLPack."""

from ctypes import PYFUNCTYPE, c_char_p, c_int, c_void_p, py_object, pythonapi
from typing import Any

from numpy.typing import NDArray as NumpyArray

from .._abi import lib, new_handle
from ..base import ArgumentError, MXNetError
from ._meaning import note_source
from .creation import array as new_array
from .ndarray import NDArray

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


def _capsule(data: NDArray, function: str = "MXNDArrayToDLPack") -> Any:
    tensor = new_handle(getattr(lib, function), data.handle)
    name = _VERSIONED if function.endswith("Versioned") else _PLAIN
    return _new_capsule(tensor, name, lib.MXDLPackDestroyCapsule)


def _capsule_of(owner: Any) -> Any:
    try:
        return owner.__dlpack__(max_version=(1, 0))
    except TypeError:  # it knows only the older protocol
        return owner.__dlpack__()


def to_dlpack_for_read(data: NDArray) -> Any:
    """Wait for queued writes, and return a capsule over the array's memory."""
    data.wait_to_read()
    return _capsule(data)


def to_dlpack_for_write(data: NDArray) -> Any:
    """Wait for queued reads too, and return a capsule over the array's memory."""
    data._check_writable()
    lib.MXNDArrayWaitToWrite(data.handle)
    return _capsule(data)


def export(
    data: NDArray,
    stream: Any,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """`NDArray.__dlpack__`."""
    if stream is not None or dl_device not in (None, CPU_DEVICE):
        raise BufferError("an NDArray is in the CPU's memory, and has no stream")
    is_versioned = max_version is not None and max_version[0] >= 1
    if copy and is_versioned:
        return _capsule(data, "MXNDArrayCopyToDLPackVersioned")
    source = data.detach().copy() if copy else data
    lib.MXNDArrayWaitToWrite(source.handle)
    return _capsule(source, "MXNDArrayToDLPackVersioned" if is_versioned else "MXNDArrayToDLPack")


def from_dlpack(dlpack: Any) -> NDArray:
    """An array over the memory of a capsule, or of any contiguous array that has `__dlpack__`.

    Operators run in the background: wait for the result before its owner touches the memory. Memory that is
    read-only is copied.
    """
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
        return NDArray(new_handle(take, tensor))
    except MXNetError:
        _rename(capsule, name)
        raise


def from_numpy(ndarray: NumpyArray[Any], zero_copy: bool = True) -> NDArray:
    """An array of the same dtype. With `zero_copy` it takes writable memory, which turns read-only."""
    if not (zero_copy and ndarray.flags.writeable):
        return new_array(ndarray, dtype=ndarray.dtype)
    if not ndarray.flags.c_contiguous:
        raise ArgumentError("only a contiguous array can be shared; pass zero_copy=False to copy it")
    result = from_dlpack(ndarray)
    note_source(result, ndarray.dtype)
    ndarray.flags.writeable = False
    return result

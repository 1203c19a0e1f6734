"""Sharing memory with other libraries, through the capsules of DLPack."""

from ctypes import PYFUNCTYPE, c_char_p, c_int, c_void_p, py_object, pythonapi
from typing import Any

from numpy.typing import NDArray as NumpyArray

from .._abi import lib, new_handle
from ..base import ArgumentError, MXNetError
from .creation import array as new_array
from .ndarray import NDArray

CPU_DEVICE = (1, 0)

# Prototypes of our own, since the attributes of `pythonapi` are shared with other packages.
_new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
_is_named = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", pythonapi))
_pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
_rename = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", pythonapi))
_keep_forever = PYFUNCTYPE(None, py_object)(("Py_IncRef", pythonapi))

_PLAIN, _VERSIONED, _USED = b"dltensor", b"dltensor_versioned", b"used_dltensor"
# A capsule only points at its name, and may outlive this module.
_keep_forever((_PLAIN, _VERSIONED, _USED))


def _capsule(data: NDArray, is_versioned: bool = False) -> Any:
    tensor = new_handle(
        lib.MXNDArrayToDLPackVersioned if is_versioned else lib.MXNDArrayToDLPack, data.handle
    )
    return _new_capsule(tensor, _VERSIONED if is_versioned else _PLAIN, lib.MXDLPackDestroyCapsule)


def to_dlpack_for_read(data: NDArray) -> Any:
    """Wait for queued writes, and return a capsule over the array's memory."""
    data.wait_to_read()
    return _capsule(data)


def to_dlpack_for_write(data: NDArray) -> Any:
    """Wait for queued reads too, and return a capsule over the array's memory."""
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
    source = data.detach().copy() if copy else data
    lib.MXNDArrayWaitToWrite(source.handle)
    return _capsule(source, max_version is not None and max_version[0] >= 1)


def from_dlpack(dlpack: Any) -> NDArray:
    """An array over the memory of a capsule, or of any contiguous array that has `__dlpack__`.

    Operators run in the background: wait for the result before its owner touches the memory.
    """
    capsule = dlpack.__dlpack__() if hasattr(dlpack, "__dlpack__") else dlpack
    if not _is_named(capsule, _PLAIN):
        raise ArgumentError(
            f"expected an array with __dlpack__, or a capsule that was not used yet, not {dlpack!r}"
        )
    tensor = _pointer_in(capsule, _PLAIN)
    # First, so that a Ctrl-C cannot leave the tensor with two owners.
    _rename(capsule, _USED)
    try:
        return NDArray(new_handle(lib.MXNDArrayFromDLPack, tensor))
    except MXNetError:
        _rename(capsule, _PLAIN)
        raise


def from_numpy(ndarray: NumpyArray[Any], zero_copy: bool = True) -> NDArray:
    """An array of the same dtype. With `zero_copy` it takes the memory, and `ndarray` turns read-only."""
    if not zero_copy:
        return new_array(ndarray, dtype=ndarray.dtype)
    if not (ndarray.flags.c_contiguous and ndarray.flags.writeable):
        raise ArgumentError(
            "only a contiguous, writable array can be shared; pass zero_copy=False to copy it"
        )
    result = from_dlpack(ndarray)
    ndarray.flags.writeable = False
    return result

"""Arrays in files."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_uint32, c_void_p
from typing import Any

from .._abi import FilePath, as_list, decode, encode_path, handles, lib, texts
from ..base import MXNetError
from .ndarray import NDArray, checked_arrays, wrap_all

Loaded = list[NDArray] | dict[str, NDArray]


def save(fname: FilePath, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Write one array, a list or a dict. A failure leaves the old file whole.

    A name that ends in `.safetensors`, `.npz` or `.npy` selects that format, and any other MXNet's `.params`.
    What the format cannot hold, such as a sparse array in safetensors, is an error.
    """
    arrays = checked_arrays(list(data.values()) if isinstance(data, Mapping) else as_list(data), "data")
    names = texts(data) if isinstance(data, Mapping) else None
    lib.MXNDArraySaveByEnding(encode_path(fname), len(arrays), handles(arrays), names)


def load(fname: FilePath) -> Loaded:
    """Read a `.params`, safetensors, `.npy` or `.npz` file: a dict if its arrays have names, else a list."""
    return _load_with(lib.MXNDArrayLoad, encode_path(fname))


def load_frombuffer(buf: bytes) -> Loaded:
    """Like `load`, from the content of a file."""
    data = bytes(memoryview(buf)) if not isinstance(buf, bytes) else buf
    return _load_with(lib.MXNDArrayLoadFromBuffer, data, len(data))


def _load_with(function: Callable[..., Any], *source: object) -> Loaded:
    count, addresses = c_uint32(), POINTER(c_void_p)()
    name_count, names = c_uint32(), POINTER(c_char_p)()
    function(*source, byref(count), byref(addresses), byref(name_count), byref(names))
    arrays = wrap_all(addresses[: count.value])
    if name_count.value == 0:
        return arrays
    keys = [decode(name) for name in names[: name_count.value]]
    named = dict(zip(keys, arrays, strict=True))
    if len(named) < len(keys):
        key, times = Counter(keys).most_common(1)[0]
        raise MXNetError(f"{times} arrays in the file are called {key!r}, so a dict cannot hold them")
    return named

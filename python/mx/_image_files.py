"""Writing images and their labels, and reading lists of them."""

import math
from ctypes import POINTER, byref, c_char_p, c_float, c_size_t, c_uint32, c_uint64, c_void_p, string_at
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from numpy.typing import NDArray as NumpyArray

from ._abi import FilePath, decode, encode, encode_path, lib
from .base import ArgumentError
from .ndarray import NDArray, array


def encode_image(image: NDArray | ArrayLike, extension: str, quality: int) -> bytes:
    """The bytes of a file, from grey, RGB or RGBA. As in OpenCV, other values are rounded to bytes."""
    kind = extension.lower().removeprefix(".").replace("jpeg", "jpg")
    pixels = np.asarray(image)
    if pixels.dtype == np.uint16 and pixels.max(initial=0) > 255:
        raise ArgumentError(f"images are stored with 8 bits a channel, but this one reaches {pixels.max()}")
    if pixels.dtype != np.uint8:
        pixels = np.rint(np.clip(pixels, 0, 255))
    held, size, address = array(pixels, dtype=np.uint8), c_size_t(), c_void_p()
    level = min(quality, 9) if kind == "png" else quality
    lib.MXImageEncode(held.handle, encode(kind), level, byref(size), byref(address))
    return string_at(address, size.value)


def exact_labels(labels: Any, dtype: DTypeLike) -> NumpyArray[Any]:
    """Fractions may be rounded to a floating `dtype`, but whole numbers may be ids, and must stay."""
    given = np.asarray(labels, object)
    with np.errstate(all="ignore"):
        stored = np.asarray(labels).astype(dtype)
    for label, kept in zip(given.flat, stored.ravel().tolist(), strict=True):
        value = label.item() if isinstance(label, np.generic) else label
        if not isinstance(value, (int, float)) or value == kept or (math.isnan(value) and math.isnan(kept)):
            continue
        is_whole = isinstance(value, int) or (value.is_integer() and abs(value) <= 2**53)
        if is_whole or stored.dtype.kind != "f" or math.isinf(kept):
            raise ArgumentError(
                f"the label {value} would become {kept} in {stored.dtype.name}; "
                "if that is meant, convert it first"
            )
    return stored


class ListedImage(NamedTuple):
    id: int
    labels: list[float]
    path: str


def read_image_list(path: FilePath) -> list[ListedImage]:
    count, ids, starts = c_uint32(), POINTER(c_uint64)(), POINTER(c_uint64)()
    labels, paths = POINTER(c_float)(), POINTER(c_char_p)()
    lib.MXImageListLoad(encode_path(path), *map(byref, (count, ids, starts, labels, paths)))
    return [
        ListedImage(ids[row], labels[starts[row] : starts[row + 1]], decode(paths[row]))
        for row in range(count.value)
    ]

"""Writing images, and reading lists of them."""

from ctypes import POINTER, byref, c_char_p, c_float, c_size_t, c_uint32, c_uint64, c_void_p, string_at
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._abi import FilePath, decode, encode, encode_path, lib
from .ndarray import NDArray, array


def encode_image(image: NDArray | ArrayLike, extension: str, quality: int) -> bytes:
    """The bytes of a file, from grey, RGB or RGBA. As in OpenCV, other values are rounded to bytes."""
    kind = extension.lower().removeprefix(".").replace("jpeg", "jpg")
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8:
        pixels = np.rint(np.clip(pixels, 0, 255))
    held, size, address = array(pixels, dtype=np.uint8), c_size_t(), c_void_p()
    level = min(quality, 9) if kind == "png" else quality
    lib.MXImageEncode(held.handle, encode(kind), level, byref(size), byref(address))
    return string_at(address, size.value)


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

"""Functions on one image of shape (height, width, channel). A size is (width, height).

`interp` is 0 for nearest, 1 bilinear, 2 bicubic, 3 by area or 4 Lanczos. Where it defaults to 2, it may
also be 9 to choose by the sizes, or 10 for a random one. Random choices come from Python's `random`.
"""

import math
import os
import random
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .._abi import FilePath
from ..ndarray import NDArray, array
from ..ndarray.ndarray import op

Size = Sequence[int]
#: Left, top, width and height.
Region = tuple[int, int, int, int]


def imread(filename: FilePath, *args: Any, **kwargs: Any) -> NDArray:
    """Read a JPEG or PNG file as RGB. `flag=0` gives grey, and `to_rgb=False` BGR.

    As in MXNet, a JPEG is turned as its EXIF data says only if it does not start with a JFIF segment.
    `upright=True` turns every one, and `upright=False` none.
    """
    return cast(NDArray, op._cvimread(os.fsdecode(filename), *args, **kwargs))


def imdecode(buf: Any, *args: Any, **kwargs: Any) -> NDArray:
    """`imread`, from bytes or an array of them."""
    if not isinstance(buf, NDArray):
        buf = array(np.frombuffer(buf, np.uint8), dtype=np.uint8)
    return cast(NDArray, op._cvimdecode(buf, *args, **kwargs))


def imresize(src: NDArray, w: int, h: int, *args: Any, **kwargs: Any) -> NDArray:
    """Scale an image to `w` by `h`, bilinearly unless `interp` is given."""
    return cast(NDArray, op._cvimresize(src, w, h, *args, **kwargs))


def copyMakeBorder(
    src: NDArray, top: int, bot: int, left: int, right: int, *args: Any, **kwargs: Any
) -> NDArray:
    """Add a border: of `values` for `type` 0, and else from the image, as in OpenCV."""
    return cast(NDArray, op._cvcopyMakeBorder(src, top, bot, left, right, *args, **kwargs))


def _size_of(src: NDArray) -> tuple[int, int]:
    return src.shape[1], src.shape[0]


def _resize(src: NDArray, size: Size, interp: int) -> NDArray:
    if interp == 10:
        interp = random.randint(0, 4)
    elif interp == 9:
        changes = {np.sign(new - old) for new, old in zip(size, _size_of(src), strict=True)}
        interp = 2 if changes == {1} else 3 if changes == {-1} else 1
    return imresize(src, size[0], size[1], interp=interp)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """`size`, shrunk in proportion if need be to fit into `src_size`."""
    width: float = size[0]
    height: float = size[1]
    if height > src_size[1]:
        width, height = width * src_size[1] / height, src_size[1]
    if width > src_size[0]:
        width, height = src_size[0], height * src_size[0] / width
    return int(width), int(height)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Scale an image so that its shorter side is `size`."""
    sides = _size_of(src)
    return _resize(src, [side * size // min(sides) for side in sides], interp)


def fixed_crop(
    src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2
) -> NDArray:
    """Cut out a rectangle, and scale it to `size` if that is given."""
    part = src[y0 : y0 + h, x0 : x0 + w]
    return part if size is None or tuple(size) == (w, h) else _resize(part, size, interp)


def _crop_anywhere(src: NDArray, part: Size, size: Size, interp: int) -> tuple[NDArray, Region]:
    width, height = _size_of(src)
    region = (random.randint(0, width - part[0]), random.randint(0, height - part[1]), part[0], part[1])
    return fixed_crop(src, *region, size, interp), region


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Region]:
    """A crop of `size` at a random place, and where that is. A smaller image is scaled up."""
    return _crop_anywhere(src, scale_down(_size_of(src), size), size, interp)


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Region]:
    """A crop of `size` from the centre, and where that is. A smaller image is scaled up."""
    width, height = _size_of(src)
    part = scale_down((width, height), size)
    region = ((width - part[0]) // 2, (height - part[1]) // 2, *part)
    return fixed_crop(src, *region, size, interp), region


def random_size_crop(
    src: NDArray, size: Size, area: float | Sequence[float], ratio: Sequence[float], interp: int = 2
) -> tuple[NDArray, Region]:
    """A crop of random area and aspect ratio, scaled to `size`, and where it is.

    `area` is a range of parts of the image, or its lower end. After ten misses it is `center_crop`.
    """
    width, height = _size_of(src)
    least, most = area if isinstance(area, Sequence) else (area, 1.0)
    for _ in range(10):
        pixels = random.uniform(least, most) * width * height
        aspect = math.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        part = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < part[0] <= width and 0 < part[1] <= height:
            return _crop_anywhere(src, part, size, interp)
    return center_crop(src, size, interp)


def color_normalize(src: NDArray, mean: Any, std: Any = None) -> NDArray:
    """(src - mean) / std, where either may be None. An image of integers becomes float32."""
    if np.dtype(src.dtype).kind in "iu":
        src = src.astype(np.float32)
    if mean is not None:
        src = src - mean
    return src if std is None else cast(NDArray, src / std)

"""Files as inputs of a model."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .. import image
from .. import ndarray as nd
from .._text import shape_text
from ..base import ArgumentError
from ._options import sizes

Values = NumpyArray[Any]

_ENDINGS = (".npy", ".jpg", ".jpeg", ".png")
#: Taken from a folder too, so that each is reported and none is passed over.
_UNREADABLE_ENDINGS = (".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp")
_IMAGE_OPTIONS = ("resize", "crop", "scale", "mean", "std", "bgr", "grey", "layout")
#: Of mx.image: by area when shrinking, and bicubic when enlarging.
_BEST_INTERPOLATION = 9


def _image_size(text: str) -> tuple[int, ...]:
    if len(size := sizes(text)) > 2:
        raise argparse.ArgumentTypeError(f"expected one side or WIDTHxHEIGHT, not {text!r}")
    return size


def _number(text: str) -> float:
    try:
        numerator, is_fraction, denominator = text.partition("/")
        number = float(numerator) / (float(denominator) if is_fraction else 1)
    except (ValueError, ZeroDivisionError):
        number = math.nan
    if not math.isfinite(number):
        raise argparse.ArgumentTypeError(f"expected a number such as 0.5 or 1/255, not {text!r}")
    return number


def _per_channel(text: str) -> Values:
    if len(numbers := [_number(part) for part in text.split(",")]) not in (1, 3):
        raise argparse.ArgumentTypeError(f"expected one number or three, not {text!r}")
    return np.array(numbers, np.float32).reshape(-1, 1, 1)


def _mean(text: str) -> Values | Path:
    return Path(text) if Path(text).is_file() or Path(text).suffix[1:].isalpha() else _per_channel(text)


def _deviation(text: str) -> Values:
    if not (values := _per_channel(text)).all():
        raise argparse.ArgumentTypeError("it cannot be 0")
    return values


def add_image_arguments(parser: argparse.ArgumentParser) -> None:
    steps = "Pixels start as RGB from 0 to 255, and become (pixel * scale - mean) / std."
    add = parser.add_argument_group("images", steps).add_argument
    add("--resize", type=_image_size, metavar="SIZE", help="the shorter side, or WIDTHxHEIGHT")
    add("--crop", type=_image_size, metavar="SIZE", help="then keep this much of the centre")
    add("--scale", type=_number, metavar="FACTOR", help="such as 1/255")
    add("--mean", type=_mean, metavar="VALUES", help="one, one for each channel, or the file of a mean image")
    add("--std", type=_deviation, metavar="VALUES", help="one, or one for each channel")
    add("--bgr", action="store_true", default=None, help="blue first, in --mean and --std too")
    add(
        "--grey", "--gray", action="store_true", default=None, help="one channel (default: if only that fits)"
    )
    add("--layout", choices=("NCHW", "NHWC"), help="default: the first that fits")


def is_image(path: Path) -> bool:
    return path.suffix.lower() not in (".npy", ".npz", ".nd", ".params", ".safetensors")


def check_image_options(options: argparse.Namespace, paths: Sequence[Path]) -> None:
    """Arrays are taken as they are, which should not pass unnoticed."""
    given = [name for name in _IMAGE_OPTIONS if getattr(options, name) is not None]
    if given and not any(map(is_image, paths)):
        raise ArgumentError(f"--{given[0]} is for images, but the inputs are arrays")


def files_under(folder: Path) -> list[Path]:
    """Relative to `folder`."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()]
    visible = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    if found := sorted(path for path in visible if path.suffix.lower() in _ENDINGS + _UNREADABLE_ENDINGS):
        return found
    raise ArgumentError(f"{folder} holds no files that end in {', '.join(_ENDINGS)}")


def _read_array(path: Path) -> Values:
    loaded = nd.load(path)
    arrays = list(loaded.values()) if isinstance(loaded, dict) else loaded
    if len(arrays) != 1:
        raise ArgumentError(f"{path} holds {len(arrays)} arrays, but must hold one")
    return arrays[0]._readable()


def _read_npy(path: Path) -> Values:
    """Through NumPy, which knows more dtypes than the library."""
    with path.open("rb") as file:
        if file.read(6) != b"\x93NUMPY":
            return _read_array(path)  # which says what it is instead
    try:
        # Mapped, so that a false header cannot ask for more memory than the file has.
        values: Values = np.array(np.load(path, mmap_mode="r"))
    except Exception as error:  # NumPy lets the errors of Python's parser through
        raise ArgumentError(f"{path} is not an array of numbers: {error}") from error
    if values.dtype.kind not in "biuf" or values.size == 0:
        raise ArgumentError(f"{path} must hold real numbers, but has {values.size} of type {values.dtype}")
    return np.atleast_1d(values)


def _read_mean(path: Path) -> Values:
    values = _read_array(path)
    return values.reshape(-1, 1, 1) if values.size in (1, 3) else values


def _centre_of(planes: Values, height: int, width: int) -> Values:
    """A side that is too short stays whole."""
    top, left = max(planes.shape[-2] - height, 0) // 2, max(planes.shape[-1] - width, 0) // 2
    return planes[..., top : top + height, left : left + width]


class InputReader:
    """A file can be read in several ways. The first that fits the model is meant."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._mean = _read_mean(options.mean) if isinstance(options.mean, Path) else options.mean

    def readings(self, path: Path, wanted: Sequence[int] | None) -> list[Values]:
        """`wanted` is the shape of the input, if that is known."""
        if is_image(path):
            return self._image_readings(path, wanted)
        values = _read_npy(path) if path.suffix.lower() == ".npy" else _read_array(path)
        if wanted is not None and values.size == math.prod(wanted) and values.squeeze().ndim <= 1:
            return [values.reshape(wanted)]
        with_channel = [values[None, None]] if values.ndim == 2 else []
        return [values, values[None], *with_channel]

    def _image_readings(self, path: Path, wanted: Sequence[int] | None) -> list[Values]:
        options, readings = self._options, []
        is_coloured = options.bgr or any(
            values is not None and values.ndim >= 3 and values.shape[-3] == 3
            for values in (self._mean, options.std)
        )
        if options.grey and is_coloured:
            raise ArgumentError("--grey leaves one channel, but --bgr, --mean or --std is for three")
        layouts, size = [options.layout] if options.layout else ["NCHW", "NHWC"], None
        if wanted is not None and len(wanted) == 4:
            layouts = [options.layout or ("NHWC" if wanted[1] > 3 >= wanted[3] else "NCHW")]
            size = (wanted[layouts[0].index("W")], wanted[layouts[0].index("H")])
        for channels in [1] if options.grey else [3] if is_coloured else [3, 1]:
            pixels = image.imread(path, flag=int(channels == 3), to_rgb=not options.bgr, upright=True)
            planes = self._normalized(self._sized(pixels, size).asnumpy().transpose(2, 0, 1))[None]
            readings += [planes if layout == "NCHW" else planes.transpose(0, 2, 3, 1) for layout in layouts]
        return readings

    def _sized(self, pixels: nd.NDArray, models_size: tuple[int, int] | None) -> nd.NDArray:
        resize, crop = self._options.resize, self._options.crop
        if resize is None and crop is None:
            resize = models_size
        if resize is not None and len(resize) == 1:
            pixels, crop = image.resize_short(pixels, resize[0], _BEST_INTERPOLATION), crop or models_size
        elif resize is not None:
            pixels = image.fixed_crop(
                pixels, 0, 0, pixels.shape[1], pixels.shape[0], resize, _BEST_INTERPOLATION
            )
        return pixels if crop is None else image.center_crop(pixels, (crop[0], crop[-1]))[0]

    def _normalized(self, planes: Values) -> Values:
        scale, std = self._options.scale, self._options.std
        values: Values = planes.astype(np.float32) * (1 if scale is None else scale)
        if self._mean is not None:
            try:
                mean = np.atleast_2d(self._mean.reshape(self._mean.shape[-3:]))
                values -= _centre_of(mean, *planes.shape[1:]) if self._options.crop else mean
            except ValueError as error:
                shapes = f"{shape_text(self._mean.shape)}, but the image {shape_text(planes.shape)}"
                raise ArgumentError(f"the mean has shape {shapes}") from error
        return values if std is None else values / std

"""Callable steps that change an image of shape (height, width, channel). Those for colours need floats."""

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..ndarray import NDArray, array
from ..ndarray.ndarray import op
from . import functions
from .functions import Size

_GREY = np.array([0.299, 0.587, 0.114])


def _mix_channels(src: NDArray, matrix: ArrayLike) -> Any:
    """Multiply each pixel by `matrix`."""
    return op.dot(src, array(matrix, dtype=src.dtype), transpose_b=True)


class Augmenter:
    """The base class. Its keywords become attributes, and are what `dumps` reports."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs
        vars(self).update(kwargs)

    def dumps(self) -> Any:
        """The name and the settings, as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=lambda value: value.tolist())

    def __call__(self, src: NDArray) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class SequentialAug(Augmenter):
    """Applies the augmenters `ts` in turn."""

    def __init__(self, ts: Sequence[Augmenter]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [step.dumps() for step in self.ts]]

    def __call__(self, src: NDArray) -> Any:
        for step in self.ts:
            src = step(src)
        return src


class RandomOrderAug(SequentialAug):
    """Applies the augmenters `ts` in a random order."""

    def __call__(self, src: NDArray) -> Any:
        random.shuffle(self.ts)
        return super().__call__(src)


class _SizeAug(Augmenter):
    size: Any
    interp: int

    def __init__(self, size: int | Size, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)


class ResizeAug(_SizeAug):
    """`resize_short`."""

    def __call__(self, src: NDArray) -> Any:
        return functions.resize_short(src, self.size, self.interp)


class ForceResizeAug(_SizeAug):
    """Scales to `size`, whatever the aspect ratio."""

    def __call__(self, src: NDArray) -> Any:
        return functions._resize(src, self.size, self.interp)


class RandomCropAug(_SizeAug):
    """`random_crop`."""

    def __call__(self, src: NDArray) -> Any:
        return functions.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_SizeAug):
    """`center_crop`."""

    def __call__(self, src: NDArray) -> Any:
        return functions.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """`random_size_crop`."""

    def __init__(
        self, size: Size, area: float | Sequence[float], ratio: Sequence[float], interp: int = 2
    ) -> None:
        super().__init__(size=size, area=area, ratio=ratio, interp=interp)

    def __call__(self, src: NDArray) -> Any:
        return functions.random_size_crop(src, **self._kwargs)[0]


class BrightnessJitterAug(Augmenter):
    """Scales the values by a factor within `brightness` of 1."""

    brightness: float

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)

    def __call__(self, src: NDArray) -> Any:
        return src * (1 + random.uniform(-self.brightness, self.brightness))


class ContrastJitterAug(Augmenter):
    """Scales the distance from the mean grey by a factor within `contrast` of 1."""

    contrast: float

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)

    def __call__(self, src: NDArray) -> Any:
        factor = 1 + random.uniform(-self.contrast, self.contrast)
        return op._image_random_contrast(src, factor, factor)


class SaturationJitterAug(Augmenter):
    """Scales each pixel's distance from its grey by a factor within `saturation` of 1."""

    saturation: float

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)

    def __call__(self, src: NDArray) -> Any:
        factor = 1 + random.uniform(-self.saturation, self.saturation)
        return op._image_random_saturation(src, factor, factor)


class HueJitterAug(Augmenter):
    """Rotates the colours about the grey axis of YIQ, by up to `hue` half turns."""

    hue: float
    _TO_YIQ = np.array([_GREY, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
    _FROM_YIQ = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)

    def __call__(self, src: NDArray) -> Any:
        angle = math.pi * random.uniform(-self.hue, self.hue)
        cosine, sine = math.cos(angle), math.sin(angle)
        rotation = np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]])
        return _mix_channels(src, self._FROM_YIQ @ rotation @ self._TO_YIQ)


class ColorJitterAug(RandomOrderAug):
    """Jitters brightness, contrast and saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds = (BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug)
        limits = (brightness, contrast, saturation)
        super().__init__([kind(limit) for kind, limit in zip(kinds, limits, strict=True) if limit > 0])


class LightingAug(Augmenter):
    """Adds noise along the columns of `eigvec`, with deviations of `alphastd` times `eigval`."""

    alphastd: float
    eigval: Any
    eigvec: Any

    def __init__(self, alphastd: float, eigval: ArrayLike, eigvec: ArrayLike) -> None:
        super().__init__(alphastd=alphastd, eigval=np.asarray(eigval), eigvec=np.asarray(eigvec))

    def __call__(self, src: NDArray) -> Any:
        amounts = np.random.normal(0, self.alphastd, 3) * self.eigval
        return src + array(self.eigvec @ amounts, dtype=src.dtype)


class ColorNormalizeAug(Augmenter):
    """`color_normalize`."""

    mean: NDArray | None
    std: NDArray | None

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = (None if values is None else array(values) for values in (mean, std))

    def __call__(self, src: NDArray) -> Any:
        return functions.color_normalize(src, self.mean, self.std)


class _ChanceAug(Augmenter):
    p: float

    def __init__(self, p: float) -> None:
        super().__init__(p=p)


class RandomGrayAug(_ChanceAug):
    """With chance `p`, sets all three channels to the luminance."""

    def __call__(self, src: NDArray) -> Any:
        return _mix_channels(src, [[0.21, 0.72, 0.07]] * 3) if random.random() < self.p else src


class HorizontalFlipAug(_ChanceAug):
    """Mirrors with chance `p`."""

    def __call__(self, src: NDArray) -> Any:
        return op.flip(src, axis=1) if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: str = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: NDArray) -> Any:
        return src.astype(self.typ)


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual steps to float32 images of `data_shape`. A `mean` or `std` of True is ImageNet's."""
    size = (data_shape[2], data_shape[1])
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    steps.append(CastAug())
    if brightness or contrast or saturation:
        steps.append(ColorJitterAug(brightness, contrast, saturation))
    if hue:
        steps.append(HueJitterAug(hue))
    if pca_noise > 0:
        components = [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
        steps.append(LightingAug(pca_noise, [55.46, 4.794, 1.148], components))
    if rand_gray > 0:
        steps.append(RandomGrayAug(rand_gray))
    mean, std = (None if each is False else each for each in (mean, std))
    if mean is not None or std is not None:
        steps.append(
            ColorNormalizeAug(
                [123.68, 116.28, 103.53] if mean is True else mean,
                [58.395, 57.12, 57.375] if std is True else std,
            )
        )
    return steps

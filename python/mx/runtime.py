"""What this build can do, and how much memory it holds."""

import ctypes
from ctypes import POINTER, byref, c_uint64
from typing import NamedTuple

from ._abi import lib
from .base import ArgumentError
from .context import Context, device_codes


class Feature(NamedTuple):
    name: str
    enabled: bool


class _LibFeature(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("enabled", ctypes.c_bool))


def feature_list() -> list[Feature]:
    """Each feature that the library knows of, and whether it is on."""
    features, count = POINTER(_LibFeature)(), ctypes.c_size_t()
    lib.MXLibInfoFeatures(byref(features), byref(count))
    return [Feature(feature.name.decode(), feature.enabled) for feature in features[: count.value]]


class Features(dict[str, Feature]):
    """The features by name."""

    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def is_enabled(self, feature_name: str) -> bool:
        """Whether the library has this feature. An unknown name is an error."""
        if feature_name.upper() not in self:
            raise ArgumentError(f"there is no feature {feature_name}; the features are {', '.join(self)}")
        return self[feature_name.upper()].enabled


class MemoryStatistics(NamedTuple):
    used_bytes: int
    peak_bytes: int
    cached_bytes: int


def memory_statistics(ctx: Context | None = None) -> MemoryStatistics:
    """The memory of arrays and arenas: in use now, at most so far, and kept for reuse."""
    counts = [c_uint64() for _ in MemoryStatistics._fields]
    lib.MXStorageGetStatistics(*device_codes(ctx), *map(byref, counts))
    return MemoryStatistics(*(count.value for count in counts))

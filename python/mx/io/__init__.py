"""Iterators over batches of examples: from arrays, and from files, such as `CSVIter`."""

from collections.abc import Callable

from .arrays import NDArrayIter
from .base import DataBatch, DataDesc, DataIter
from .files import MXDataIter
from .files import iterator_functions as _iterator_functions
from .wrappers import PrefetchingIter, ResizeIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "MXDataIter", "NDArrayIter", "PrefetchingIter", "ResizeIter"]


def __getattr__(name: str) -> Callable[..., MXDataIter]:
    if name.startswith("_") or name not in _iterator_functions():
        raise AttributeError(f"there is no iterator {name!r}")
    return _iterator_functions()[name]


def __dir__() -> list[str]:
    return [*__all__, *_iterator_functions()]

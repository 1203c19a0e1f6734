"""Where an array has the examples of a batch. Of `size` examples, the first `count` are real."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ndarray as nd
from ..ndarray import NDArray

Shape = tuple[int, ...]


class Place(NamedTuple):
    """Where an array has its examples: `axis` goes through them `rounds` times, such as once a time step."""

    #: None if it has no examples, as anchor boxes have none.
    axis: int | None
    rounds: int = 1

    def first(self, array: Any, count: int, size: int) -> Any:
        """The part for the first `count` of `size` examples."""
        if self.axis is None:
            return array
        before, after = array.shape[: self.axis], array.shape[self.axis + 1 :]
        length = array.shape[self.axis] // self.rounds // size * count
        whole = (slice(None),) * self.axis
        if self.rounds == 1:
            return array[(*whole, slice(length))]
        by_round = array.reshape((*before, self.rounds, -1, *after))
        return by_round[(*whole, slice(None), slice(length))].reshape((*before, -1, *after))


def first_of_each(arrays: list[NDArray], places: Sequence[Any], count: int, size: int) -> list[NDArray]:
    return [place.first(array, count, size) for place, array in zip(places, arrays, strict=True)]


def repeating_first(array: Any, axis: int, count: int, size: int) -> NDArray:
    length = array.shape[axis]
    positions = nd.array(np.arange(length) % (length // size * count), dtype=np.int64)
    repeated: NDArray = nd.take(nd.array(array, dtype=array.dtype), positions, axis=axis)
    return repeated


def padding_of(array: Any, axis: int, count: int, size: int) -> Any:
    return array[(*[slice(None)] * axis, slice(array.shape[axis] // size * count, None))]


def are_zeros(array: Any) -> bool:
    return not np.any(np.asarray(array if getattr(array, "stype", "default") == "default" else array.data))


def _possible_places(shape: Shape, size: int) -> list[Place]:
    places = []
    for axis, length in enumerate(shape):
        share = 0 if length % size else length // size
        places += [Place(axis, rounds) for rounds in range(1, share + 1) if share % rounds == 0]
    return places


def observed_place(one: NDArray, other: NDArray, count: int, size: int, may_grow: bool) -> Place | None:
    """The place whose first `count` examples are alike in both outputs, if that settles their values."""
    values, others = np.asarray(one), np.asarray(other)
    parts = {place: place.first(values, count, size) for place in _possible_places(values.shape, size)}
    if not (parts and may_grow) and np.array_equal(values, others, equal_nan=True):
        return Place(None)
    kept = [
        place
        for place, part in parts.items()
        if np.array_equal(part, place.first(others, count, size), equal_nan=True)
    ]
    is_settled = kept and all(np.array_equal(parts[place], parts[kept[0]], equal_nan=True) for place in kept)
    return kept[0] if is_settled else None

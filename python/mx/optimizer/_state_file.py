"""Optimizer states as an array file: a header of JSON text in a uint8 array, and the arrays that it names."""

import json
from typing import Any, NamedTuple

import numpy as np

from .. import ndarray as nd
from .._abi import FilePath
from ..base import ArgumentError, MXNetError
from .base import Index

_HEADER = "libmx optimizer states"
_VERSION = 1


class SavedStates(NamedTuple):
    optimizer: str
    num_update: int
    states: dict[Index, Any]
    counts: dict[Index, int]
    carried: dict[Index, float]


def write(path: FilePath, saved: SavedStates) -> None:
    arrays: dict[str, nd.NDArray] = {}

    def pack(state: Any) -> Any:
        if isinstance(state, nd.NDArray):
            name = str(len(arrays))
            arrays[name] = state
            return name
        if isinstance(state, (list, tuple)):
            return list(map(pack, state))
        if state is None or isinstance(state, (int, float)):
            return state
        raise TypeError(
            f"an optimizer's state may hold arrays, numbers and tuples, not {type(state).__name__}"
        )

    # Pairs, since the keys of a JSON object cannot be integers.
    header = {
        "version": _VERSION,
        "optimizer": saved.optimizer,
        "num_update": saved.num_update,
        "states": [[index, pack(state)] for index, state in saved.states.items()],
        "counts": list(saved.counts.items()),
        "carried": list(saved.carried.items()),
    }
    text = json.dumps(header, default=lambda number: number.item()).encode()
    nd.save(path, {_HEADER: nd.array(np.frombuffer(text, np.uint8), dtype=np.uint8), **arrays})


def read(content: bytes, source: str) -> SavedStates:
    """The states in the content of a file. Errors call it `source`."""
    if content.startswith((b"\x80", b"(d", b"((d")):
        raise ArgumentError(
            f"{source} is a Python pickle, as MXNet writes. libmx does not load those, since they can run "
            "code; go on from the checkpoint's parameters without its optimizer states"
        )
    try:
        arrays = nd.load_frombuffer(content)
        if not isinstance(arrays, dict) or _HEADER not in arrays:
            raise ValueError("it is an array file of another kind")
        return _parse(json.loads(arrays[_HEADER].asnumpy().tobytes()), arrays)
    except (KeyError, MXNetError, OverflowError, RecursionError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ArgumentError(f"cannot read optimizer states from {source}: {reason}") from error


def _parse(header: Any, arrays: dict[str, nd.NDArray]) -> SavedStates:
    if header["version"] != _VERSION:
        raise ValueError(f"it has version {header['version']}, and this libmx reads version {_VERSION}")

    def unpack(state: Any) -> Any:
        if isinstance(state, list):
            return tuple(map(unpack, state))
        return arrays[state] if isinstance(state, str) else state

    return SavedStates(
        str(header["optimizer"]),
        int(header["num_update"]),
        {index: unpack(state) for index, state in header["states"]},
        {index: int(count) for index, count in header["counts"]},
        {index: float(number) for index, number in header["carried"]},
    )

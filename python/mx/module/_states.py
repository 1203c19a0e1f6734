"""The inputs of a module that keep their values from batch to batch, whatever the batches' shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base import ArgumentError
from ..ndarray import NDArray


def refitted(state: NDArray, shape: Sequence[int]) -> NDArray | None:
    """`state` in another shape, if its values are alike along each axis that changes."""
    if state.ndim != len(shape) or not state.size:
        return None
    sizes = zip(state.shape, shape, strict=True)
    first = state[tuple(slice(None if old == new else 1) for old, new in sizes)]
    return first.broadcast_to(shape=shape) if (state.asnumpy() == first.asnumpy()).all() else None


class States:
    """They lie in the arrays of the executor in use. One that does not fit there waits for another."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._bound: dict[str, NDArray] = {}
        self._waiting: dict[str, NDArray] = {}

    def get(self) -> list[NDArray]:
        return [self._waiting.get(name, self._bound[name]) for name in self.names]

    def fill(self, value: float) -> None:
        self._waiting.clear()
        for array in self._bound.values():
            array[...] = value

    def set(self, states: Sequence[Any]) -> None:
        if len(states) != len(self.names):
            raise ArgumentError(f"there are {len(states)} states, but state_names are {self.names}")
        # Copied before any is written, since they may be the bound arrays in another order.
        copies = [state.copy() if isinstance(state, NDArray) else state for state in states]
        for name, state in zip(self.names, copies, strict=True):
            bound = self._bound[name]
            self._waiting.pop(name, None)
            if len(np.shape(state)) < bound.ndim:
                bound[...] = state
            else:
                self._place(name, nd.array(state, dtype=bound.dtype))

    def move_to(self, arguments: Mapping[str, NDArray]) -> None:
        states = self._bound | self._waiting
        self._bound, self._waiting = {name: arguments[name] for name in self.names}, {}
        for name, state in states.items():
            self._place(name, state)

    def prepare_pass(self, drops_last_examples: bool) -> None:
        """With `drops_last_examples`, the batch has lost its padding, and takes the first states."""
        for name, state in self._waiting.items():
            bound = self._bound[name]
            part = state[tuple(map(slice, bound.shape))] if drops_last_examples else state
            if part.shape != bound.shape:
                raise ArgumentError(
                    f"the state {name} has shape {state.shape} and differs between examples, but this batch "
                    f"needs {bound.shape}; call set_states first"
                )
            bound[...] = part

    def _place(self, name: str, state: NDArray) -> None:
        bound = self._bound[name]
        fitted = state if state.shape == bound.shape else refitted(state, bound.shape)
        if fitted is None:
            self._waiting[name] = state
        elif fitted is not bound:
            bound[...] = fitted

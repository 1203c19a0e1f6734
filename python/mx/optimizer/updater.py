"""An optimizer together with the states of its weights."""

import tempfile
from pathlib import Path
from typing import Any

from .._abi import FilePath
from .._dtypes import dtype_name
from ..base import ArgumentError
from ..ndarray import NDArray
from ..ndarray.ndarray import op
from . import _state_file
from .base import Index, Optimizer, as_lists


def _layout(state: Any) -> str:
    if isinstance(state, (list, tuple)):
        return f"[{', '.join(map(_layout, state))}]"
    if isinstance(state, NDArray):
        return f"{dtype_name(state.dtype)} {state.shape}"
    return "nothing" if state is None else "a number"


class Updater:
    """Call it with `(index, grad, weight)`, or with three lists, to update weights in place."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}
        self._unchecked: set[Index] = set()

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        indices, grads, weights = as_lists(index, grad, weight)
        states = [self._state_of(*pair) for pair in zip(indices, weights, strict=True)]
        rows = list(zip(indices, weights, grads, states, strict=True))
        most = self.optimizer.aggregate_num
        if not most:
            for row in rows:
                self.optimizer.update_multi_precision(*row)
            return
        by_dtype: dict[Any, list[Any]] = {}
        for row in rows:
            by_dtype.setdefault(row[1].dtype, []).append(row)
        for group in by_dtype.values():
            for start in range(0, len(group), most):
                self.optimizer.update_multi_precision(
                    *map(list, zip(*group[start : start + most], strict=True))
                )

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states and the counts of updates. The optimizer's settings are never part of them."""
        with tempfile.TemporaryDirectory() as folder:
            self._save(Path(folder, "states"))
            return Path(folder, "states").read_bytes()

    def set_states(self, states: bytes) -> None:
        """Take over what `get_states` returned for an optimizer of the same class."""
        self._restore(bytes(states), "the given data")

    def _state_of(self, index: Index, weight: NDArray) -> Any:
        if index in self._unchecked:
            saved = _layout(self.states[index])
            needed = _layout(self.optimizer.create_state_multi_precision(index, weight))
            if saved != needed:
                raise ArgumentError(
                    f"the saved state of {index!r} is {saved}, but the optimizer needs {needed}"
                )
            self._unchecked.remove(index)
        elif index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        return self.states[index]

    def _renew_copy(self, index: Index, weight: NDArray) -> None:
        """Where a 16-bit weight no longer is its float32 copy rounded, the weight counts."""
        state = self.states.get(index)
        # A subclass may keep the copy anywhere in its state.
        is_ours = type(self.optimizer).create_state_multi_precision is Optimizer.create_state_multi_precision
        if not (is_ours and self.optimizer._needs_copy(weight) and isinstance(state, (tuple, list))):
            return
        precise, written = state[0], weight.astype("float32")
        if _layout(precise) == _layout(written):
            is_same = precise.astype(weight.dtype).astype("float32") == written
            op.where(is_same, precise, written).copyto(precise)

    def _save(self, path: FilePath) -> None:
        rule = self.optimizer
        numbers = (rule._index_update_count, rule._carried)
        _state_file.write(
            path, _state_file.SavedStates(type(rule).__name__, rule.num_update, self.states, *numbers)
        )

    def _load(self, path: FilePath) -> None:
        self._restore(Path(path).read_bytes(), str(path))

    def _restore(self, content: bytes, source: str) -> None:
        saved, rule = _state_file.read(content, source), self.optimizer
        if saved.optimizer != type(rule).__name__:
            raise ArgumentError(f"{source} holds states of {saved.optimizer}, not of {type(rule).__name__}")
        self.states, self._unchecked = saved.states, set(saved.states)
        rule.num_update, rule._index_update_count, rule._carried = (
            saved.num_update,
            saved.counts,
            saved.carried,
        )


def get_updater(optimizer: Optimizer) -> Updater:
    """A function of key, gradient and weight that applies `optimizer` and keeps its states."""
    return Updater(optimizer)

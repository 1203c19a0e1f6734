"""The `_contrib_` operators, and eager twins of the control flow in `mx.sym.contrib`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._nesting import check_same_count, flatten, regroup
from ..base import ArgumentError
from ..util import is_np_shape
from .ndarray import NDArray, op

if TYPE_CHECKING:
    from .._stubs.ndarray_contrib import *  # noqa: F403

_operators = op.within("_contrib_")


def foreach(body: Callable[[Any, Any], tuple[Any, Any]], data: Any, init_states: Any) -> tuple[Any, Any]:
    """Call `body(rows, states)`, which returns outputs and new states, on each row of `data`.

    Returns the outputs, stacked over the steps, and the last states.
    """
    lengths = {len(array) for array in flatten(data)}
    if len(lengths) != 1:
        raise ArgumentError(f"foreach needs arrays of one length, not of lengths {sorted(lengths)}")
    steps, states = [], init_states
    for rows in zip(*map(_rows, flatten(data)), strict=True):
        outputs, states = body(regroup(rows, data), states)
        check_same_count(init_states, states, "states")
        steps.append(outputs)
    return _stacked(steps, len(steps)), states


def while_loop(
    cond: Callable[..., Any], func: Callable[..., tuple[Any, Any]], loop_vars: Any, max_iterations: int
) -> tuple[Any, Any]:
    """Call `func(*states)`, which returns outputs and new states, for as long as `cond(*states)` holds.

    Returns the outputs, stacked and padded with zeros to `max_iterations` rows, and the last states.
    """
    steps: list[Any] = []
    states = flatten(loop_vars)
    while len(steps) < max_iterations and cond(*states):
        outputs, new_states = func(*states)
        check_same_count(loop_vars, new_states, "states")
        steps.append(outputs)
        states = flatten(new_states)
    return _stacked(steps, max_iterations), regroup(states, loop_vars)


def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any]) -> Any:
    """The result of `then_func` if the one element of `pred` is not zero, and otherwise of `else_func`."""
    return then_func() if pred else else_func()


def _rows(array: NDArray) -> list[NDArray]:
    # One split, whose gradient is one concatenation: a view for each step would cost steps^2.
    if len(array) == 0:
        return []
    return flatten(
        op.split(array, num_outputs=len(array), axis=0, squeeze_axis=array.ndim > 1 or is_np_shape())
    )


def _stacked(steps: list[Any], length: int) -> Any:
    if not steps:
        return []
    columns = zip(*map(flatten, steps), strict=True)
    padded = ([*rows, *[op.zeros_like(rows[0])] * (length - len(rows))] for rows in columns)
    return regroup((op.stack(*rows) for rows in padded), steps[0])


if not TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> Any:
        return getattr(_operators, name)


def __dir__() -> list[str]:
    return ["cond", "foreach", "while_loop", *dir(_operators)]

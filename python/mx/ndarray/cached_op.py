"""Symbols called as functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._abi import Owner, handles, lib, new_handle, texts
from .._registry import attribute_texts
from .ndarray import NDArray, call_for_results, checked_arrays

if TYPE_CHECKING:
    from ..symbol import Symbol


class CachedOp(Owner):
    """A symbol as a function of its `list_inputs()`, compiled for each kind of input that it meets.

    It is differentiable under `autograd.record`, and any number of threads may call it at once.
    Among `flags`, `param_indices` may list the inputs that are weights: inference then does the work that
    depends on those alone only when they change. MXNet's other hints, such as `static_alloc`, change nothing.
    """

    _free = lib.MXFreeCachedOp

    def __init__(self, sym: Symbol, flags: Mapping[str, object] | Iterable[tuple[str, object]] = ()) -> None:
        hints = attribute_texts(dict(flags))
        self.handle = new_handle(
            lib.MXCreateCachedOpEx, sym.handle, len(hints), texts(hints), texts(hints.values())
        )

    def __call__(self, *inputs: NDArray, out: NDArray | Sequence[NDArray] | None = None) -> Any:
        """The one output, or a list of several."""
        arrays = checked_arrays(list(inputs), "the inputs")
        return call_for_results(lib.MXInvokeCachedOp, (self.handle, len(arrays), handles(arrays)), out, ())

    def __reduce__(self) -> Any:
        raise TypeError("a CachedOp cannot be copied or pickled; make another from its symbol")

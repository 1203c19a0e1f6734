"""Graphs, and every operator as a function that adds a node: `mx.sym.relu(x, name="act")`."""

from typing import TYPE_CHECKING, Any

from .._operand import BINARY
from . import contrib, random
from .conveniences import histogram, split_v2
from .creation import Group, Variable, arange, eye, full, linspace, load, load_json, ones, var, zeros
from .symbol import Symbol
from .symbol import op as _internal

if TYPE_CHECKING:
    from .._stubs import symbol_image as image
    from .._stubs import symbol_linalg as linalg
    from .._stubs import symbol_op as op
    from .._stubs import symbol_sparse as sparse
    from .._stubs.symbol import *  # noqa: F403
else:
    op = _internal
    image = op.within("_image_")
    linalg = op.within("_linalg_")
    sparse = op.within("_sparse_")

__all__ = [
    "Group",
    "Symbol",
    "Variable",
    "arange",
    "contrib",
    "eye",
    "full",
    "histogram",
    "image",
    "linalg",
    "linspace",
    "load",
    "load_json",
    "ones",
    "op",
    "random",
    "sparse",
    "split_v2",
    "var",
    "zeros",
]


if not TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> Any:
        globals()[name] = Symbol._binary_function(name) if name in BINARY else getattr(op, name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *BINARY, *(name for name in dir(op) if not name.startswith("_"))]

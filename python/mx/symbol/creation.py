"""Symbols that do not come from applying an operator to others."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from .._abi import FilePath, encode, encode_path, handles, lib, new_handle
from .._dtypes import dtype_code
from .._registry import attribute_text, exact_number
from .._storage import storage_code
from ..attribute import with_scope_attributes
from ..base import ArgumentError
from .symbol import Symbol, checked_symbols, op
from .symbol import load_json as load_json

ShapeLike = int | Sequence[int]


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: DTypeLike | None = None,
    init: Any = None,
    stype: str | None = None,
    **tags: object,
) -> Symbol:
    """An input of a graph. Binding uses `shape`, `dtype` and `stype`; the rest are tags for training."""
    if not isinstance(name, str):
        raise TypeError(f"the name of a variable must be a string, not {type(name).__name__}")
    for key in tags:
        if not (key.startswith("__") and key.endswith("__")):
            raise ArgumentError(f"a variable has no attribute {key}; tags of your own are spelled __{key}__")
    tags |= {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else dtype_code(dtype),
        "__storage_type__": None if stype is None else storage_code(stype),
        "__init__": init.dumps() if hasattr(init, "dumps") else init,
    }
    given = {key: attribute_text(value) for key, value in tags.items() if value is not None}
    variable = Symbol(new_handle(lib.MXSymbolCreateVariable, encode(name)))
    variable._set_attr(**(with_scope_attributes(attr) | given))
    return variable


Variable = var


def Group(symbols: Iterable[Symbol]) -> Symbol:
    """One symbol with the outputs of all of `symbols`."""
    members = checked_symbols(symbols, "Group")
    return Symbol(new_handle(lib.MXSymbolCreateGroup, len(members), handles(members)))


def load(fname: FilePath) -> Symbol:
    """Read a `-symbol.json` file of any MXNet version."""
    return Symbol(new_handle(lib.MXSymbolCreateFromFile, encode_path(fname)))


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, **keywords: Any) -> Symbol:
    """Zeros. Sizes of 0 are inferred from how the result is used."""
    result: Symbol = op._zeros(shape=shape, dtype=dtype, **keywords)
    return result


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, **keywords: Any) -> Symbol:
    """A node that gives an array of ones."""
    result: Symbol = op._ones(shape=shape, dtype=dtype, **keywords)
    return result


def full(shape: ShapeLike, val: float, dtype: DTypeLike | None = None, **keywords: Any) -> Symbol:
    """A node that gives an array filled with `val`."""
    result: Symbol = op._full(shape=shape, value=exact_number(val), dtype=dtype, **keywords)
    return result


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: DTypeLike | None = None,
) -> Symbol:
    """Evenly spaced values in [start, stop), or in [0, start), each `repeat` times."""
    result: Symbol = op._arange(
        start=start, stop=stop, step=step, repeat=repeat, infer_range=infer_range, name=name, dtype=dtype
    )
    return result


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    name: str | None = None,
    dtype: DTypeLike | None = None,
) -> Symbol:
    """`num` evenly spaced values from `start` to `stop`, which is left out without `endpoint`."""
    result: Symbol = op._linspace(start=start, stop=stop, num=num, endpoint=endpoint, name=name, dtype=dtype)
    return result


def eye(N: int, M: int = 0, k: int = 0, dtype: DTypeLike | None = None, **keywords: Any) -> Symbol:
    """An N x M matrix with ones on diagonal `k`. It is square if `M` is 0."""
    result: Symbol = op._eye(N=N, M=M, k=k, dtype=dtype, **keywords)
    return result

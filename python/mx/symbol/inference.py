"""The calls behind `Symbol.infer_shape` and `Symbol.infer_type`."""

from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from .._abi import c_array, lib, packed_shapes, texts
from .._dtypes import dtype_code, dtype_from_code
from ..base import ArgumentError
from ..ndarray.ndarray import as_shape

#: For the arguments, the outputs and the auxiliary states; three Nones if inference was not complete.
Inferred = tuple[Any, Any, Any]


def _given(
    names: Callable[[], list[str]], in_order: Sequence[Any], by_name: Mapping[str, Any]
) -> tuple[Any, list[Any]]:
    """The keys for the ABI, and the values that are not None."""
    if in_order and by_name:
        raise ArgumentError("give the arguments either in order or by name, not both")
    if in_order:
        arguments = names()
        if len(in_order) > len(arguments):
            raise ArgumentError(f"the symbol has {len(arguments)} arguments, but got {len(in_order)}")
        by_name = dict(zip(arguments, in_order, strict=False))
    known = {name: value for name, value in by_name.items() if value is not None}
    return texts(known), list(known.values())


def infer_shapes(
    handle: c_void_p,
    names: Callable[[], list[str]],
    in_order: Sequence[Any],
    by_name: Mapping[str, Any],
    is_partial: bool,
) -> Inferred:
    keys, shapes = _given(names, in_order, by_name)
    lists = [(c_size_t(), POINTER(c_int)(), POINTER(POINTER(c_int64))()) for _ in range(3)]
    is_complete = c_int()
    function = lib.MXSymbolInferShapePartialEx64 if is_partial else lib.MXSymbolInferShapeEx64
    results = (byref(part) for parts in lists for part in parts)
    offsets, sizes = packed_shapes(map(as_shape, shapes))
    function(handle, len(shapes), keys, c_array(c_int64, offsets), sizes, *results, byref(is_complete))
    if not is_complete:
        return None, None, None
    arguments, outputs, states = (
        [None if ranks[index] < 0 else tuple(sizes[index][: ranks[index]]) for index in range(count.value)]
        for count, ranks, sizes in lists
    )
    return arguments, outputs, states


def infer_dtypes(
    handle: c_void_p,
    names: Callable[[], list[str]],
    in_order: Sequence[Any],
    by_name: Mapping[str, Any],
    is_partial: bool,
) -> Inferred:
    keys, dtypes = _given(names, in_order, by_name)
    lists = [(c_uint32(), POINTER(c_int)()) for _ in range(3)]
    is_complete = c_int()
    function = lib.MXSymbolInferTypePartial if is_partial else lib.MXSymbolInferType
    results = (byref(part) for parts in lists for part in parts)
    function(handle, len(dtypes), keys, c_array(c_int, map(dtype_code, dtypes)), *results, byref(is_complete))
    if not is_complete:
        return None, None, None
    arguments, outputs, states = (list(map(dtype_from_code, codes[: count.value])) for count, codes in lists)
    return arguments, outputs, states

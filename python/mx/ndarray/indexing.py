"""Square brackets on arrays."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._abi import lib, new_handle
from .ndarray import NDArray, op


def get_item(array: NDArray, key: Any) -> NDArray:
    if isinstance(key, slice) and key.step is None:
        begin, end, _ = key.indices(len(array))
        return NDArray(new_handle(lib.MXNDArraySlice64, array.handle, begin, max(begin, end)))
    return NDArray(new_handle(lib.MXNDArrayAt64, array.handle, range(len(array))[key]))


def set_item(array: NDArray, key: Any, value: NDArray | ArrayLike) -> None:
    target = array if key is Ellipsis or key == slice(None) else get_item(array, key)
    if isinstance(value, NDArray):
        value.copyto(target)
    elif isinstance(value, numbers.Real):
        op._set_value(src=float(value), out=target)
    else:
        target._copy_from(np.broadcast_to(value, target.shape))

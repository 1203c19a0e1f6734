"""NumPy's dtypes, and the library's codes and names for them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .base import ArgumentError

#: NumPy has no bfloat16, so, as in MXNet, its bits travel in a structured type.
bfloat16 = np.dtype([("bfloat16", np.uint16)])

_BY_CODE: dict[int, Any] = {
    0: np.float32,
    1: np.float64,
    2: np.float16,
    3: np.uint8,
    4: np.int32,
    5: np.int8,
    6: np.int64,
    7: np.bool_,
    12: bfloat16,
}
_CODES = {np.dtype(dtype): code for code, dtype in _BY_CODE.items()}


def dtype_code(dtype: DTypeLike) -> int:
    numpy_dtype = bfloat16 if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype)
    code = _CODES.get(numpy_dtype.newbyteorder("="))
    if code is None:
        supported = ", ".join(dtype_name(known) for known in _CODES)
        raise ArgumentError(f"dtype {numpy_dtype} is not supported; use one of {supported}")
    return code


def dtype_from_code(code: int) -> Any:
    """A NumPy scalar type, `bfloat16`, or None for an unknown dtype."""
    return _BY_CODE.get(code)


def dtype_name(dtype: DTypeLike) -> str:
    numpy_dtype = np.dtype(dtype_from_code(dtype_code(dtype)))
    return "bfloat16" if numpy_dtype == bfloat16 else numpy_dtype.name

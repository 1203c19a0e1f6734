"""Gives back what NumPy has removed since MXNet was written.

Other packages in the process share this NumPy, so a call that works without these changes keeps its result.
"""

import math
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .names import add_missing

#: Names that NumPy has removed, and those that mean the same.
_RENAMED = {
    "NaN": "nan", "NAN": "nan", "Inf": "inf", "Infinity": "inf", "infty": "inf", "PINF": "inf",
    "alltrue": "all", "sometrue": "any", "product": "prod", "cumproduct": "cumprod", "round_": "round",
    "trapz": "trapezoid", "row_stack": "vstack", "mat": "asmatrix", "typeDict": "sctypeDict",
    "float_": "float64", "complex_": "complex128", "string_": "bytes_", "unicode_": "str_", "bool8": "bool_",
    "int0": "intp", "uint0": "uintp", "longfloat": "longdouble", "cfloat": "complex128",
    "singlecomplex": "complex64",
}  # fmt: skip

_MOVED_TO_EXCEPTIONS = ("AxisError", "ComplexWarning", "RankWarning", "VisibleDeprecationWarning")
_MOVED_TO_NUMPY_FINANCIAL = ("mirr", "npv", "pmt", "ppmt", "pv", "rate")

#: Py_TPFLAGS_IMMUTABLETYPE, and how many words of a type lie between its header and its flags.
_IMMUTABLE, _WORDS_BEFORE_FLAGS = 1 << 8, 19


def _financial_function(name: str) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        return getattr(__import__("numpy_financial"), name)(*arguments, **keywords)

    call.__name__, call.__doc__ = name, "NumPy has moved this to the package numpy-financial."
    return call


def _restore_names(np: Any) -> None:
    present = vars(np)
    add_missing(np, {old: present[new] for old, new in _RENAMED.items() if new in present})
    add_missing(np, {kind.__name__: kind for kind in (bool, int, float, complex, object, str)})
    add_missing(np, {"long": int, "unicode": str, "NINF": -np.inf, "PZERO": 0.0, "NZERO": -0.0})
    add_missing(np, {name: _financial_function(name) for name in _MOVED_TO_NUMPY_FINANCIAL})


def _restore_names_of_version_1(np: Any) -> None:
    add_missing(np, {name: getattr(np.exceptions, name) for name in _MOVED_TO_EXCEPTIONS})
    compat = SimpleNamespace(basestring=str, unicode=str, long=int)
    add_missing(np, {"compat": compat, "math": math, "warnings": warnings})
    sctypes = {
        "int": [np.int8, np.int16, np.int32, np.int64],
        "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
        "float": [np.float16, np.float32, np.float64, np.longdouble],
        "complex": [np.complex64, np.complex128, np.clongdouble],
        "others": [bool, object, bytes, str, np.void],
    }
    add_missing(np, {"sctypes": sctypes})


def _restore_functions(np: Any) -> None:
    def asscalar(a: Any) -> Any:
        """The one element of an array."""
        return a.item()

    def asfarray(a: Any, dtype: Any = float) -> Any:
        """An array of a floating-point type."""
        return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)

    def msort(a: Any) -> Any:
        """A copy, sorted along the first axis."""
        return np.sort(a, axis=0)

    def in1d(ar1: Any, ar2: Any, *arguments: Any, **keywords: Any) -> Any:
        """Like isin, flattened."""
        return np.isin(np.ravel(ar1), ar2, *arguments, **keywords)

    add_missing(np, {function.__name__: function for function in (asscalar, asfarray, msort, in1d)})


def _restore_binary_fromstring(np: Any) -> None:
    parse_text = np.fromstring

    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "", **keywords: Any) -> Any:
        if sep:
            return parse_text(string, dtype, count, sep=sep, **keywords)
        return np.frombuffer(string, dtype, count, **keywords).copy()

    fromstring.__doc__ = parse_text.__doc__
    np.fromstring = fromstring


def _set_methods(c_type: type, methods: dict[str, Any]) -> None:
    """Python refuses to change a type that is written in C, unless a flag is cleared for the moment.

    Writing to the type's dictionary would not do: `float(x)` goes through a slot, which `setattr` renews.
    """
    import ctypes

    offset = object.__basicsize__ + _WORDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(c_type) + offset)
    if flags.value != c_type.__flags__:
        raise ImportError("libmx cannot adjust NumPy's arrays in this build of Python; use a NumPy before 2")
    was_immutable = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE
    try:
        for name, method in methods.items():
            setattr(c_type, name, method)
    finally:
        flags.value |= was_immutable


def _restore_methods(np: Any) -> None:
    def for_one_element(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """MXNet's scalars have the shape (1,), so programs write `"%f" % loss.asnumpy()`."""
        return lambda self: convert(np.asarray(self).reshape(()) if self.ndim and self.size == 1 else self)

    def ptp(self: Any, *arguments: Any, **keywords: Any) -> Any:
        """The maximum less the minimum."""
        return np.ptp(np.asarray(self), *arguments, **keywords)

    def itemset(self: Any, *arguments: Any) -> None:
        """Set the element at an index, which may count in the flattened array, to the last argument."""
        *index, value = arguments
        position = index[0] if len(index) == 1 else tuple(index) or 0
        (self if isinstance(position, tuple) else self.flat)[position] = value

    def newbyteorder(self: Any, order: str = "S") -> Any:
        """A view of the same bytes, in another order."""
        return self.view(self.dtype.newbyteorder(order))

    conversions = ("__float__", "__int__", "__complex__")
    methods = {name: for_one_element(getattr(np.ndarray, name)) for name in conversions}
    methods |= {method.__name__: method for method in (ptp, itemset, newbyteorder)}
    _set_methods(np.ndarray, methods | {"tostring": np.ndarray.tobytes})


def restore(np: Any) -> None:
    _restore_names(np)
    _restore_functions(np)
    if int(np.__version__.partition(".")[0]) >= 2:
        _restore_names_of_version_1(np)
        _restore_methods(np)
        _restore_binary_fromstring(np)
        # Tuples are saved in symbols as they print, and MXNet cannot read "(np.int64(3),)".
        np.set_printoptions(legacy="1.25")

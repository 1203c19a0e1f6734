"""The arithmetic and the methods that arrays and symbols share."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ._abi import Owner
from ._registry import Namespace, exact_number

if TYPE_CHECKING:
    from ._stubs.methods import Methods as _Base
else:
    _Base = Owner

T = TypeVar("T", bound="Operand")

#: Operators that can also be called as methods of their first input.
_METHODS = frozenset(
    """abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort broadcast_axes
    broadcast_like broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag dot exp
    expand_dims expm1 fix flatten flip floor log log10 log1p log2 log_softmax max mean min nanprod
    nansum norm one_hot ones_like pad pick prod radians rcbrt reciprocal relu repeat reshape_like
    rint round rsqrt shape_array sigmoid sign sin sinh size_array slice slice_axis slice_like
    softmax softmin sort space_to_depth split sqrt square squeeze sum swapaxes take tan tanh tile
    topk trunc zeros_like""".split()  # noqa: SIM905
)


class Binary(NamedTuple):
    """The operators behind one function of two arguments."""

    of_arrays: str
    of_symbols: str
    with_scalar: str
    with_scalar_first: str


BINARY = {
    "add": Binary("broadcast_add", "_Plus", "_PlusScalar", "_PlusScalar"),
    "subtract": Binary("broadcast_sub", "_Minus", "_MinusScalar", "_RMinusScalar"),
    "multiply": Binary("broadcast_mul", "_Mul", "_MulScalar", "_MulScalar"),
    "divide": Binary("broadcast_div", "_Div", "_DivScalar", "_RDivScalar"),
    "modulo": Binary("broadcast_mod", "_Mod", "_ModScalar", "_RModScalar"),
    "power": Binary("broadcast_power", "_Power", "_PowerScalar", "_RPowerScalar"),
    "maximum": Binary("broadcast_maximum", "_Maximum", "_MaximumScalar", "_MaximumScalar"),
    "minimum": Binary("broadcast_minimum", "_Minimum", "_MinimumScalar", "_MinimumScalar"),
    "hypot": Binary("broadcast_hypot", "_Hypot", "_HypotScalar", "_HypotScalar"),
    "equal": Binary("broadcast_equal", "_equal", "_equal_scalar", "_equal_scalar"),
    "not_equal": Binary("broadcast_not_equal", "_not_equal", "_not_equal_scalar", "_not_equal_scalar"),
    "greater": Binary("broadcast_greater", "_greater", "_greater_scalar", "_lesser_scalar"),
    "greater_equal": Binary(
        "broadcast_greater_equal", "_greater_equal", "_greater_equal_scalar", "_lesser_equal_scalar"
    ),
    "lesser": Binary("broadcast_lesser", "_lesser", "_lesser_scalar", "_greater_scalar"),
    "lesser_equal": Binary(
        "broadcast_lesser_equal", "_lesser_equal", "_lesser_equal_scalar", "_greater_equal_scalar"
    ),
    "logical_and": Binary(
        "broadcast_logical_and", "_logical_and", "_logical_and_scalar", "_logical_and_scalar"
    ),
    "logical_or": Binary("broadcast_logical_or", "_logical_or", "_logical_or_scalar", "_logical_or_scalar"),
    "logical_xor": Binary(
        "broadcast_logical_xor", "_logical_xor", "_logical_xor_scalar", "_logical_xor_scalar"
    ),
}
BINARY["true_divide"] = BINARY["divide"]
BINARY["pow"] = BINARY["power"]


def _method(function: str, is_reflected: bool = False) -> Callable[[T, Any], T]:
    def apply(self: T, other: Any) -> T:
        result: T = self._binary(function, *((other, self) if is_reflected else (self, other)))
        return result

    return apply


class Operand(_Base):
    """An array or a symbol."""

    __slots__ = ()

    _operators: ClassVar[Namespace]
    _broadcasts: ClassVar[bool]
    # Makes NumPy's scalars and arrays leave `np.float32(2) * x` to us.
    __array_priority__ = 1000.0

    @classmethod
    def _binary(cls, function: str, lhs: Any, rhs: Any, **keywords: Any) -> Any:
        names = BINARY[function]
        # Left to NumPy, `x += values` would turn x into a NumPy array.
        if isinstance(rhs, np.ndarray) and isinstance(lhs, cls):
            rhs = lhs._operand_from(rhs)
        elif isinstance(lhs, np.ndarray) and isinstance(rhs, cls):
            lhs = rhs._operand_from(lhs)
        if isinstance(lhs, cls) and isinstance(rhs, cls):
            name = names.of_arrays if cls._broadcasts else names.of_symbols
            return getattr(cls._operators, name)(lhs, rhs, **keywords)
        for operand, scalar, name in ((lhs, rhs, names.with_scalar), (rhs, lhs, names.with_scalar_first)):
            if isinstance(operand, cls) and isinstance(scalar, (numbers.Real, np.bool_)):
                return getattr(cls._operators, name)(operand, scalar=exact_number(scalar), **keywords)
        return NotImplemented

    def _operand_from(self, values: np.ndarray[Any, Any]) -> Operand:
        raise TypeError(f"a {type(self).__name__} cannot be combined with a NumPy array")

    @classmethod
    def _binary_function(cls, function: str) -> Callable[[Any, Any], Any]:
        def apply(lhs: Any, rhs: Any) -> Any:
            """Either argument may be a number."""
            result = cls._binary(function, lhs, rhs)
            if result is NotImplemented:
                kinds = f"{type(lhs).__name__} and {type(rhs).__name__}"
                raise TypeError(f"{function} takes {cls.__name__}s, or one and a number, not {kinds}")
            return result

        apply.__name__ = function
        return apply

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)
    __mod__, __rmod__ = _method("modulo"), _method("modulo", True)
    __pow__, __rpow__ = _method("power"), _method("power", True)
    __eq__, __ne__ = _method("equal"), _method("not_equal")  # type: ignore[assignment]
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __lt__, __le__ = _method("lesser"), _method("lesser_equal")

    def __hash__(self) -> int:
        return id(self)

    def __neg__(self: T) -> T:
        return self * -1

    def __abs__(self: T) -> T:
        result: T = self._operators.abs(self)
        return result

    def transpose(self: T, *order: Any, **keywords: Any) -> T:
        """Permute the axes: `x.transpose((1, 0))`, `x.transpose(1, 0)` or `x.transpose(axes=(1, 0))`."""
        if order:
            keywords["axes"] = order[0] if len(order) == 1 else order
        result: T = self._operators.transpose(self, **keywords)
        return result


def _operator_method(name: str) -> Callable[..., Any]:
    def apply(self: Operand, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._operators, name)(self, *arguments, **keywords)

    apply.__name__, apply.__qualname__ = name, f"Operand.{name}"
    apply.__doc__ = "Call the operator of the same name, with `self` as its first input."
    return apply


# A `__getattr__` would slow down the look-up of every other attribute too.
for _name in _METHODS:
    setattr(Operand, _name, _operator_method(_name))

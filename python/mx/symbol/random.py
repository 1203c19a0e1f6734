"""Nodes that draw random values. Any other operator `_random_name` is here as `name`."""

from typing import TYPE_CHECKING, Any

from .._distributions import Distributions, DTypeOrNone, ShapeLike
from ..symbol.symbol import Symbol, op

if TYPE_CHECKING:
    from .._stubs.symbol_random import *  # noqa: F403

_shared = Distributions[Symbol](op, usual_shape=None)
_operators = op.within("_random_")

uniform = _shared.uniform
normal = _shared.normal
randn = _shared.randn
randint = _shared.randint
poisson = _shared.poisson
exponential = _shared.exponential
gamma = _shared.gamma
negative_binomial = _shared.negative_binomial
generalized_negative_binomial = _shared.generalized_negative_binomial
shuffle = _shared.shuffle


def multinomial(
    data: Symbol,
    shape: ShapeLike = None,
    get_prob: bool = True,
    dtype: DTypeOrNone = "int32",
    **keywords: Any,
) -> Any:
    """Like `mx.nd.random.multinomial`, but `get_prob` is on by default, as it is in MXNet."""
    return _shared.multinomial(data, shape, get_prob, dtype=dtype, **keywords)


if not TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> Any:
        return getattr(_operators, name)


def __dir__() -> list[str]:
    return sorted({"multinomial", "randn", "shuffle", *dir(_operators)})

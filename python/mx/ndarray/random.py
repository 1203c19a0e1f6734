"""Random arrays. Any other operator `_random_name` is here as `name`."""

from typing import TYPE_CHECKING, Any

from .._distributions import Distributions
from ..ndarray.ndarray import NDArray, op

if TYPE_CHECKING:
    from .._stubs.ndarray_random import *  # noqa: F403

_shared = Distributions[NDArray](op, usual_shape=(1,))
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
multinomial = _shared.multinomial
shuffle = _shared.shuffle


if not TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> Any:
        return getattr(_operators, name)


def __dir__() -> list[str]:
    return sorted({"multinomial", "randn", "shuffle", *dir(_operators)})

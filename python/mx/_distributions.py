"""The functions that `mx.nd.random` and `mx.sym.random` share."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar, cast

from numpy.typing import DTypeLike

from ._operand import Operand
from ._registry import Namespace
from .base import ArgumentError
from .context import Context
from .util import is_np_shape

Result = TypeVar("Result", bound=Operand)
ShapeLike = int | Sequence[int] | None
DTypeOrNone = DTypeLike | None


class Distributions(Generic[Result]):
    """Numbers give one distribution. Arrays give one for each element, and `shape` follows their axes."""

    def __init__(self, op: Namespace, usual_shape: ShapeLike) -> None:
        self._op, self._usual_shape = op, usual_shape

    def _draw(
        self,
        name: str,
        parameters: dict[str, Any],
        shape: ShapeLike,
        dtype: DTypeOrNone,
        ctx: Context | None,
        out: Result | None,
        keywords: dict[str, Any],
    ) -> Result:
        arrays = [value for value in parameters.values() if isinstance(value, Operand)]
        if arrays and len(arrays) < len(parameters):
            raise TypeError(f"{' and '.join(parameters)} must both be numbers or both be arrays")
        if not arrays:
            is_unknown = shape is None or (isinstance(shape, Sequence) and not shape and not is_np_shape())
            if is_unknown and out is None:
                shape = self._usual_shape
            keywords |= parameters | ({} if ctx is None else {"ctx": ctx})
        if shape is not None:
            keywords["shape"] = shape
        function = getattr(self._op, f"_sample_{name}" if arrays else f"_random_{name}")
        return cast(Result, function(*arrays, dtype=dtype, out=out, **keywords))

    def uniform(
        self,
        low: float | Result = 0,
        high: float | Result = 1,
        shape: ShapeLike = None,
        dtype: DTypeOrNone = None,
        ctx: Context | None = None,
        out: Result | None = None,
        **keywords: Any,
    ) -> Result:
        """Draw from the uniform distribution on [low, high)."""
        return self._draw("uniform", {"low": low, "high": high}, shape, dtype, ctx, out, keywords)

    def normal(
        self,
        loc: float | Result = 0,
        scale: float | Result = 1,
        shape: ShapeLike = None,
        dtype: DTypeOrNone = None,
        ctx: Context | None = None,
        out: Result | None = None,
        **keywords: Any,
    ) -> Result:
        """Draw from the normal distribution with mean `loc` and standard deviation `scale`."""
        return self._draw("normal", {"loc": loc, "scale": scale}, shape, dtype, ctx, out, keywords)

    def randn(self, *shape: int, **keywords: Any) -> Result:
        """`normal`, with the sizes as positional arguments."""
        return self.normal(shape=shape, **keywords)

    def randint(
        self,
        low: int,
        high: int,
        shape: ShapeLike = None,
        dtype: DTypeOrNone = None,
        ctx: Context | None = None,
        out: Result | None = None,
        **keywords: Any,
    ) -> Result:
        """Draw integers from [low, high)."""
        return self._draw("randint", {"low": low, "high": high}, shape, dtype, ctx, out, keywords)

    def poisson(
        self,
        lam: float | Result = 1,
        shape: ShapeLike = None,
        dtype: DTypeOrNone = None,
        ctx: Context | None = None,
        out: Result | None = None,
        **keywords: Any,
    ) -> Result:
        """Draw from the Poisson distribution with mean `lam`."""
        return self._draw("poisson", {"lam": lam}, shape, dtype, ctx, out, keywords)

    def exponential(
        self,
        scale: float | Result = 1,
        shape: ShapeLike = None,
        dtype: DTypeOrNone = None,
        ctx: Context | None = None,
        out: Result | None = None,
        **keywords: Any,
    ) -> Result:
        """Draw from the exponential distribution with mean `scale`."""
        if not isinstance(scale, Operand) and not scale > 0:
            raise ArgumentError(f"exponential: scale must be positive, not {scale}")
        return self._draw("exponential", {"lam": 1.0 / scale}, shape, dtype, ctx, out, keywords)

    def gamma(
        self,
        alpha: float | Result = 1,
        beta: float | Result = 1,
        shape: ShapeLike = None,
        dtype: DTypeOrNone = None,
        ctx: Context | None = None,
        out: Result | None = None,
        **keywords: Any,
    ) -> Result:
        """Draw from the gamma distribution with shape `alpha` and scale `beta`."""
        return self._draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, ctx, out, keywords)

    def negative_binomial(
        self,
        k: float | Result = 1,
        p: float | Result = 1,
        shape: ShapeLike = None,
        dtype: DTypeOrNone = None,
        ctx: Context | None = None,
        out: Result | None = None,
        **keywords: Any,
    ) -> Result:
        """Draw the number of failures before success number `k`, if a success has probability `p`."""
        return self._draw("negative_binomial", {"k": k, "p": p}, shape, dtype, ctx, out, keywords)

    def generalized_negative_binomial(
        self,
        mu: float | Result = 1,
        alpha: float | Result = 1,
        shape: ShapeLike = None,
        dtype: DTypeOrNone = None,
        ctx: Context | None = None,
        out: Result | None = None,
        **keywords: Any,
    ) -> Result:
        """Draw from the negative binomial distribution with mean `mu` and variance `mu + alpha * mu**2`."""
        return self._draw(
            "generalized_negative_binomial", {"mu": mu, "alpha": alpha}, shape, dtype, ctx, out, keywords
        )

    def multinomial(
        self,
        data: Result,
        shape: ShapeLike = None,
        get_prob: bool = False,
        out: Result | Sequence[Result] | None = None,
        dtype: DTypeOrNone = "int32",
        **keywords: Any,
    ) -> Any:
        """Draw classes by the probabilities along the last axis; `get_prob` adds their logarithms."""
        return self._op._sample_multinomial(
            data, shape=shape, get_prob=get_prob, out=out, dtype=dtype, **keywords
        )

    def shuffle(self, data: Result, **keywords: Any) -> Result:
        """Put the entries of the first axis in a random order."""
        return cast(Result, self._op._shuffle(data, **keywords))

"""First values of parameters. An initializer is called with a parameter's name and its array."""

from __future__ import annotations

import json
import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import ndarray as nd
from ._abi import FilePath
from ._catalog import Catalog
from ._choices import checked_choice
from .base import ArgumentError
from .ndarray import NDArray
from .ndarray.ndarray import op

InitFunction = Callable[[str, NDArray], object]

_catalog: Catalog[Initializer] = Catalog("initializer")
register = _catalog.register
alias = _catalog.alias


def create(initializer: Initializer | str, /, *args: Any, **kwargs: Any) -> Initializer:
    """An initializer from its name and arguments, or from the text that `dumps` gives."""
    return (
        initializer if isinstance(initializer, Initializer) else _catalog.create(initializer, *args, **kwargs)
    )


class InitDesc(str):
    """A parameter's name, with the attributes of its variable and the initializer of the whole network."""

    attrs: Mapping[str, str]
    global_init: InitFunction | None

    def __new__(
        cls, name: str, attrs: Mapping[str, str] | None = None, global_init: InitFunction | None = None
    ) -> InitDesc:
        description = super().__new__(cls, name)
        description.attrs, description.global_init = attrs or {}, global_init
        return description


class Initializer:
    """The base of initializers. A subclass defines `_init_weight(name, array)`.

    That fills `*weight` and `*parameters`. Biases, shifts and means become 0; scales and variances become 1.
    A variable's own initializer, from `mx.sym.var(name, init=...)`, goes before all these.
    """

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    _verbose = False
    _print_func: Callable[[NDArray], object] | None = None

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], object] | None = None
    ) -> Initializer:
        """Log `print_func(array)` for each parameter; by default, the root of its mean square."""
        self._verbose, self._print_func = verbose, print_func
        return self

    def dumps(self) -> str:
        """Text from which `create` makes the same initializer."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=lambda values: values.tolist())

    def __call__(self, desc: str, arr: NDArray) -> None:
        desc = desc if isinstance(desc, InitDesc) else InitDesc(desc)
        desc.global_init = desc.global_init or self
        if own := desc.attrs.get("__init__"):
            create(own)._init_weight(desc, arr)
        else:
            self._method_for(desc)(desc, arr)
        if self._verbose:
            summary = self._print_func or (lambda array: array.norm().item() / math.sqrt(array.size))
            logging.info("Initialized %s: %s", desc, summary(arr))

    def _method_for(self, name: str) -> Callable[[Any, NDArray], None]:
        for endings, method in (
            (("weight", "parameters"), self._init_weight),
            ("bias", self._init_bias),
            ("gamma", self._init_gamma),
            ("beta", self._init_beta),
            (("min", "moving_mean", "running_mean", "moving_avg", "moving_inv_var"), self._init_zero),
            (("max", "moving_var", "running_var"), self._init_one),
        ):
            if name.endswith(endings):
                return method
        return self._init_default

    def _init_weight(self, name: Any, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")

    def _init_zero(self, name: Any, arr: NDArray) -> None:
        arr[...] = 0

    def _init_one(self, name: Any, arr: NDArray) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _init_default(self, name: Any, arr: NDArray) -> None:
        raise ArgumentError(
            f"cannot tell from its name how to initialise {name}. If it is a parameter, end the name in "
            "weight, bias, gamma or beta, or use mx.sym.var(name, init=...); if not, list it among the inputs"
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Initializer) and self.dumps() == other.dumps()

    def __hash__(self) -> int:
        return hash(self.dumps())


def _draw(kind: str, scale: float, arr: NDArray) -> None:
    if kind == "uniform":
        op._random_uniform_like(arr, low=-scale, high=scale, out=arr)
    else:
        op._random_normal_like(arr, scale=scale, out=arr)


def _require_axes(initializer: Initializer, name: str, arr: NDArray, least: int) -> None:
    if arr.ndim < least:
        kind = type(initializer).__name__
        raise ArgumentError(f"{kind} needs at least {least} axes, but {name} has shape {arr.shape}")


@register
@alias("zeros")
class Zero(Initializer):
    """Fills weights with zeros."""

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = 0


@register
@alias("ones")
class One(Initializer):
    """Fills weights with ones."""

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = 1


@register
class Constant(Initializer):
    """A number, or an array that is broadcast to the weight's shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = self.value


@register
class Uniform(Initializer):
    """Uniform between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw("uniform", self.scale, arr)


@register
class Normal(Initializer):
    """Normal around zero, with the standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw("normal", self.sigma, arr)


@register
class Xavier(Initializer):
    """Draws at the scale `sqrt(magnitude / fan)`, where the fan is that "in", that "out", or their "avg"."""

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = checked_choice("rnd_type", rnd_type, "uniform", "gaussian")
        self.factor_type = checked_choice("factor_type", factor_type, "avg", "in", "out")
        self.magnitude = magnitude

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _require_axes(self, name, arr, 2)
        fan_in, fan_out = arr.size / arr.shape[0], arr.size / arr.shape[1]
        fan = {"in": fan_in, "out": fan_out, "avg": (fan_in + fan_out) / 2}[self.factor_type]
        _draw(self.rnd_type, math.sqrt(self.magnitude / fan), arr)


@register
class MSRAPrelu(Xavier):
    """He's initialisation, for rectifiers whose negative side has this `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Orthogonal(Initializer):
    """`scale` times a random matrix with orthonormal rows, or columns if those are fewer."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, checked_choice("rand_type", rand_type, "uniform", "normal")

    def _init_weight(self, name: str, arr: NDArray) -> None:
        rows, columns = len(arr), arr.size // len(arr)
        wide = nd.zeros(sorted((rows, columns)), dtype=np.float64)
        _draw(self.rand_type, 1, wide)
        basis, _ = op._linalg_gelqf(wide)
        ((basis if rows <= columns else basis.T) * self.scale).reshape(arr.shape).copyto(arr)


@register
class Bilinear(Initializer):
    """The kernel with which a transposed convolution interpolates."""

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _require_axes(self, name, arr, 4)
        reach = math.ceil(arr.shape[-1] / 2)
        centre = (2 * reach - 1 - reach % 2) / 2
        down, across = (1 - op.abs(nd.arange(size) - centre) / reach for size in arr.shape[-2:])
        arr[...] = down.reshape(-1, 1) * across.reshape(1, -1)


@register
class LSTMBias(Initializer):
    """Zero, but `forget_bias` for the second of the four gates."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = 0
        arr.reshape(4, -1)[1] = self.forget_bias


@register
class FusedRNN(Initializer):
    """For the RNN operator's packed parameters: `init`, or else the network's, fills each gate's matrix."""

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = None if init is None else create(init)
        super().__init__(
            init=self._init and self._init.dumps(),
            num_hidden=num_hidden,
            num_layers=num_layers,
            mode=checked_choice("mode", mode, "rnn_relu", "rnn_tanh", "lstm", "gru"),
            bidirectional=bidirectional,
            forget_bias=forget_bias,
        )
        self._units, self._layers, self._directions = num_hidden, num_layers, 2 if bidirectional else 1
        self._gates, self._forget_bias = {"lstm": 4, "gru": 3}.get(mode, 1), forget_bias

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
        init = self._init or name.global_init
        if init is None or init is self:
            raise ArgumentError(f"FusedRNN has no initializer for the matrices of {name}")
        units, directions, gates = self._units, self._directions, self._gates
        # The columns of each layer's and direction's two matrices. The first width is what the size leaves.
        later = [directions * units, units] * directions * (self._layers - 1)
        columns, rest = divmod(arr.size, gates * units)
        inputs, odd = divmod(columns - sum(later) - directions * (units + 2 * self._layers), directions)
        if rest or odd or inputs < 1:
            raise ArgumentError(f"{name} has {arr.size} elements, which does not fit {self.dumps()}")
        start = 0
        for width in [inputs, units] * directions + later:
            for matrix in arr[start : start + gates * units * width].reshape(gates, units, width):
                init(InitDesc(f"{name}_weight"), matrix)
            start += gates * units * width
        arr[start:] = 0
        if gates == 4:
            arr[start:].reshape(-1, gates, units)[:, 1] = self._forget_bias


class Load:
    """Copies parameters by name from a dict or a file. `default_init` fills those that are not there."""

    def __init__(
        self,
        param: FilePath | Mapping[str, NDArray],
        default_init: InitFunction | None = None,
        verbose: bool = False,
    ) -> None:
        arrays = nd.load(param) if isinstance(param, (str, os.PathLike)) else param
        if not isinstance(arrays, Mapping):
            raise ArgumentError("Load needs arrays that have names")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        if name in self.param:
            if self.param[name].shape != arr.shape:
                raise ArgumentError(
                    f"{name} has shape {arr.shape}, but was saved as {self.param[name].shape}"
                )
            arr[...] = self.param[name]
        elif self.default_init is not None:
            self.default_init(name, arr)
        else:
            raise ArgumentError(f"{name} is not among the saved parameters, and there is no default_init")
        if self.verbose:
            logging.info("Initialized %s by %s", name, "loading" if name in self.param else "default")


class Mixed:
    """Uses the initializer of the first regular expression that matches the start of a name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[InitFunction]) -> None:
        if len(patterns) != len(initializers):
            raise ArgumentError(f"there are {len(patterns)} patterns, but {len(initializers)} initializers")
        self.map = list(zip(map(re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: NDArray) -> None:
        initializer = next((each for pattern, each in self.map if pattern.match(name)), None)
        if initializer is None:
            raise ArgumentError(f"no pattern matches {name}; end the list with '.*' to catch the rest")
        initializer(name, arr)

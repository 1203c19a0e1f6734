"""The table of operator cases. Each module lists `CASES` and `BAD`; test_operators.py checks them."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stable_random import StableRandom

MXNET = "mxnet"
FINITE_DIFFERENCES = "finite differences"
FLOATS = ("float16", "bfloat16")
ALL_DTYPES = (*FLOATS, "int32", "int64", "int8", "uint8")


@dataclass(frozen=True)
class Input:
    """How to draw one input. In a case, a bare shape stands for `uniform(shape)`."""

    draw: Callable[[StableRandom], np.ndarray]
    #: Indices, labels and states are not differentiated.
    varies: bool = True
    #: None follows the dtype under test.
    dtype: str | None = None


def uniform(shape, low=-1.0, high=1.0, **options):
    return Input(lambda random: random.uniform(low, high, shape), **options)


def positive(shape, **options):
    return uniform(shape, 0.5, 2.0, **options)


def distinct(shape, **options):
    """Values in (-1, 1) that keep clear of zero and of each other, for functions with kinks and ties."""
    size = int(np.prod(shape))
    return Input(
        lambda random: ((random.permutation(size) - size // 2 + 0.3) / (size / 2 + 1)).reshape(shape),
        **options,
    )


def integers(shape, low, high, dtype=None):
    """Whole numbers in [low, high), such as indices or labels."""
    return Input(lambda random: random.integers(low, high, shape), varies=False, dtype=dtype)


def given(values, varies=False, dtype=None):
    return Input(lambda _random: np.array(values), varies, dtype)


def _plain(value):
    if isinstance(value, (list, tuple)):
        return type(value)(map(_plain, value))
    return value.tolist() if isinstance(value, (np.generic, np.ndarray)) else value


@dataclass
class Case:
    """One use of an operator."""

    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    #: A NumPy function of the inputs, giving the visible outputs; or MXNET, which also checks mutated inputs.
    #: For a random operator, a function that takes the outputs and then the inputs, and asserts.
    reference: Callable | str = MXNET
    #: FINITE_DIFFERENCES; MXNET where the gradient is not the derivative; a NumPy function of the head
    #: gradients and then the inputs, giving the gradients of those that vary; or None if there is none.
    gradient: Callable | str | None = FINITE_DIFFERENCES
    #: False if differentiating twice is an error.
    has_second_derivative: bool = True
    is_training: bool = False
    is_random: bool = False
    #: Checked beside float32 and float64. Integers are drawn values times 5, and need a NumPy reference.
    dtypes: tuple = FLOATS
    #: For float32 results, as a part of the largest one.
    tolerance: float = 1e-5

    def __post_init__(self):
        self.inputs = [spec if isinstance(spec, Input) else uniform(spec) for spec in self.inputs]

    def call(self):
        """The operator and its attributes, as a text that is the same under every NumPy."""
        attributes = {name: _plain(value) for name, value in self.attributes.items()}
        return f"{self.op} {attributes}"

    def random(self, purpose):
        return seeded(f"{self.call()} {purpose}")

    def draw(self, dtype="float32"):
        """The same values for every float dtype that can hold them."""
        random = self.random("inputs")
        arrays = []
        for spec in self.inputs:
            values = np.asarray(spec.draw(random))
            if spec.dtype is None and np.dtype(dtype).kind in "iu" and spec.varies:
                values = np.rint(5 * (np.abs(values) if dtype == "uint8" else values))
            arrays.append(values.astype(spec.dtype) if spec.dtype else values.astype("float32").astype(dtype))
        return arrays


@dataclass
class Bad:
    """A use that must fail, at the call or at the next wait, with a message that matches `message`."""

    op: str
    inputs: list
    attributes: dict
    message: str


def seeded(name):
    """A generator for drawing random shapes and attributes, the same in every run."""
    return StableRandom(name)


def collect(table):
    modules = (
        importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)
    )
    return [row for module in modules for row in getattr(module, table)]

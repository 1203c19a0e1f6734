"""Checks and timings for operators, built-in or not. A failed check raises AssertionError."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import autograd
from . import ndarray as nd
from . import symbol as symbols
from ._abi import as_list
from ._choices import checked_choice
from .base import ArgumentError
from .context import Context
from .executor import Executor
from .ndarray import NDArray
from .symbol import Symbol

#: Values in the order of a symbol's arguments, or by their names.
Location = Sequence[Any] | Mapping[str, Any]

_TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-7}


def assert_almost_equal(
    a: ArrayLike,
    b: ArrayLike,
    rtol: float | None = None,
    atol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> None:
    """Check that `|a - b| <= atol + rtol * |b|`. By default the tolerances suit the coarser dtype."""
    first, second = np.asarray(a), np.asarray(b)
    if not use_broadcast and first.shape != second.shape:
        raise AssertionError(f"{names[0]} has shape {first.shape}, but {names[1]} has shape {second.shape}")
    usual = max(_TOLERANCES.get(array.dtype.name, 0) for array in (first, second))
    first, second = np.broadcast_arrays(first, second)
    np.testing.assert_allclose(
        first,
        second,
        rtol=usual if rtol is None else rtol,
        atol=usual / 10 if atol is None else atol,
        equal_nan=equal_nan,
        err_msg=f"{names[0]} differs from {names[1]}",
    )


def _by_name(values: Location | None, names: Sequence[str], what: str) -> dict[str, Any]:
    if isinstance(values, Mapping):
        if unknown := set(values) - set(names):
            raise ArgumentError(f"{what} has {sorted(unknown)}, which are not among {list(names)}")
        return dict(values)
    items = as_list(values)
    if len(items) != len(names):
        raise ArgumentError(f"{what} has {len(items)} arrays, but needs one for each of {list(names)}")
    return dict(zip(names, items, strict=True))


def _array(values: Any, dtype: DTypeLike, ctx: Context | None) -> NDArray:
    """A copy. NDArrays keep their dtype, as all do for the dtype "asnumpy"."""
    keeps_dtype = isinstance(values, NDArray) or (isinstance(dtype, str) and dtype == "asnumpy")
    source = np.asarray(values)
    return nd.array(source, ctx, source.dtype if keeps_dtype else dtype)


def _bind(
    sym: Symbol,
    location: Location,
    aux: Location | None,
    requests: Any,
    ctx: Context | None,
    dtype: DTypeLike,
) -> Executor:
    arguments, states = (
        {name: _array(value, dtype, ctx) for name, value in _by_name(values, names, what).items()}
        for values, names, what in (
            (location, sym.list_arguments(), "location"),
            (aux, sym.list_auxiliary_states(), "aux_states"),
        )
    )
    # Ones, which show a gradient that is not written, or not added.
    gradients = {name: nd.ones(array.shape, ctx, array.dtype) for name, array in arguments.items()}
    return sym.bind(ctx, arguments, gradients, requests, states)


def _gradient(executor: Executor, name: str, request: str) -> Any:
    stored = np.asarray(executor.grad_dict[name])
    return stored - 1 if request == "add" else stored


def check_symbolic_forward(
    sym: Symbol,
    location: Location,
    expected: Location,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Location | None = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> list[NDArray]:
    """Compare the outputs of `sym` in inference with `expected`, and return them."""
    outputs = _bind(sym, location, aux_states, "null", ctx, dtype).forward(is_train=False)
    by_name = dict(zip(sym.list_outputs(), outputs, strict=True))
    for name, wanted in _by_name(expected, sym.list_outputs(), "expected").items():
        assert_almost_equal(by_name[name], wanted, rtol, atol, (name, "what was expected"), equal_nan)
    return list(outputs)


def check_symbolic_backward(
    sym: Symbol,
    location: Location,
    out_grads: Location | None,
    expected: Location,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Location | None = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    *,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> dict[str, Any]:
    """Compare the gradients of the arguments with `expected`, and return them."""
    names = sym.list_arguments()
    requests = (
        dict.fromkeys(names, grad_req) if isinstance(grad_req, str) else _by_name(grad_req, names, "grad_req")
    )
    executor = _bind(sym, location, aux_states, requests, ctx, dtype)
    executor.forward(is_train=True)
    heads = {} if out_grads is None else _by_name(out_grads, sym.list_outputs(), "out_grads")
    executor.backward([_array(heads[name], dtype, ctx) for name in sym.list_outputs() if name in heads])
    gradients = {
        name: _gradient(executor, name, request) for name, request in requests.items() if request != "null"
    }
    for name, wanted in _by_name(expected, names, "expected").items():
        if name in gradients:
            labels = (f"the gradient of {name}", "what was expected")
            assert_almost_equal(gradients[name], wanted, rtol, atol, labels, equal_nan)
    return gradients


def _weights_for(outputs: Iterable[Any]) -> list[Any]:
    """Head gradients that differ from element to element, so that errors do not cancel."""
    random = np.random.default_rng(0)
    return [random.uniform(0.5, 1.5, np.shape(output)) for output in outputs]


def _finite_differences(
    compute: Callable[[Any], Any], point: Any, weights: Sequence[Any], step: float
) -> Any:
    """The gradient at `point` of the weighted sum of what `compute` returns."""
    moved, gradient = np.array(point), np.zeros(np.shape(point))
    for index in np.ndindex(moved.shape):
        totals, places = [], []
        for sign in (1, -1):
            moved[index] = point[index] + sign * step / 2
            places.append(float(moved[index]))
            results = as_list(compute(moved))
            totals.append(sum(np.sum(np.asarray(y) * w) for y, w in zip(results, weights, strict=True)))
        moved[index] = point[index]
        gradient[index] = (totals[0] - totals[1]) / (places[0] - places[1])
    return gradient


def check_numeric_gradient(
    sym: Symbol,
    location: Location,
    aux_states: Location | None = None,
    numeric_eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad_nodes: Iterable[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    *,
    dtype: DTypeLike = np.float32,
) -> None:
    """Compare the gradients of `grad_nodes`, or of all arguments, with finite differences of the outputs."""
    names = sym.list_arguments() if grad_nodes is None else grad_nodes
    requests = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names, "write")
    executor = _bind(sym, location, aux_states, "null", ctx, dtype)
    states = {name: array.copy() for name, array in executor.aux_dict.items()}

    def outputs() -> Any:
        for name, array in states.items():
            array.copyto(executor.aux_dict[name])
        return executor.forward(use_forward_train)

    def outputs_with(name: str, values: Any) -> Any:
        executor.arg_dict[name][:] = values
        return outputs()

    weights, expected = _weights_for(outputs()), {}
    is_exact = all(output.dtype == np.float64 for output in outputs())
    for name in requests:
        point = executor.arg_dict[name].asnumpy()
        step = numeric_eps or (1e-6 if is_exact else 1e-2)
        expected[name] = _finite_differences(functools.partial(outputs_with, name), point, weights, step)
        executor.arg_dict[name][:] = point
    usual = 1e-5 if is_exact else 1e-2
    tolerances = (usual if rtol is None else rtol, usual / 10 if atol is None else atol)
    heads = [nd.array(weight, ctx, output.dtype) for weight, output in zip(weights, outputs(), strict=True)]
    check_symbolic_backward(
        sym, location, heads, expected, *tolerances, aux_states, requests, ctx, dtype=dtype
    )


def check_operator(
    name: str,
    inputs: Sequence[ArrayLike],
    reference: Callable[..., Any],
    attributes: Mapping[str, Any] | None = None,
    *,
    dtypes: Sequence[DTypeLike] = ("float32", "float64"),
    differentiable: Iterable[int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Compare an operator with `reference`, a function of NumPy arrays, and its gradients with finite
    differences of that: eagerly, in a CachedOp, and in an executor of a saved graph, all as in training.

    Floating inputs are converted to each of `dtypes`. `differentiable` numbers the inputs whose gradients
    are checked; by default, the floating ones.
    """
    settings = dict(attributes or {})
    given = [np.asarray(values) for values in inputs]
    floating = [index for index, values in enumerate(given) if values.dtype.kind == "f"]
    varying = floating if differentiable is None else list(differentiable)
    names = [f"input{index}" for index in range(len(given))]
    graph = symbols.load_json(getattr(symbols.op, name)(*map(symbols.var, names), **settings).tojson())

    for dtype in dtypes:
        typed = [x.astype(dtype) if index in floating else x for index, x in enumerate(given)]
        exact = [x.astype(np.float64) if index in floating else x for index, x in enumerate(typed)]
        expected = _Expected(reference, exact, varying, rtol, atol)

        eager = functools.partial(getattr(nd.op, name), **settings)
        for way, function in (("eagerly", eager), ("in a CachedOp", nd.CachedOp(graph))):
            where = f"{name} on {np.dtype(dtype)} {way}"
            arrays = [nd.array(x, dtype=x.dtype) for x in typed]
            for index in varying:
                arrays[index].attach_grad()
            with autograd.record():
                outputs = as_list(function(*arrays))
            heads = expected.check_outputs(where, outputs)
            if varying:
                autograd.backward(outputs, heads)
            expected.check_gradients(where, {index: arrays[index].grad for index in varying})

        where = f"{name} on {np.dtype(dtype)} in an executor"
        values = dict(zip(names, typed, strict=True))
        states = {key: values.pop(key) for key in graph.list_auxiliary_states()}
        executor = _bind(graph, values, states, {names[index]: "add" for index in varying}, None, "asnumpy")
        executor.backward(expected.check_outputs(where, executor.forward(is_train=True)))
        expected.check_gradients(
            where, {index: _gradient(executor, names[index], "add") for index in varying}
        )


class _Expected:
    """What a reference function gives, and its finite differences for the inputs `varying`."""

    def __init__(
        self, reference: Callable[..., Any], inputs: list[Any], varying: list[int], *tolerances: float | None
    ) -> None:
        def compute(index: int, moved: Any) -> Any:
            return reference(*(x.copy() for x in (*inputs[:index], moved, *inputs[index + 1 :])))

        self._rtol, self._atol = tolerances
        self._outputs = as_list(reference(*(x.copy() for x in inputs)))
        self._weights = _weights_for(self._outputs)
        self._gradients = {
            index: _finite_differences(functools.partial(compute, index), inputs[index], self._weights, 1e-5)
            for index in varying
        }

    def check_outputs(self, where: str, outputs: Sequence[NDArray]) -> list[NDArray]:
        """Returns the head gradients for the backward pass."""
        if len(outputs) != len(self._outputs):
            raise AssertionError(
                f"{where}: {len(outputs)} outputs, but the reference gives {len(self._outputs)}"
            )
        for index, (output, wanted) in enumerate(zip(outputs, self._outputs, strict=True)):
            # A reduction to no axes gives the shape (1,), unless in NumPy's shape mode.
            self._check(f"{where}: output {index}", output, np.atleast_1d(wanted) if output.ndim else wanted)
        return [
            nd.array(w.reshape(y.shape), dtype=y.dtype) for w, y in zip(self._weights, outputs, strict=True)
        ]

    def check_gradients(self, where: str, gradients: Mapping[int, Any]) -> None:
        for index, gradient in gradients.items():
            self._check(f"{where}: gradient {index}", gradient, self._gradients[index])

    def _check(self, what: str, found: Any, wanted: Any) -> None:
        names = (what, "the reference")
        assert_almost_equal(found, wanted, self._rtol, self._atol, names, equal_nan=True, use_broadcast=False)


def check_speed(
    sym: Symbol,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Any = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """The mean seconds of `N` passes, "forward" or "whole". Without `location`, `kwargs` are the shapes."""
    checked_choice("typ", typ, "whole", "forward")
    shapes = kwargs if location is None else {name: np.shape(values) for name, values in location.items()}
    executor = sym.simple_bind(ctx, grad_req or "write", **shapes)
    random = np.random.default_rng(0)
    for name, array in executor.arg_dict.items():
        array[:] = location[name] if location and name in location else random.normal(size=array.shape)

    def run() -> None:
        outputs = executor.forward(is_train=typ == "whole")
        if typ == "whole":
            executor.backward(outputs)

    _seconds_per_call(run, 1)
    return _seconds_per_call(run, N)


def _seconds_per_call(function: Callable[[], object], count: int) -> float:
    nd.waitall()
    start = time.perf_counter()
    for _ in range(count):
        function()
    nd.waitall()
    return (time.perf_counter() - start) / count


class Timing(NamedTuple):
    """The median seconds of a call, and the median over the turns of `seconds / builtin_seconds`."""

    seconds: float
    builtin_seconds: float
    ratio: float


def compare_speed(
    function: Callable[[], object], builtin: Callable[[], object], turns: int = 21, seconds: float = 0.01
) -> Timing:
    """Time two functions with the work that they queue. They take turns of about `seconds` each."""
    first_calls = [max(_seconds_per_call(each, 1) for each in (function, builtin)) for _ in range(3)]
    count = math.ceil(seconds / min(first_calls)) or 1
    times = [(_seconds_per_call(function, count), _seconds_per_call(builtin, count)) for _ in range(turns)]
    own, other = map(statistics.median, zip(*times, strict=True))
    return Timing(own, other, statistics.median(a / b for a, b in times))

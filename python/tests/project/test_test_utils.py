"""The checks of `mx.test_utils` pass what is right, and catch what is wrong."""

import numpy as np
import pytest

import mx
from mx import test_utils

X, Y = np.random.default_rng(0).uniform(1, 2, (2, 2, 3))
PRODUCT = mx.sym.var("x") * mx.sym.var("y")
#: The identity with a wrong gradient.
WRONG = mx.sym.contrib.gradientmultiplier(mx.sym.var("x"), scalar=1.05)


def test_check_operator_passes_built_in_operators():
    test_utils.check_operator("sum", [X], np.sum)
    test_utils.check_operator("take", [X, np.array([1, 1])], lambda x, rows: x[rows])
    test_utils.check_operator("split", [X], lambda x: np.split(x, 3, 1), {"num_outputs": 3})
    test_utils.check_operator("argmax", [X], lambda x: x.argmax(1), {"axis": 1}, differentiable=())
    test_utils.check_operator(
        "BatchNorm",
        [X, *np.ones((4, 3))],
        lambda x, gamma, beta, *_: (x - x.mean(0)) / np.sqrt(x.var(0) + 0.5) * gamma + beta,
        {"eps": 0.5, "fix_gamma": False},
        differentiable=range(3),
    )


@pytest.mark.parametrize(
    ("name", "reference", "attributes", "message"),
    [
        ("sqrt", np.cbrt, {}, "sqrt on float32 eagerly: output 0 differs"),
        ("sqrt", lambda x: np.sqrt(x) + 1e-6, {}, "sqrt on float64 eagerly: output 0 differs"),
        (
            "sqrt",
            lambda x: np.sqrt(x)[None],
            {},
            r"has shape \(2, 3\), but the reference has shape \(1, 2, 3\)",
        ),
        ("sqrt", lambda x: (np.sqrt(x), x), {}, "the reference gives 2"),
        ("_contrib_gradientmultiplier", lambda x: x, {"scalar": 1.001}, "gradient 0 differs"),
    ],
)
def test_check_operator_catches(name, reference, attributes, message):
    with pytest.raises(AssertionError, match=message):
        test_utils.check_operator(name, [X], reference, attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_checks_of_symbols(dtype):
    test_utils.check_symbolic_forward(PRODUCT, [X, Y], [X * Y], dtype=dtype)
    test_utils.check_symbolic_backward(
        PRODUCT, {"x": X, "y": Y}, [X], [X * Y, X * X], grad_req="add", dtype=dtype
    )
    test_utils.check_numeric_gradient(PRODUCT, [X, Y], dtype=dtype)
    with pytest.raises(AssertionError, match="output differs"):
        test_utils.check_symbolic_forward(PRODUCT, [X, Y], [X + Y], dtype=dtype)
    with pytest.raises(AssertionError, match="gradient of x differs"):
        test_utils.check_symbolic_backward(WRONG, [X], [Y], [Y], dtype=dtype)
    with pytest.raises(AssertionError, match="gradient of x differs"):
        test_utils.check_numeric_gradient(WRONG, [X], dtype=dtype)
    with pytest.raises(ValueError, match="location has 1 arrays"):
        test_utils.check_numeric_gradient(PRODUCT, [X], dtype=dtype)


def test_timings_are_per_call(monkeypatch):
    clock = [0.0]

    def spend(seconds):
        clock[0] += seconds

    assert test_utils.check_speed(PRODUCT, x=(2,), y=(2,), N=2) > 0
    monkeypatch.setattr(test_utils.time, "perf_counter", lambda: clock[0])
    assert test_utils.compare_speed(lambda: spend(0.003), lambda: spend(0.002)) == pytest.approx(
        (0.003, 0.002, 1.5)
    )

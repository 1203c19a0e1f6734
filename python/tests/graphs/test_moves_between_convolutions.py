"""Operators that move data give the same in whichever layout a program keeps its feature maps."""

import numpy as np
import pytest

import mx

WIDTHS = (0, 0, 0, 0, 1, 2, 2, 0)
MOVES = {
    "slice": lambda f, x: f.slice(x, (None, 1, 4, 1), (None, 7, 0, 5), (1, 2, -1, 1)),
    "split": lambda f, x: f.split(x, 2)[1] * f.split(x, 2)[0],
    "split rows": lambda f, x: f.split_v2(x, (2,), axis=-2)[1],
    "zeros": lambda f, x: f.pad(x, mode="constant", pad_width=WIDTHS),
    "constant": lambda f, x: f.pad(x, mode="constant", pad_width=WIDTHS, constant_value=2),
    "edge": lambda f, x: f.pad(x, mode="edge", pad_width=WIDTHS),
    "reflect": lambda f, x: f.pad(x, mode="reflect", pad_width=WIDTHS),
    "blocks": lambda f, x: f.depth_to_space(x, 2),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_compiled_matches_eager(move):
    def network(f, data, first, second):
        moved = move(f, f.Convolution(data, first, kernel=(1, 1), num_filter=8, no_bias=True))
        return f.Convolution(moved, second, kernel=(2, 2), num_filter=3, no_bias=True)

    symbol = network(mx.sym, *map(mx.sym.var, ("data", "first", "second")))
    executor = symbol.simple_bind(mx.cpu(), data=(2, 4, 5, 6))
    random = np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = random.uniform(-1, 1, array.shape)
    copies = [array.copy() for array in executor.arg_arrays]
    for array in copies:
        array.attach_grad()
    with mx.autograd.record():
        expected = network(mx.nd, *copies)
    expected.backward()
    np.testing.assert_allclose(executor.forward(True)[0], expected, atol=1e-4)
    executor.backward(mx.nd.ones(expected.shape))
    for gradient, array in zip(executor.grad_arrays, copies, strict=True):
        np.testing.assert_allclose(gradient, array.grad, rtol=1e-4, atol=1e-4)

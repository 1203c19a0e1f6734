"""Operators that move data give the same in whichever layout a program keeps its feature maps."""

import numpy as np
import pytest

import mx

WIDTHS = (0, 0, 0, 0, 1, 2, 2, 0)


def shuffled(f, x, split, merged):
    return f.reshape(f.swapaxes(f.reshape(x, split), 1, 2), merged)


MOVES = {
    "slice": lambda f, x: f.slice(x, (None, 1, 4, 1), (None, 7, 0, 5), (1, 2, -1, 1)),
    "split": lambda f, x: f.split(x, 2)[1] * f.split(x, 2)[0],
    "split rows": lambda f, x: f.split_v2(x, (2,), axis=-2)[1],
    "zeros": lambda f, x: f.pad(x, mode="constant", pad_width=WIDTHS),
    "constant": lambda f, x: f.pad(x, mode="constant", pad_width=WIDTHS, constant_value=2),
    "edge": lambda f, x: f.pad(x, mode="edge", pad_width=WIDTHS),
    "reflect": lambda f, x: f.pad(x, mode="reflect", pad_width=WIDTHS),
    "blocks": lambda f, x: f.depth_to_space(x, 2),
    "channel shuffle": lambda f, x: shuffled(f, x, (0, -4, 2, -1, -2), (0, -3, -2)),
    "shuffle of flat images": lambda f, x: shuffled(f, x, (2, 4, 2, 30), (2, 8, 5, 6)),
    "shuffle into other images": lambda f, x: shuffled(f, x, (2, 4, 2, 30), (2, 8, 6, 5)),
    "shuffle with rows": lambda f, x: shuffled(f, x, (2, 4, 10, 6), (2, 8, 5, 6)),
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


def test_a_channel_shuffle_needs_no_transposes():
    layer = mx.sym.Convolution(mx.sym.var("x"), kernel=(1, 1), num_filter=8)
    symbol = mx.sym.Convolution(MOVES["channel shuffle"](mx.sym, layer), kernel=(1, 1), num_filter=3)
    assert symbol.simple_bind(grad_req="null", x=(2, 4, 5, 6)).debug_str().count("transpose(") == 2


def test_reshapes_that_shuffle_channels_at_one_size_may_not_at_another():
    def network(f, x, weight):
        layer = f.Convolution(x, weight, kernel=(1, 1), num_filter=8, no_bias=True)
        return shuffled(f, layer, (1, 2, -1, 6), (1, 8, -1, 3))

    compiled = mx.nd.CachedOp(network(mx.sym, mx.sym.var("x"), mx.sym.var("weight")))
    weight = mx.nd.random.normal(shape=(8, 4, 1, 1))
    for shape in [(1, 4, 2, 3), (1, 4, 4, 3), (1, 4, 3, 2)]:
        x = mx.nd.random.normal(shape=shape)
        np.testing.assert_allclose(compiled(x, weight), network(mx.nd, x, weight), atol=1e-5)

"""Teams of any size give one thread's results, in about its memory."""

import numpy as np
import pytest

from mx import sym
from random_graphs import run_twice
from scripts import run

SHAPE = (1, 48, 64, 64)


def attention():
    rows = sym.var("data").reshape((2, 1024, -1))
    weights = sym.softmax(sym.batch_dot(rows, rows, transpose_b=True))
    return sym.batch_dot(weights, rows).reshape(SHAPE)


def few_products():
    rows = sym.var("data").reshape((3, 256, 256))
    return sym.batch_dot(rows, rows, transpose_a=True).reshape(SHAPE)


def layers():
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), pad=(1, 1), num_filter=100, no_bias=True)
    net = sym.Convolution(
        sym.tanh(sym.BatchNorm(net)), kernel=(5, 5), pad=(2, 2), num_filter=100, num_group=100
    )
    net = sym.Pooling(net, kernel=(3, 3), pad=(1, 1), pool_type="avg")
    return sym.softmax(sym.Convolution(net, kernel=(1, 1), num_filter=SHAPE[1]), axis=2)


@pytest.mark.parametrize("mode", [(False, "null"), (True, "write")], ids=str)
@pytest.mark.parametrize("network", [attention, few_products, layers])
def test_results_are_those_of_one_thread(network, mode, set_threads):
    symbol = network()
    set_threads(1)
    expected, _ = run_twice(symbol, SHAPE, 0, *mode)
    for threads in (3, 16, 31, 64):
        set_threads(threads)
        for got, want in zip(run_twice(symbol, SHAPE, 0, *mode)[0], expected, strict=True):
            assert np.abs(got - want).max() <= 1e-4 * max(1, np.abs(want).max())


def test_a_weight_s_gradient_is_not_kept_for_each_thread():
    script = """
weight = mx.nd.ones((1024, 1024, 3, 3))
weight.attach_grad()
with mx.autograd.record():
    y = mx.nd.Convolution(mx.nd.ones((1, 1024, 26, 26)), weight, kernel=(3, 3), num_filter=1024, no_bias=True)
y.backward()
print(weight.grad.min().item(), mx.runtime.memory_statistics().peak_bytes / (4 * weight.size))
"""
    least, weights = map(float, run(script, OMP_NUM_THREADS="31").split())
    assert abs(least - 24 * 24) < 0.1
    assert weights < 16  # the sums take 2 to 8, by the width of a panel

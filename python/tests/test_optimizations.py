"""Compiled programs give the results of the plain graph, whatever the passes do to them."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mx

PASSES = ("layout", "duplicates", "fusion", "constants", "memory_reuse")
SHAPE = (2, 8, 6, 6)


def random_graph(random):
    """Layers that keep one shape, wired at random: values have many readers, and weights are shared."""
    shared = mx.sym.var("shared_weight")

    def convolution(x, size, **options):
        window = {"kernel": (size, size), "pad": (size // 2, size // 2)}
        return mx.sym.Convolution(x, num_filter=8, no_bias=bool(random.integers(2)), **window, **options)

    def dense(x):
        return mx.sym.FullyConnected(x, num_hidden=6, flatten=False)

    layers = [
        lambda x, _: convolution(x, 1),
        lambda x, _: convolution(x, 3, num_group=int(random.choice([1, 2, 8]))),
        lambda x, _: convolution(x, 3, weight=shared),
        lambda x, _: mx.sym.BatchNorm(convolution(x, 3), fix_gamma=bool(random.integers(2))),
        lambda x, y: mx.sym.relu(mx.sym.BatchNorm(convolution(x, 1)) + y),
        lambda x, y: convolution(x, 1) + convolution(y, 3),
        lambda x, _: convolution(x, 3) + x,
        lambda x, y: mx.sym.tanh(y + dense(x)),
        lambda x, _: mx.sym.BatchNorm(dense(x), axis=int(random.choice([1, -1])), fix_gamma=False),
        lambda x, _: mx.sym.Deconvolution(x, kernel=(3, 3), pad=(1, 1), num_filter=8, no_bias=False),
        lambda x, _: mx.sym.Activation(x, act_type=random.choice(["relu", "sigmoid", "tanh"])),
        lambda x, _: mx.sym.LeakyReLU(x, act_type=random.choice(["leaky", "prelu"])),
        lambda x, _: mx.sym.clip(x, -0.3, 0.6),
        lambda x, _: mx.sym.Pooling(x, kernel=(3, 3), pad=(1, 1), pool_type="avg"),
        lambda x, y: mx.sym.broadcast_mul(x, mx.sym.Pooling(y, global_pool=True, pool_type="avg")),
        lambda x, y: convolution(mx.sym.concat(x, y), 1),
        lambda x, y: x - y,
        lambda x, _: x + x,
        lambda x, _: x.transpose(0, 1, 3, 2),
        lambda x, _: x.transpose(0, 2, 3, 1).softmax().transpose(0, 3, 1, 2),
        lambda x, _: x.reshape((2, -1)).reshape(SHAPE),
        lambda x, _: mx.sym.BlockGrad(x),
    ]
    values = [mx.sym.var("data")]
    with mx.name.NameManager():
        values.append(convolution(values[0], 3))
        for _ in range(12):
            recent, other = (
                values[-min(len(values), int(random.integers(1, 3)))],
                values[random.integers(len(values))],
            )
            values.append(layers[random.integers(len(layers))](recent, other))
    extra = [values[index] for index in random.integers(len(values), size=random.integers(3))]
    return mx.sym.Group([values[-1], values[1], *extra] if random.integers(2) else [values[-1], *extra])


def fill(executor, random, share=1.0):
    for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
        if random.random() < share:
            low, high = (0.5, 1.5) if name.endswith(("var", "gamma")) else (-0.3, 0.3)
            array[:] = random.uniform(low, high, array.shape)


def run_twice(symbol, seed, is_training, grad_req):
    """All that two passes leave behind, with some weights changed in between."""
    random = np.random.default_rng(seed)
    executor = symbol.simple_bind(grad_req=grad_req, data=SHAPE)
    results = []
    for share in (1.0, 0.3):
        fill(executor, random, share)
        outputs = executor.forward(is_training)
        executor.backward([mx.nd.array(random.uniform(-1, 1, SHAPE)) for _ in outputs])
        gradients = [gradient for gradient in executor.grad_arrays if gradient is not None]
        results += [array.asnumpy() for array in (*outputs, *gradients, *executor.aux_arrays)]
    return results


@pytest.mark.parametrize(("is_training", "grad_req"), [(False, "null"), (True, "write"), (False, "add")])
@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_agree_with_their_plain_form(seed, is_training, grad_req, monkeypatch):
    symbol = random_graph(np.random.default_rng(seed))
    optimised = run_twice(symbol, seed, is_training, grad_req)
    monkeypatch.setenv("MX_DISABLE", ",".join(PASSES))
    for got, want in zip(optimised, run_twice(symbol, seed, is_training, grad_req), strict=True):
        # A gradient that cancels to zero, as a bias before BatchNorm does, is all rounding.
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * max(1, np.abs(want).max()))


def residual_block():
    data = mx.sym.relu(mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=8, name="first"))
    branch = mx.sym.Convolution(data, kernel=(3, 3), pad=(1, 1), num_filter=8, name="second")
    return mx.sym.relu(mx.sym.BatchNorm(branch, name="norm") + data)


def plan_of(symbol):
    return symbol.simple_bind(grad_req="null", data=SHAPE).debug_str().partition("Forward plan:")[2]


def test_a_residual_block_becomes_two_steps_between_two_transposes():
    steps = [
        line.split(": ")[1].partition("(")[0]
        for line in plan_of(residual_block()).splitlines()
        if "->" in line
    ]
    assert steps == ["transpose", "_internal_packed_convolve", "_internal_packed_convolve", "transpose"]


@pytest.mark.parametrize("name", PASSES)
def test_each_pass_can_be_switched_off(name, monkeypatch):
    block = residual_block()
    symbol = mx.sym.exp(block) * mx.sym.exp(block)
    with_pass = plan_of(symbol)
    monkeypatch.setenv("MX_DISABLE", name)
    assert plan_of(symbol) != with_pass


def doubling_convolution():
    convolution = mx.sym.Convolution(
        mx.sym.var("x"), mx.sym.var("w"), kernel=(1, 1), num_filter=1, no_bias=True
    )
    return convolution, {"x": mx.nd.full((1, 1, 1, 1), -1), "w": mx.nd.full((1, 1, 1, 1), 2)}


def test_fusion_leaves_a_requested_output_alone():
    convolution, arrays = doubling_convolution()
    outputs = mx.sym.Group([convolution, mx.sym.relu(convolution)]).eval(**arrays)
    assert [output.asscalar() for output in outputs] == [-2, 0]


def write_through_pointer(array, value):
    address = ctypes.c_void_p()
    array.wait_to_read()
    mx._abi.lib.MXNDArrayGetData(array.handle, ctypes.byref(address))
    ctypes.c_float.from_address(address.value).value = value


@pytest.mark.parametrize(
    "write",
    [
        lambda weight, value: weight.__setitem__(slice(None), np.full(weight.shape, value)),
        lambda weight, value: weight.reshape(-1).__setitem__(0, value),
        lambda weight, value: mx.nd.full(weight.shape, value, out=weight),
        write_through_pointer,
    ],
    ids=["copy", "view", "operator", "pointer"],
)
def test_cached_weights_never_go_stale(write):
    convolution, arrays = doubling_convolution()
    executor = mx.bind(convolution, args=arrays)
    assert executor.forward()[0].asscalar() == -2
    for value in (3, 5):
        write(arrays["w"], value)
        assert executor.forward()[0].asscalar() == -value


def test_executors_on_the_same_weights_pack_them_once():
    def used_after_forward(executor):
        executor.forward()
        mx.nd.waitall()
        return mx.runtime.memory_statistics().used_bytes

    layer = mx.sym.FullyConnected(mx.sym.var("x"), mx.sym.var("w"), num_hidden=512, no_bias=True)
    arrays = {"x": mx.nd.ones((1, 512)), "w": mx.nd.ones((512, 512))}
    first, second = (mx.bind(layer, args=arrays) for _ in range(2))
    before = used_after_forward(first)
    assert used_after_forward(second) - before < arrays["w"].size


def test_a_long_chain_needs_the_memory_of_two_values():
    net = mx.sym.var("data")
    for _ in range(30):
        net = mx.sym.reverse(mx.sym.tanh(net), axis=0)
    assert "Total 8 MB allocated" in net.simple_bind(grad_req="null", data=(1024, 1024)).debug_str()


@pytest.mark.parametrize(
    "settings",
    [
        {"MX_MAX_ISA": "baseline"},
        {"MXNET_ENGINE_TYPE": "NaiveEngine"},
        {"OMP_NUM_THREADS": "1"},
    ],
    ids=["portable", "naive engine", "one thread"],
)
def test_other_configurations_pass_the_operator_checks(settings):
    folder = Path(__file__).parent
    checks = "test_values_match or test_first_derivative or test_bad_use or test_random_graphs"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-x",
        "-k",
        checks,
        folder / "test_operators.py",
        __file__,
    ]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-3000:]

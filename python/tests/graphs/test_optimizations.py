"""Compiled programs give the results of the plain graph, whatever the passes do to them."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import networks
import numpy as np
import pytest

import mx
from allowed_skips import NO_CPU_FEATURE
from random_graphs import fill, random_graph, run_twice

PASSES = (
    "layout",
    "duplicates",
    "patterns",
    "fusion",
    "attention",
    "concat",
    "recompute",
    "constants",
    "bands",
    "memory_reuse",
)
SHAPE = (2, 8, 6, 6)
MODES = [(False, "null"), (True, "write"), (False, "add")]


def compare_with_plain(symbol, shape, seed, mode, disabled, monkeypatch):
    monkeypatch.delenv("MX_DISABLE", raising=False)
    optimised, plan = run_twice(symbol, shape, seed, *mode)
    monkeypatch.setenv("MX_DISABLE", ",".join(disabled))
    for got, want in zip(optimised, run_twice(symbol, shape, seed, *mode)[0], strict=True):
        # A gradient that cancels to zero, as a bias before BatchNorm does, is all rounding.
        assert np.abs(got - want).max() <= 1e-4 * max(1, np.abs(want).max())
    return plan


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_agree_with_their_plain_form(seed, mode, monkeypatch):
    compare_with_plain(random_graph(SHAPE, seed), SHAPE, seed, mode, (*PASSES, "winograd"), monkeypatch)


@pytest.mark.parametrize(
    ("shape", "threads"), [((1, 20, 150, 140), 3), ((3, 16, 86, 70), 2), ((9, 24, 30, 22), 1)], ids=str
)
def test_large_random_graphs_agree_with_their_plain_form(shape, threads, set_threads, monkeypatch):
    set_threads(threads)
    plans = ""
    for seed in range(12):
        symbol = random_graph(shape, seed, depth=7)
        plans += compare_with_plain(symbol, shape, seed, MODES[0], (*PASSES, "winograd"), monkeypatch)
        # Among so many values, any change of rounding flips a rectifier. These two passes change none.
        if seed < 4:
            compare_with_plain(symbol, shape, seed, MODES[1], ("bands", "recompute"), monkeypatch)
    for sign in ("_internal_in_bands", "target_first", "source_first", "winograd"):
        assert sign in plans


def outputs_of(symbol, **shapes):
    executor = symbol.simple_bind(grad_req="null", **shapes)
    fill(executor, np.random.default_rng(0))
    return executor.forward()[0].asnumpy(), executor.debug_str()


@pytest.mark.parametrize("name", ["resnet", "mobilenet_v2", "squeezenet", "densenet"])
def test_standard_networks_agree_with_their_plain_form(name, monkeypatch):
    symbol = getattr(networks, name)(mx, *([50] if name == "resnet" else []))
    got, _ = outputs_of(symbol, data=(1, 3, 224, 224))
    monkeypatch.setenv("MX_DISABLE", ",".join((*PASSES, "winograd")))
    want, _ = outputs_of(symbol, data=(1, 3, 224, 224))
    assert np.abs(got - want).max() <= 1e-4 * np.abs(want).max()


@pytest.mark.parametrize(
    "reduce",
    [
        lambda x: mx.sym._internal._np_sum(x, axis=(2, -1), dtype="float64", keepdims=True),
        lambda x: x.sum(axis=(1, -1), exclude=True, keepdims=True),
        lambda x: x.max(keepdims=True),
        lambda x: x.norm(ord=1, axis=1, keepdims=True),
    ],
    ids=["other dtype", "exclude", "all axes", "norm"],
)
def test_reductions_follow_the_layout_of_a_convolution(reduce, monkeypatch):
    symbol = reduce(mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 2), num_filter=8))
    got, _ = outputs_of(symbol, data=SHAPE)
    monkeypatch.setenv("MX_DISABLE", "layout")
    np.testing.assert_allclose(got, outputs_of(symbol, data=SHAPE)[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("shape", [(3_000_001,), (2, 3, 500_000), (5, 7, 300, 111)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_a_chain_of_elementwise_steps_is_one_step(shape, dtype, set_threads):
    set_threads(2)
    random = np.random.default_rng(0)
    shapes = {"x": shape, "row": shape[-1:], "column": (*shape[:-1], 1)}
    arrays = {name: random.integers(-5, 5, sizes).astype(dtype) for name, sizes in shapes.items()}
    x, row, column = (mx.sym.var(name) for name in shapes)
    shifted = mx.sym.broadcast_add(x, row)
    symbol = mx.sym.broadcast_mul(mx.sym.abs(shifted), column) - shifted
    executor = mx.bind(symbol, args={name: mx.nd.array(array, dtype=dtype) for name, array in arrays.items()})
    total = arrays["x"] + arrays["row"]
    assert np.array_equal(executor.forward()[0].asnumpy(), np.abs(total) * arrays["column"] - total)
    assert "Arena: 0 bytes" in executor.debug_str()


def test_training_keeps_one_value_for_each_normalised_layer(monkeypatch):
    def arena_bytes():
        plan = net.simple_bind(data=(4, 16, 16, 16)).debug_str()
        return int(plan.partition("Arena: ")[2].split()[0])

    net = mx.sym.var("data")
    for _ in range(20):
        net = mx.sym.relu(mx.sym.BatchNorm(mx.sym.Convolution(net, kernel=(1, 1), num_filter=16)))
    value_bytes = 4 * 4 * 16**3
    assert arena_bytes() < 26 * value_bytes
    monkeypatch.setenv("MX_DISABLE", "recompute")
    assert arena_bytes() > 40 * value_bytes


def rounded_to_bfloat16(values):
    bits = values.astype("f").view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("f")


@pytest.mark.parametrize("channels", [3, 16, 45])
@pytest.mark.parametrize("layer", ["convolution", "dense"])
def test_bfloat16_rounds_the_factors_and_nothing_else(layer, channels, monkeypatch):
    x, w, b = (mx.sym.var(name) for name in "xwb")
    window = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 1)}
    symbol = {
        "convolution": mx.sym.Convolution(x, w, b, num_filter=70, **window),
        "dense": mx.sym.FullyConnected(x, w, b, num_hidden=70),
    }[layer].relu()
    random = np.random.default_rng(0)
    shapes = symbol.infer_shape(x=(2, channels, 9, 7))[0]
    values = {name: random.uniform(-1, 1, shape) for name, shape in zip("xwb", shapes, strict=True)}
    arrays = {name: mx.nd.array(array, dtype="f") for name, array in values.items()}
    exact = symbol.eval(**arrays)[0].asnumpy()
    rounded = arrays | {name: mx.nd.array(rounded_to_bfloat16(values[name])) for name in "xw"}
    from_rounded = symbol.eval(**rounded)[0].asnumpy()
    assert np.abs(exact - from_rounded).max() > 1e-3

    monkeypatch.setenv("MX_INFERENCE_PRECISION", "bfloat16")
    has_bfloat16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text() and "MX_MAX_ISA" not in os.environ
    got = mx.bind(symbol, args=arrays).forward()[0].asnumpy()
    np.testing.assert_allclose(got, from_rounded if has_bfloat16 else exact, rtol=0, atol=1e-4)
    training = mx.bind(symbol, args=arrays).forward(is_train=True)[0].asnumpy()
    np.testing.assert_allclose(training, exact, rtol=0, atol=1e-4)
    if not has_bfloat16:
        pytest.skip(NO_CPU_FEATURE)  # a pass would claim more than the fallback to float32


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv("MX_INFERENCE_PRECISION", "half")
    with pytest.raises(mx.MXNetError, match="must be float32 or bfloat16"):
        plan_of(residual_block())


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


@pytest.mark.parametrize("name", ["layout", "duplicates", "fusion", "constants", "memory_reuse"])
def test_each_pass_can_be_switched_off(name, monkeypatch):
    block = residual_block()
    symbol = mx.sym.exp(block) * mx.sym.exp(block)
    with_pass = plan_of(symbol)
    monkeypatch.setenv("MX_DISABLE", name)
    assert plan_of(symbol) != with_pass


def erf_term(F, x):
    return F.erf(x / np.sqrt(2))


SPELLED_OUT = [
    ("_internal_silu", lambda F, x: x * F.sigmoid(x)),
    ("_internal_silu", lambda F, x: F.broadcast_mul(F.Activation(x, act_type="sigmoid"), x)),
    ("_internal_silu", lambda F, x: x * F.sigmoid(1.0 * x)),
    ("_internal_hard_swish", lambda F, x: x * F.hard_sigmoid(x, alpha=1 / 6)),
    ("_internal_hard_swish", lambda F, x: x * (F.clip(x + 3.0, 0, 6) / 6)),
    ("_internal_hard_swish", lambda F, x: F.clip(3 + x, 0.0, 6.0) * x / 6.0),
    ("_internal_gelu", lambda F, x: 0.5 * x * (1 + erf_term(F, x))),
    ("_internal_gelu", lambda F, x: (erf_term(F, x) + 1.0) * 0.5 * x),
    ("_internal_gelu", lambda F, x: x * (1 + erf_term(F, x)) * 0.5),
    ("_internal_tanh_gelu", lambda F, x: 0.5 * x * (1 + F.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
    (None, lambda F, x: x * F.sigmoid(-x)),
    (None, lambda F, x: x * (F.clip(x + 3, 0, 5) / 6)),
    (None, lambda F, x: x * F.sigmoid(x) + F.sigmoid(x)),
]


@pytest.mark.parametrize(("kernel", "formula"), SPELLED_OUT)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_activation_that_is_spelled_out_becomes_one_step(kernel, formula, dtype):
    x = mx.nd.array([-np.inf, -100, -3, -0.5, 0, 1, 3, 100, np.inf, np.nan], dtype=dtype)
    executor = mx.bind(formula(mx.sym, mx.sym.var("x")), args=[x])
    np.testing.assert_allclose(executor.forward()[0], formula(mx.nd, x), rtol=1e-6, atol=1e-6)
    steps = [line for line in executor.debug_str().splitlines() if " -> " in line]
    assert len(steps) == 1 and kernel in steps[0] if kernel else len(steps) > 2


def data_and_weights(names):
    """All but the first are tagged as in a graph from ONNX, since an executor could not tell otherwise."""
    data, *weights = names
    return [mx.sym.var(data), *(mx.sym.var(name, __is_weight__="1") for name in weights)]


def spelled_layer_norm(F, x, gamma, beta, axis, eps=0.25):
    centred = F.broadcast_sub(x, x.mean(axis=axis, keepdims=True))
    deviation = F.sqrt((centred * centred).mean(axis=axis, keepdims=True) + eps)
    return F.broadcast_add(F.broadcast_mul(F.broadcast_div(centred, deviation), gamma), beta)


@pytest.mark.parametrize(
    ("axis", "gamma_shape", "is_found"),
    [(-1, (4,), True), (2, (1, 1, 4), True), (1, (4,), False), (2, (4, 1), False)],
)
def test_layer_norm_that_is_spelled_out_becomes_one_step(axis, gamma_shape, is_found):
    shapes = {"x": (2, 4, 4), "gamma": gamma_shape, "beta": (4,)}
    arrays = {name: mx.nd.random.normal(shape=shape) for name, shape in shapes.items()}
    executor = mx.bind(spelled_layer_norm(mx.sym, *data_and_weights(shapes), axis), args=arrays)
    np.testing.assert_allclose(
        executor.forward()[0], spelled_layer_norm(mx.nd, *arrays.values(), axis), atol=1e-5
    )
    assert ("LayerNorm" in executor.debug_str()) == is_found


def test_a_spelled_out_layer_norm_keeps_its_digits_in_float64():
    values = {"x": [[-1, 1]], "gamma": [1, 1], "beta": [0, 0]}
    arrays = {name: mx.nd.array(value, dtype="float64") for name, value in values.items()}
    executor = mx.bind(spelled_layer_norm(mx.sym, *data_and_weights(values), -1, eps=0.1), args=arrays)
    np.testing.assert_allclose(executor.forward()[0], [[-(1.1**-0.5), 1.1**-0.5]], rtol=1e-14)


@pytest.mark.parametrize("groups", [1, 4])
def test_scalings_and_hard_swish_join_the_convolution_before_them(groups):
    def block(F, x, weight, scale, shift):
        y = F.Convolution(x, weight, kernel=(3, 3), num_filter=4, num_group=groups, no_bias=True)
        y = F.broadcast_mul(F.broadcast_add(y * 1.5 - 0.25, shift), scale) / 2
        return y * F.clip(y + 3, 0, 6) / 6 * 0.5 + 2

    shapes = {"x": (2, 4, 6, 6), "weight": (4, 4 // groups, 3, 3), "scale": (1, 4, 1, 1), "shift": (4, 1, 1)}
    arrays = {name: mx.nd.random.normal(shape=shape) for name, shape in shapes.items()}
    symbol = block(mx.sym, *data_and_weights(shapes))
    executor = mx.bind(symbol, args=arrays, grad_req="null")
    for _ in range(2):
        np.testing.assert_allclose(
            executor.forward()[0], block(mx.nd, *arrays.values()), atol=1e-5, rtol=1e-5
        )
        arrays["scale"] += 1
    steps = [
        line for line in executor.debug_str().splitlines() if " -> " in line and "transpose(" not in line
    ]
    assert len(steps) == 1
    assert "hard_swish" in steps[0]


@pytest.mark.parametrize(
    ("name", "activate"),
    [("silu", lambda F, x: x * F.sigmoid(x)), ("gelu", lambda F, x: F.LeakyReLU(x, act_type="gelu"))],
)
@pytest.mark.parametrize("layer", ["dense", "pointwise", "winograd", "depthwise"])
def test_smooth_activations_join_the_layer_before_them(name, activate, layer):
    def block(F, x, weight, bias):
        if layer == "dense":
            return activate(F, F.FullyConnected(x, weight, bias, num_hidden=21, flatten=False))
        settings = {"kernel": shape[2:], "num_filter": 21, "num_group": 21 // shape[1]}
        return activate(F, F.Convolution(x, weight, bias, **settings))

    shape = {"dense": (21, 21), "pointwise": (21, 21, 1, 1), "winograd": (21, 21, 3, 3)}.get(
        layer, (21, 1, 3, 3)
    )
    extremes = [-np.inf, -1e30, -100, -20, -5, 5, 20, 100, 1e30, np.inf, np.nan]
    arrays = {
        "x": mx.nd.random.normal(shape=(1, 21, 18, 21)),
        "weight": mx.nd.random.normal(scale=0.1, shape=shape),
        "bias": mx.nd.array([*extremes, *[0] * 10]),
    }
    executor = mx.bind(block(mx.sym, *data_and_weights(arrays)), args=arrays, grad_req="null")
    want = block(mx.nd, *(array.astype("float64") for array in arrays.values()))
    np.testing.assert_allclose(executor.forward()[0], want, atol=2e-5, rtol=1e-5)
    assert f"activation={name}" in executor.debug_str()


@pytest.mark.parametrize("slopes", [1, 21])
@pytest.mark.parametrize("layer", ["dense", "one column", "pointwise", "deep", "winograd", "depthwise"])
def test_prelu_joins_the_layer_before_it(layer, slopes):
    def block(F, x, weight, bias, gamma):
        if len(weight_shape) == 2:
            x = F.FullyConnected(x, weight, bias, num_hidden=filters)
        else:
            groups = data_shape[1] // weight_shape[1]
            x = F.Convolution(x, weight, bias, kernel=weight_shape[2:], num_filter=filters, num_group=groups)
        return F.LeakyReLU(x, gamma, act_type="prelu")

    data_shape, weight_shape = {
        "dense": ((40, 30), (21, 30)),
        "one column": ((40, 30), (1, 30)),
        "pointwise": ((1, 21, 18, 21), (21, 21, 1, 1)),
        "deep": ((1, 1100, 3, 3), (21, 1100, 1, 1)),  # several partial sums
        "winograd": ((1, 21, 18, 21), (21, 21, 3, 3)),
        "depthwise": ((1, 21, 18, 21), (21, 1, 3, 3)),
    }[layer]
    filters = weight_shape[0]
    arrays = {
        "x": mx.nd.random.normal(shape=data_shape),
        "weight": mx.nd.random.normal(scale=0.03, shape=weight_shape),
        "bias": mx.nd.random.normal(scale=0.1, shape=filters),
        "gamma": mx.nd.random.normal(shape=min(slopes, filters)),
    }
    executor = mx.bind(block(mx.sym, *data_and_weights(arrays)), args=arrays, grad_req="null")
    want = block(mx.nd, *(array.astype("float64") for array in arrays.values()))
    np.testing.assert_allclose(executor.forward()[0], want, atol=2e-5, rtol=1e-5)
    assert "_internal_prelu" not in executor.debug_str()


def doubling_convolution():
    convolution = mx.sym.Convolution(
        mx.sym.var("x"), mx.sym.var("w"), kernel=(1, 1), num_filter=1, no_bias=True
    )
    return convolution, {"x": mx.nd.full((1, 1, 1, 1), -1), "w": mx.nd.full((1, 1, 1, 1), 2)}


def test_fusion_leaves_a_requested_output_alone():
    convolution, arrays = doubling_convolution()
    outputs = mx.sym.Group([convolution, mx.sym.relu(convolution)]).eval(**arrays)
    assert [output.asscalar() for output in outputs] == [-2, 0]


@pytest.mark.parametrize(
    ("read", "side", "expected"),
    [
        (lambda m: mx.sym.FullyConnected(m, mx.sym.var("w"), num_hidden=1, no_bias=True), 1, 1),
        (lambda m: mx.sym.exp(m.reshape((0, 0, 1))), 1000, np.e),
    ],
    ids=["fusion", "bands"],
)
def test_a_read_stays_before_a_later_write(read, side, expected, set_threads):
    set_threads(2)
    x, y, m = (mx.sym.var(name) for name in "xym")
    zero = mx.sym.sgd_mom_update(x, y, m, lr=1)  # turns m from 1 into -1
    symbol = read(m) + (zero.reshape((0, 0, 1)) if side > 1 else zero)
    executor = symbol.simple_bind(grad_req="null", x=(side, side), y=(side, side), m=(side, side))
    for array in (*executor.arg_arrays, *executor.aux_arrays):
        array[:] = 1
    np.testing.assert_allclose(executor.forward()[0].asnumpy(), expected, rtol=1e-6)


def test_a_later_output_that_is_written_to_is_neither_cached_nor_shared():
    def update():
        layer = mx.sym.FullyConnected(mx.sym.ones((1, 1)), w, num_hidden=1, no_bias=True)
        return mx.sym.sgd_mom_update(x, x, mx.sym.moments(layer, axes=0)[1], lr=2, momentum=1)

    x, w = mx.sym.var("x"), mx.sym.var("w")
    executor = mx.sym.Group([update(), update()]).simple_bind(grad_req="null", x=(1,))
    for _ in range(2):
        assert [output.item() for output in executor.forward(x=[1])] == [-1, -1]


def write_through_pointer(array, value):
    address = ctypes.c_void_p()
    array.wait_to_read()
    mx._abi.lib.MXNDArrayGetData(array.handle, ctypes.byref(address))
    ctypes.c_float.from_address(address.value).value = value


def export_of(array):
    """Its capsule, and its first element. Unlike NumPy's, this export does not count as a write."""
    capsule = array.to_dlpack_for_read()
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return capsule, ctypes.c_float.from_address(tensor[0])


def write_through_brief_export(array, value):
    _capsule, element = export_of(array)
    element.value = value


@pytest.mark.parametrize(
    "write",
    [
        lambda weight, value: weight.__setitem__(slice(None), np.full(weight.shape, value)),
        lambda weight, value: weight.reshape(-1).__setitem__(0, value),
        lambda weight, value: mx.nd.full(weight.shape, value, out=weight),
        write_through_pointer,
        write_through_brief_export,
    ],
    ids=["copy", "view", "operator", "pointer", "export"],
)
def test_cached_weights_never_go_stale(write):
    convolution, arrays = doubling_convolution()
    executor = mx.bind(convolution, args=arrays)
    assert executor.forward()[0].asscalar() == -2
    for value in (3, 5):
        write(arrays["w"], value)
        assert executor.forward()[0].asscalar() == -value


def test_weights_are_read_anew_until_their_last_export_ends():
    convolution, arrays = doubling_convolution()
    executor = mx.bind(convolution, args=arrays)
    capsule, element = export_of(arrays["w"])
    export_of(arrays["w"].reshape(-1))  # which ends at once
    for element.value in (3, 5):
        assert executor.forward()[0].asscalar() == -element.value
    element.value = 7
    del capsule
    assert executor.forward()[0].asscalar() == -7


@pytest.mark.parametrize("is_same_executor", [True, False])
def test_weights_whose_packing_was_skipped_are_packed_again(is_same_executor):
    convolution, arrays = doubling_convolution()
    executor = mx.bind(convolution, args=arrays)
    arrays["w"][:] = 12345
    arrays["w"] += mx.nd.take(arrays["w"], mx.nd.array([9]), mode="raise")
    with pytest.raises(mx.MXNetError, match="take"):
        executor.forward()[0].wait_to_read()
    again = executor if is_same_executor else mx.bind(convolution, args=arrays)
    assert again.forward()[0].asscalar() == -12345


@pytest.mark.parametrize("was_exported", [False, True])
def test_executors_on_the_same_weights_pack_them_once(was_exported):
    def used_after_forward(executor):
        executor.forward()
        mx.nd.waitall()
        return mx.runtime.memory_statistics().used_bytes

    layer = mx.sym.Convolution(mx.sym.var("x"), mx.sym.var("w"), kernel=(1, 1), num_filter=512, no_bias=True)
    arrays = {"x": mx.nd.ones((1, 512, 1, 1)), "w": mx.nd.ones((512, 512, 1, 1))}
    if was_exported:
        assert np.from_dlpack(arrays["w"]).all()
    first = mx.bind(layer, args=arrays)
    second = mx.bind(layer, args=arrays | {"x": mx.nd.ones((2, 512, 3, 3))})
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
    folder = Path(__file__).parents[1] / "operators"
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

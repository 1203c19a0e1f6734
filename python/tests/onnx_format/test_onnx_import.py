"""Graphs as exporters write them, beside ONNX Runtime."""

import gzip
import json
import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

import mx
from onnx_files import assert_same_outputs, floats, onnx_model, run_in_onnxruntime, steps_of, write_onnx

EXAMPLES = Path(__file__).parents[3] / "examples"
#: The opset and the weights of each file in graphs/. Each takes an `x` of any batch size and length.
GRAPHS = {
    "sizes": (18, {"w": floats(40)}),
    "sizes_across_host_call": (18, {}),
    "size_from_data": (18, {}),
    "old_attributes": (9, {}),
    "old_upsampling": (7, {}),
    "old_resizing": (10, {"scales": np.float32([1, 0.6, 1.5])}),
    "branch_for_some_shapes": (18, {"m": np.array([-1]), "w": floats(1, 1)}),
    "loop_with_growing_state": (18, {"w": floats(4, 1)}),
    "scan_backwards": (18, {"w": floats(4, 4)}),
    "functions": (18, {"low": np.array(-0.001, "f")}),
    "same_padding": (18, {"w": floats(5, 4, 4)}),
    "recurrent": (
        18,
        {
            "w": floats(2, 12, 4),
            "r": floats(2, 12, 3),
            "b": floats(2, 24),
            "u": floats(1, 9, 4),
            "v": floats(1, 9, 3),
        },
    ),
}


def write_graph(name, folder):
    opset, weights = GRAPHS[name]
    text = (Path(__file__).parent / "graphs" / f"{name}.txt").read_text()
    return write_onnx(folder / "model.onnx", text, opset, **weights)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_gives_onnx_runtimes_outputs_however_it_is_kept(name, tmp_path):
    path = write_graph(name, tmp_path)
    model = mx.Model(path)
    model.save(tmp_path / "checkpoint")
    model.save(tmp_path / "again.onnx")
    onnx.checker.check_model(tmp_path / "again.onnx")
    copies = [model, mx.Model(tmp_path / "checkpoint"), pickle.loads(pickle.dumps(model))]
    for shape in ((2, 4, 5), (3, 4, 1), (1, 4, 8), (2, 4, 5)):
        x = 2 * floats(*shape)
        expected = run_in_onnxruntime(path, {"x": x})
        assert_same_outputs(run_in_onnxruntime(tmp_path / "again.onnx", {"x": x}), expected)
        for copy in copies:
            assert_same_outputs(copy(x), expected)


def test_a_scan_over_nothing_stacks_along_its_output_axis(tmp_path):
    model = mx.Model(write_graph("scan_backwards", tmp_path))
    assert model(floats(2, 4, 0))[0].shape == (2, 0, 4)


@pytest.mark.parametrize("name", [name for name, (*_, weights) in GRAPHS.items() if "w" in weights])
def test_gradients_agree_with_differences(name, tmp_path):
    model = mx.Model(write_graph(name, tmp_path))
    arrays, weight = model.params | {"x": mx.nd.array(floats(2, 4, 5))}, model.params["w"]
    function = mx.nd.CachedOp(model.symbol[0])

    def loss():
        y = function(*(arrays[name] for name in model.symbol[0].list_inputs()))
        return (y * mx.nd.array(floats(*y.shape))).sum()

    weight.attach_grad()
    with mx.autograd.record():
        total = loss()
    total.backward()
    start, step, sides = weight.asnumpy(), 1e-3 * floats(*weight.shape, seed=1), []
    for sign in (1, -1):
        weight[:] = start + sign * step
        sides.append(loss().asscalar())
    assert (weight.grad.asnumpy() * step).sum() == pytest.approx((sides[0] - sides[1]) / 2, rel=0.02)


@pytest.mark.parametrize(
    "name",
    [
        "sizes_across_host_call",
        "branch_for_some_shapes",
        "loop_with_growing_state",
        "scan_backwards",
    ],
)
def test_a_checkpoint_that_a_release_wrote_still_runs(name, tmp_path):
    graphs = json.loads(
        gzip.decompress((Path(__file__).parents[1] / "fixtures" / "onnx-symbols.json.gz").read_bytes())
    )
    path, x = write_graph(name, tmp_path), floats(2, 4, 5)
    model = mx.Model.from_symbol(mx.sym.load_json(graphs[name]), GRAPHS[name][1])
    assert_same_outputs(model(x), run_in_onnxruntime(path, {"x": x}))


def test_arithmetic_on_sizes_leaves_no_steps(tmp_path):
    steps = steps_of(mx.Model(write_graph("sizes", tmp_path)), x=(2, 4, 5))
    assert len(steps) == 1
    assert "broadcast_add" in steps[0]


def test_a_monitor_sees_each_layer_by_its_onnx_name(tmp_path):
    executor = mx.Model(write_graph("sizes", tmp_path)).symbol.simple_bind(x=(2, 4, 5))
    seen = {}
    executor.set_monitor_callback(lambda name, array: seen.setdefault(name, array.asnumpy()))
    executor.forward()[0].wait_to_read()
    assert seen["shape"].tolist() == [-1, 2, 10]
    assert seen["y"].shape == (2, 2, 10)


def test_layers_that_exporters_spell_out_become_single_steps(tmp_path):
    text = """
        g (float[N, L, 16] x) => (float[N, L, 16] y)
        <float two = {2}, float eps = {1e-5}, float root = {1.4142135}, float one = {1}, float half = {0.5}> {
            m = ReduceMean<axes = [-1]>(x)
            c = Sub(x, m)
            p = Pow(c, two)
            v = ReduceMean<axes = [2]>(p)
            e = Add(v, eps)
            d = Sqrt(e)
            n = Div(c, d)
            s = Mul(n, gamma)
            l = Add(s, beta)
            t = MatMul(l, w)
            h = Add(bias, t)
            q = Div(h, root)
            r = Erf(q)
            a = Add(r, one)
            z = Mul(h, a)
            y = Mul(z, half)
        }
    """
    weights = {
        "gamma": floats(16),
        "beta": floats(16, seed=1),
        "w": floats(16, 16),
        "bias": floats(16, seed=2),
    }
    path = write_onnx(tmp_path / "model.onnx", text, 11, **weights)
    model, x = mx.Model(path), floats(2, 5, 16)
    assert_same_outputs(model(x), run_in_onnxruntime(path, {"x": x}))
    steps = steps_of(model, x=x.shape)
    assert len(steps) == 2
    assert "LayerNorm" in steps[0]
    assert "has_bias=1" in steps[1]
    assert "activation=gelu" in steps[1]


def test_inputs_keep_their_order_names_and_shapes(tmp_path):
    text = """
        g (float[N] label, int64 unused, float[2, N] a, float[1] data) => (float[2, N] sum, float[N] label) {
            sum = Sum(a, label, data)
        }
    """
    model = mx.Model(write_onnx(tmp_path / "model.onnx", text, data=np.ones(1, "f")))
    model.save(tmp_path / "checkpoint")
    for each in (model, mx.Model(tmp_path / "checkpoint"), mx.Model(tmp_path / "model")):
        assert (each.inputs, each.outputs, list(each.params)) == (
            ["label", "unused", "a"],
            ["sum", "label"],
            ["data"],
        )
        assert each([1], 0, [[2], [3]])[0].tolist() == [[4], [5]]
        with pytest.raises(mx.MXNetError, match=r"a has shape \(3, 1\), but the model takes \(2, "):
            each([1], 0, [[2], [3], [4]])


def test_a_file_whose_dynamic_axes_are_tied_is_written_again(tmp_path):
    text = """
        g (float[P, 2] past, float[N, 2] new, float[T, 2] mask) => (float[T, 2] y) {
            all = Concat<axis = 0>(past, new)
            masked = Mul(all, mask)
            y = BatchNormalization(masked, a, b, c, d)
        }
    """
    path = write_onnx(tmp_path / "model.onnx", text, **{name: np.array([1, 2], "f") for name in "abcd"})
    mx.Model(path).save(tmp_path / "again.onnx")
    onnx.checker.check_model(tmp_path / "again.onnx", full_check=True)
    inputs = {"past": floats(3, 2), "new": floats(2, 2), "mask": floats(5, 2)}
    assert_same_outputs(run_in_onnxruntime(tmp_path / "again.onnx", inputs), mx.Model(path)(**inputs))


def test_a_model_is_cut_at_a_value_or_at_a_node(tmp_path):
    model = onnx_model("g (float[N] x) => (float[N] y) { inner = Neg(x) y = Exp(inner) }")
    model.graph.node[0].name = "first"
    onnx.save(model, tmp_path / "model.onnx")
    for layer in ("inner", "first"):
        assert mx.Model(tmp_path, layers=layer)([1, 2])[0].tolist() == [-1, -2]


def test_statistics_that_are_outputs_do_not_become_states(tmp_path):
    text = """
        g (float[N, 4] x) => (float[N, 4] y, float[4] mean) {
            y = BatchNormalization<epsilon = 0.0>(x, scale, shift, mean, variance)
        }
    """
    weights = {name: np.ones(4, "f") for name in ("scale", "shift", "mean", "variance")}
    model = mx.Model(write_onnx(tmp_path / "model.onnx", text, **weights))
    assert model.symbol.list_auxiliary_states() == []
    y, mean = model(floats(2, 4))
    np.testing.assert_allclose(y, floats(2, 4), atol=1e-6)
    assert mean.tolist() == [1] * 4


def test_training_updates_statistics_and_leaves_integers_alone(tmp_path):
    text = """
        g (float[N, 4] x) => (float[N, 2] y) {
            b = BatchNormalization(x, scale, shift, mean, variance)
            f = Cast<to = 1>(table)
            p = MatMul(b, f)
            y = MatMul(p, w)
        }
    """
    weights = {name: np.ones(4, "f") for name in ("scale", "shift", "mean", "variance")}
    table = np.random.default_rng(0).integers(-1, 2, (4, 2000), np.int8)
    model = mx.Model(
        write_onnx(tmp_path / "model.onnx", text, **weights, table=table, w=floats(2000, 2) / 99)
    )
    module, x = (
        mx.mod.Module(mx.sym.SoftmaxOutput(model.symbol, name="softmax"), data_names=["x"]),
        floats(64, 4) + 5,
    )
    batches = mx.io.NDArrayIter({"x": x}, x[:, 0] > 5, batch_size=32)
    settings = {"learning_rate": 1e-3, "momentum": 0.9, "wd": 0.1}
    module.fit(
        batches, arg_params=model.params, aux_params=model.params, num_epoch=99, optimizer_params=settings
    )
    arguments, states = module.get_params()
    np.testing.assert_allclose(states["mean"], x.mean(axis=0), atol=0.2)
    np.testing.assert_array_equal(arguments["table"], table)
    assert dict(module.score(batches, "accuracy"))["accuracy"] > 0.9


def test_sums_of_integer_products_are_exact(tmp_path):
    path = write_onnx(
        tmp_path / "model.onnx",
        "g (uint8[1, K] a, int8[K, 1] b) => (int32[1, 1] y) { y = MatMulInteger(a, b) }",
    )
    assert mx.Model(path)(np.full((1, 60001), 255), np.full((60001, 1), 127))[0].item() == 60001 * 255 * 127


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Pad <pads = [1, 0], value = 0.5> (x)", [0.5, -1, 2]),
        ("Clip <min = 1.5, max = 0.5> (x)", [0.5, 0.5]),
    ],
)
def test_old_attributes_take_the_dtype_of_the_data(node, expected, tmp_path):
    path = write_onnx(tmp_path / "model.onnx", f"g (double[2] x) => (double[N] y) {{ y = {node} }}", opset=10)
    mx.Model(path).save(tmp_path / "again.onnx")
    assert mx.Model(path)([-1, 2])[0].tolist() == expected
    assert run_in_onnxruntime(tmp_path / "again.onnx", {"x": np.float64([-1, 2])})[0].tolist() == expected


def test_an_integer_exponent_is_not_rounded(tmp_path):
    path = write_onnx(tmp_path / "model.onnx", "g (float[1] x, int64[1] n) => (float[1] y) { y = Pow(x, n) }")
    assert mx.Model(path)([-1], [2**24 + 1])[0].tolist() == [-1]


def test_a_range_whose_ends_would_be_rounded_is_an_error(tmp_path):
    graph = "g (int64 start, int64 stop, int64 step) => (int64[N] y) { y = Range(start, stop, step) }"
    model = mx.Model(write_onnx(tmp_path / "model.onnx", graph))
    assert model(2**52 + 1, 2**52 + 4, 2)[0].tolist() == [2**52 + 1, 2**52 + 3]
    with pytest.raises(mx.MXNetError, match="below 2"):
        model(2**60 + 1, 2**60 + 4, 2)


@pytest.mark.parametrize(("starts", "rows"), [(True, [[2, 4], [4, 8], [8, 16]]), (False, [])])
def test_a_loop_without_a_count_ends_by_its_condition(starts, rows, tmp_path):
    graph = """g (float[2] x, bool starts) => (float[2] last, float[N, 2] rows) {
        last, rows = Loop("", starts, x) <body = b (int64 step, bool unused, float[2] old)
                                                  => (bool goes_on, float[2] new, float[2] row) {
            new = Add(old, old)
            largest = ReduceMax <keepdims = 0> (new)
            goes_on = Less(largest, limit)
            row = Identity(new)
        }>
    }"""
    model = mx.Model(write_onnx(tmp_path / "model.onnx", graph, limit=np.array(10, "f")))
    last, found = model([1, 2], starts)
    assert (found.shape[1:], found.tolist(), last.tolist()) == ((2,), rows, [[1, 2], *rows][-1])


def test_an_index_out_of_range_is_an_error(tmp_path):
    path = write_onnx(
        tmp_path / "model.onnx",
        "g (int64[N] ids) => (float[N, 2] y) { y = Gather(table, ids) }",
        table=floats(3, 2),
    )
    np.testing.assert_array_equal(mx.Model(path)([-3, 2])[0], floats(3, 2)[[0, 2]])
    with pytest.raises(mx.MXNetError, match="out of"):
        mx.Model(path)([3])


def test_minilm_is_fine_tuned_and_saved(tmp_path, monkeypatch, capsys):
    example = runpy.run_path(str(EXAMPLES / "fine_tune_onnx.py"))
    try:
        original = hf_hub_download(example["REPOSITORY"], "onnx/model.onnx")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")
    inputs, _ = example["examples"](example["TEST_SENTENCES"], slice(2))
    assert_same_outputs(mx.Model(original)(**inputs), run_in_onnxruntime(original, inputs))

    path = tmp_path / "topics.onnx"
    monkeypatch.setattr(sys, "argv", ["example", "--output", str(path)])
    example["main"]()
    assert float(capsys.readouterr().out.split()[-1]) > 0.8
    onnx.checker.check_model(path)
    assert_same_outputs(mx.Model(path)(**inputs), run_in_onnxruntime(path, inputs))
    name = "embeddings.LayerNorm.weight"
    assert not np.array_equal(mx.Model(path).params[name], mx.Model(original).params[name])

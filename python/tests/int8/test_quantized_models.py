"""Models that MXNet 1.9.1 has fused or quantised."""

import json

import numpy as np
import pytest

import mx

WAYS = ("fused", "calibrated", "by_channel", "measured", "unfused")


def save_models(mx, folder):
    """Returns the inputs, the float model's outputs, and those of each way that MXNet can run."""
    from mxnet.contrib import quantization

    sym = mx.sym

    def layer(x, name, kernel=3, **options):
        window = {"kernel": (kernel, kernel), "pad": (kernel // 2, kernel // 2)}
        x = sym.Convolution(x, num_filter=8, name=name, **window, **options)
        return sym.BatchNorm(x, fix_gamma=False, name=f"{name}_norm")

    stem = sym.Activation(layer(sym.var("data"), "stem", no_bias=True), act_type="relu")
    stem = sym.Pooling(stem, kernel=(2, 2), stride=(2, 2))
    block = layer(sym.clip(layer(stem, "depthwise", num_group=8), 0, 6), "pointwise", 1)
    block = sym.Activation(stem + block, act_type="relu")
    joined = sym.concat(block, sym.LeakyReLU(layer(block, "side", 1)))
    steps = sym.transpose(sym.reshape(joined, (0, 0, -1)), (2, 0, 1))
    steps = sym.FullyConnected(steps, num_hidden=24, flatten=False, name="projection")
    weights = sym.softmax(sym.contrib.interleaved_matmul_selfatt_qk(steps, heads=2))
    attended = sym.contrib.interleaved_matmul_selfatt_valatt(steps, weights, heads=2)
    pooled = sym.flatten(sym.Pooling(joined, kernel=(4, 4), pool_type="avg", global_pool=True))
    hidden = sym.Activation(sym.FullyConnected(pooled, num_hidden=16, name="hidden"), act_type="relu")
    classifier = sym.FullyConnected(hidden, num_hidden=5, name="classes")
    net = sym.Group([classifier, attended])

    random = np.random.RandomState(0)
    data = random.uniform(-1, 1, (4, 3, 8, 8)).astype("float32")

    def drawn(name, shape):
        if name.endswith(("gamma", "_var")):
            return mx.nd.array(random.uniform(0.5, 1.5, shape))
        return mx.nd.array(random.randn(*shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 25))

    shapes, _, state_shapes = net.infer_shape(data=data.shape)
    args = {name: drawn(name, shape) for name, shape in zip(net.list_arguments()[1:], shapes[1:])}  # noqa: B905
    states = {name: drawn(name, shape) for name, shape in zip(net.list_auxiliary_states(), state_shapes)}  # noqa: B905

    def run(graph, args, states):
        executor = graph.bind(mx.cpu(), {**args, "data": mx.nd.array(data)}, aux_states=states)
        return [output.asnumpy() for output in executor.forward()]

    def quantized(function=quantization.quantize_model_mkldnn, graph=net, **options):
        options = {"calib_mode": "naive", "quantized_dtype": "auto", "label_names": None, **options}
        return function(graph, args, states, calib_data=mx.io.NDArrayIter(data, batch_size=4), **options)

    models = {
        "fused": (net.optimize_for("MKLDNN"), args, states),
        "calibrated": quantized(),
        "by_channel": quantized(quantize_granularity="channel-wise"),
        "measured": quantized(graph=classifier, calib_mode="none"),
        "unfused": quantized(quantization.quantize_model, quantize_mode="full"),
    }
    for way, model in models.items():
        mx.model.save_checkpoint(f"{folder}/{way}", 0, *model)
    del models["unfused"]  # its convolution refuses int8 data
    return data, run(net, args, states), {way: run(*model) for way, model in models.items()}


@pytest.fixture(scope="module")
def saved(mxnet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    return folder, *mxnet(save_models, str(folder))


def error(outputs, expected):
    pairs = zip(outputs, expected[: len(outputs)], strict=True)
    return max(np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in pairs)


def bound(prefix, data, graph=None):
    loaded, args, states = mx.model.load_checkpoint(str(prefix), 0)
    args["data"] = mx.nd.array(data)
    return mx.bind(loaded if graph is None else graph, args=args, aux_states=states, grad_req="null")


def outputs_of(executor):
    return [output.asnumpy() for output in executor.forward()]


@pytest.mark.parametrize("way", WAYS)
def test_a_model_is_as_close_to_float32_as_in_mxnet(saved, way):
    folder, data, exact, theirs = saved
    outputs = mx._abi.as_list(mx.Model(folder / way)(data))
    assert error(outputs, exact) < (1e-5 if way == "fused" else 0.05)
    if way != "fused" and way in theirs:
        assert error(outputs, exact) < 1.5 * error(theirs[way], exact)


@pytest.mark.parametrize("way", WAYS[1:])
def test_every_layer_runs_on_an_integer_kernel_of_one_plan(saved, way):
    folder, data, _, _ = saved
    plan = bound(folder / way, data).debug_str().partition("Forward plan:")[2]
    assert plan.count("_internal_integer_product") == (6 if way == "measured" else 7)
    assert "_internal_packed_convolve" not in plan
    assert "_internal_dense" not in plan


def test_calibrated_scales_are_computed_once(saved):
    plan = bound(saved[0] / "calibrated", saved[1]).debug_str().partition("Forward plan:")[2]
    assert "_internal_quantize" in plan
    assert "_div_scalar" not in plan


@pytest.mark.parametrize("way", WAYS)
def test_a_symbol_is_saved_as_it_was_read_and_infers_its_parameters(saved, way):
    folder, data, _, _ = saved
    graph, args, states = mx.model.load_checkpoint(str(folder / way), 0)
    ours, theirs = map(json.loads, (graph.tojson(), (folder / f"{way}-symbol.json").read_text()))
    assert (ours["nodes"], ours["heads"]) == (theirs["nodes"], theirs["heads"])
    shapes, _, _ = graph.infer_shape(data=data.shape)
    dtypes, _, _ = graph.infer_type(data="float32")
    inferred = dict(zip(graph.list_arguments(), zip(shapes, dtypes, strict=True), strict=True))
    del inferred["data"]
    assert inferred == {name: (args[name].shape, args[name].dtype) for name in inferred}
    assert set(graph.list_auxiliary_states()) <= set(states)


def test_a_monitor_sees_layers_that_differ_only_in_their_subgraphs(saved):
    folder, data, exact, _ = saved
    executor, seen = bound(folder / "fused", data), []
    executor.set_monitor_callback(lambda name, _: seen.append(name))
    assert error(outputs_of(executor), exact) < 1e-5
    assert any("sg_mkldnn_conv" in name for name in seen)


def test_older_files_say_relu_for_act(saved):
    folder, data, _, _ = saved
    text = (folder / "calibrated-symbol.json").read_text()
    older = text.replace('"with_act"', '"with_relu"').replace('"with_postsum_act"', '"with_postsum_relu"')
    assert "with_postsum_relu" in older
    outputs = outputs_of(bound(folder / "calibrated", data, mx.sym.load_json(older)))
    assert error(outputs, outputs_of(bound(folder / "calibrated", data))) == 0


def test_the_data_of_a_convolution_may_also_be_its_sum():
    x = mx.sym.var("x")
    chain = mx.sym.Convolution(x, kernel=(1, 1), num_filter=1, no_bias=True) + x
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "weight")]
    fused = {"op": "_sg_mkldnn_conv", "name": "fused", "inputs": [[0, 0], [1, 0]]}
    fused |= {"attrs": {"with_sum": "true", "dedup_sum": "true"}, "subgraphs": [json.loads(chain.tojson())]}
    graph = mx.sym.load_json(json.dumps({"nodes": [*nodes, fused], "heads": [[2, 0]]}))
    arrays = {"data": mx.nd.full((1, 1, 1, 1), 2), "weight": mx.nd.full((1, 1, 1, 1), 3)}
    assert outputs_of(mx.bind(graph, args=arrays, grad_req="null"))[0].item() == 8


def test_a_subgraph_that_is_no_chain_is_refused(saved):
    graph = json.loads((saved[0] / "fused-symbol.json").read_text())
    fused = {node["op"]: node for node in graph["nodes"]}
    fused["_sg_mkldnn_conv"]["subgraphs"] = fused["_sg_mkldnn_fully_connected"]["subgraphs"]
    with pytest.raises(
        mx.MXNetError, match=r"its subgraph has \w+ \(FullyConnected\) where that cannot be fused"
    ):
        mx.sym.load_json(json.dumps(graph))


@pytest.mark.parametrize("data_limit", [0, 1e-9])
def test_a_bias_survives_data_that_are_all_but_zero(data_limit):
    bytes_ = [mx.nd.array(values, dtype="int8") for values in ([[9, -9]], [[127, 1], [5, 5]], [127, -64])]
    ends = [mx.nd.array([end]) for end in (-data_limit, data_limit, -1, 1, -2, 2)]
    sums = mx.nd.contrib.quantized_fully_connected(*bytes_, *ends, num_hidden=2)
    np.testing.assert_allclose(mx.nd.contrib.dequantize(*sums).asnumpy(), [[2, -128 / 127]], rtol=1e-3)


def test_sums_of_extreme_integers_are_exact():
    data, weight = np.full((1, 64, 3, 3), 255, "uint8"), np.full((2, 64, 3, 3), 127, "int8")
    weight[1] = -128
    arrays = [mx.nd.array(values, dtype=values.dtype) for values in (data, weight)]
    ends = [mx.nd.array([end]) for end in (0, 1, -1, 1)]
    sums = mx.nd.contrib.quantized_conv(*arrays, *ends, kernel=(3, 3), num_filter=2, no_bias=True)[0]
    assert sums.asnumpy().ravel().tolist() == [576 * 255 * 127, 576 * 255 * -128]

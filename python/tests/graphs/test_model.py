"""`mx.Model`, against executors."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
from commands import classifier, save_model

DATA = mx.sym.var("data")
IMAGES = np.random.default_rng(0).random((4, 3, 6, 8), np.float32)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_close(actual, expected):
    assert_allclose(actual, np.asarray(expected), rtol=1e-4, atol=1e-6, strict=True)


def saved_scores(prefix="net", **options):
    return save_model(prefix, data=IMAGES.shape, **options).forward(data=IMAGES)[0].asnumpy()


def reversed_twice(values):
    """The same values, with negative strides."""
    return values[::-1].copy()[::-1]


class Difference(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] - in_data[1])


@mx.operator.register("difference_in_a_model")
class DifferenceProp(mx.operator.CustomOpProp):
    def __init__(self, second):
        super().__init__()
        self.second = second

    def list_arguments(self):
        return ["data", self.second]

    def create_operator(self, ctx, shapes, dtypes):
        return Difference()


@pytest.mark.parametrize(("second", "expected"), [("other", [4, 3]), ("label", [5, 5])])
def test_a_custom_operator_gets_its_second_input(second, expected):
    symbol = mx.sym.Custom(DATA, mx.sym.var(second), second=second, op_type="difference_in_a_model")
    model = mx.Model.from_symbol(symbol)
    assert model([5, 5], **{second: [1, 2]})[0].tolist() == [4, 3]
    assert model(*[[5, 5], [1, 2]][: len(model.inputs)])[0].tolist() == expected


def test_it_tells_what_it_is():
    executor = save_model("net")
    model = mx.Model("net")
    assert (model.inputs, model.optional_inputs) == (["data"], ["softmax_label"])
    assert (model.outputs, repr(model)) == (["softmax_output"], "<Model (data) -> softmax_output>")
    assert model.symbol.tojson() == executor.symbol.tojson()
    arrays = executor.arg_dict | executor.aux_dict
    assert model.params.keys() == arrays.keys() - {"data", "softmax_label"}
    for name, array in model.params.items():
        assert_array_equal(array, arrays[name])


@pytest.mark.parametrize(
    ("path", "options", "epoch"),
    [
        ("a/net", {}, 12),
        ("a", {}, 12),
        ("a/", {}, 12),
        (Path("a/net-symbol.json"), {}, 12),
        ("a/net-0003.params", {}, 3),
        ("a/net", {"epoch": 3}, 3),
        ("a", {"epoch": np.int64(0)}, 0),
        ("a", {"params_file": "a/net-0003.params"}, 3),
    ],
)
def test_ways_to_name_it(path, options, epoch):
    Path("a").mkdir()
    expected = {number: saved_scores("a/net", epoch=number) for number in (0, 3, 12)}
    assert_close(mx.Model(path, **options)(IMAGES)[0], expected[epoch])


@pytest.mark.parametrize(
    "convert",
    [
        mx.nd.array,
        np.float64,
        np.longdouble,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
        reversed_twice,
    ],
)
def test_inputs_are_converted(convert):
    expected = saved_scores()
    (by_place,), (by_name,) = mx.Model("net")(convert(IMAGES)), mx.Model("net")(data=convert(IMAGES))
    assert_close(by_place, expected)
    assert_close(by_name, expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint32", "int64", "uint64", "float16"])
def test_other_dtypes_become_that_of_the_weights(dtype):
    model = mx.Model.from_symbol(DATA * mx.sym.var("w"), {"w": [0.5, 0.25]})
    assert_close(model(np.array([1, 0], dtype))[0], np.float32([0.5, 0]))


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "float64"])
def test_large_ids_stay_exact_where_any_dtype_will_do(dtype):
    model = mx.Model.from_symbol(mx.sym.cast(DATA, dtype="int64"))
    for number in (7, 2**24 + 1, 7):
        assert model(np.array([number], dtype))[0].tolist() == [number]


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("float32", 2**24 + 1, "input ids: float32 cannot hold 16777217"),
        ("int32", 0.5, r"input ids: int32 cannot hold 0\.5"),
        ("int32", 2**31, "input ids: int32 cannot hold 2147483648"),
        ("int64", np.nan, "input ids: int64 cannot hold nan"),
        ("uint8", -1, "input ids: uint8 cannot hold -1"),
        ("int64", 2**63, "input ids: int64 cannot hold 9223372036854775808"),
    ],
)
def test_no_integer_is_changed(dtype, value, message):
    model = mx.Model.from_symbol(mx.sym.identity(mx.sym.var("ids", dtype=dtype)))
    assert_array_equal(model(ids=[3.0])[0], np.array([3], dtype), strict=True)
    with pytest.raises(mx.MXNetError, match=message):
        model(ids=[value])


def test_threads_call_it_with_many_shapes_at_once():
    net = mx.sym.BatchNorm(mx.sym.Convolution(DATA, kernel=(3, 3), num_filter=4))
    net = mx.sym.SoftmaxOutput(net, multi_output=True)
    weights = save_model("net", net)
    random = np.random.default_rng(1)
    images = [random.random((1 + size % 3, 3, size, 50 - size), np.float32) for size in range(3, 48)]
    expected = [
        weights.reshape(True, True, data=image.shape).forward(data=image)[0].asnumpy() for image in images
    ]
    model, start = mx.Model("net"), threading.Barrier(4)

    def serve(seed):
        start.wait()
        for index in np.random.default_rng(seed).permutation(2 * len(images)) % len(images):
            assert_close(model(images[index])[0], expected[index])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(serve, range(4)))


@pytest.mark.parametrize(
    ("head", "options"),
    [
        ("SoftmaxOutput", {}),
        ("SoftmaxOutput", {"multi_output": True}),
        ("SoftmaxOutput", {"preserve_shape": True}),
        ("LinearRegressionOutput", {}),
        ("LogisticRegressionOutput", {}),
        ("MAERegressionOutput", {}),
        ("SVMOutput", {}),
    ],
)
def test_loss_heads_need_no_labels(head, options):
    plain = getattr(mx.sym, head)(DATA, name="head", **options)
    expected = plain.simple_bind(data=IMAGES.shape).forward(data=IMAGES)[0]
    # No inference could find the shape of this label.
    label = mx.sym.var("target").reshape((-1, 7)).sum(axis=1)
    model = mx.Model.from_symbol(getattr(mx.sym, head)(DATA, label, name="head", **options))
    assert (model.inputs, model.optional_inputs, model.outputs) == (["data"], ["target"], ["head_output"])
    assert_close(model(IMAGES)[0], expected)
    assert_close(model(IMAGES, target=np.ones(5))[0], expected)


def test_a_label_that_an_output_needs_is_zeros_unless_given():
    loss = mx.sym.MakeLoss(mx.sym.pick(DATA, mx.sym.var("label").reshape(-1)))
    model = mx.Model.from_symbol(loss)
    assert model([[1, 2], [3, 4]])[0].tolist() == [1, 3]
    assert model([[1, 2], [3, 4], [5, 6]])[0].tolist() == [1, 3, 5]
    assert model([[1, 2], [3, 4]], label=[1, 0])[0].tolist() == [2, 3]


def test_a_saved_label_is_kept_and_used_where_it_fits():
    mx.Model.from_symbol(DATA + mx.sym.var("label"), {"label": [5, 6]}).save("net")
    assert [mx.Model("net")(values)[0].tolist() for values in ([1, 2], [1, 2, 3])] == [[6, 8], [1, 2, 3]]


def test_first_states_are_zeros_unless_given():
    net = mx.sym.Embedding(DATA, input_dim=9, output_dim=4)
    net = mx.sym.RNN(net, mode="lstm", state_size=5, num_layers=1, name="lstm")
    weights = save_model("net", net, data=(3, 2), lstm_state=(1, 2, 5), lstm_state_cell=(1, 2, 5))
    model = mx.Model("net")
    assert (model.inputs, model.optional_inputs) == (["data"], ["lstm_state", "lstm_state_cell"])
    for shape in [(3, 2), (2, 4), (3, 2), (9, 1)]:
        tokens, state = np.arange(np.prod(shape)).reshape(shape), np.ones((1, shape[1], 5))
        executor = net.simple_bind(data=shape)
        executor.copy_params_from({name: weights.arg_dict[name] for name in model.params})
        assert_close(model(tokens)[0], executor.forward(data=tokens)[0])
        assert_close(model(tokens, lstm_state=state)[0], executor.forward(lstm_state=state)[0])
        assert_close(model(tokens, state, -state)[0], executor.forward(lstm_state_cell=-state)[0])


def test_a_saved_state_serves_other_batch_sizes_if_it_is_alike_for_all_examples():
    model = mx.Model.from_symbol(DATA + mx.sym.var("begin_state"), {"begin_state": [[7, 8], [7, 8]]})
    assert model(np.zeros((3, 2)))[0].tolist() == [[7, 8]] * 3
    model.params["begin_state"][1] = 0
    assert model(np.zeros((2, 2)))[0].tolist() == [[7, 8], [0, 0]]
    with pytest.raises(mx.MXNetError, match=r"begin_state: .*\(2, 2\) and differs .* \(3, 2\)"):
        model(np.zeros((3, 2)))


def test_autograd_and_train_mode_change_nothing():
    net = mx.sym.Dropout(mx.sym.BatchNorm(DATA, name="norm"))
    expected = saved_scores(symbol=net)
    model, images = mx.Model("net"), mx.nd.array(IMAGES)
    images.attach_grad()
    mean = model.params["norm_moving_mean"].asnumpy()
    with mx.autograd.record():
        assert_close(model(images)[0], expected)
        (queued,) = model._queue([images], {})
        assert (mx.autograd.is_recording(), mx.autograd.is_training()) == (True, True)
    assert_array_equal(model.params["norm_moving_mean"], mean)
    with pytest.raises(mx.MXNetError, match="record"):
        queued.backward()


def test_inner_layers_need_only_their_own_weights():
    executor = save_model("net")
    arrays = {name: array for name, array in executor.arg_dict.items() if not name.startswith("dense")}
    internals = classifier().get_internals()
    inner = mx.sym.Group([internals["norm_output"], internals["conv_output"]]).simple_bind(data=IMAGES.shape)
    inner.copy_params_from(
        {name: arrays[name] for name in inner.arg_dict if name != "data"}, executor.aux_dict
    )
    layers = ["norm", "conv_output"]
    for model in (
        mx.Model("net", layers=layers),
        mx.Model.from_symbol(classifier(), arrays, executor.aux_dict, layers=layers),
    ):
        assert (model.outputs, model.optional_inputs) == (["norm_output", "conv_output"], [])
        for found, expected in zip(model(IMAGES), inner.forward(data=IMAGES), strict=True):
            assert_close(found, expected)
    assert mx.Model("net", layers="conv").params.keys() == {"conv_weight", "conv_bias"}


def test_inputs_have_an_order_and_any_names():
    a, b, c = (mx.sym.var(f"data{number}") for number in (10, 2, 1))
    assert mx.Model.from_symbol(a - b - c).inputs == ["data1", "data2", "data10"]
    model = mx.Model.from_symbol(mx.sym.var("self") - mx.sym.var("x:0"), inputs=["x:0"])
    assert model([1], [5])[0].tolist() == model(**{"self": [5], "x:0": [1]})[0].tolist() == [4]


def test_a_weight_can_be_an_input():
    net = mx.sym.FullyConnected(DATA, num_hidden=1, name="dense")
    model = mx.Model.from_symbol(net, {"dense_bias": [1]}, inputs=["data", "dense_weight"])
    assert model([[1, 2]], [[3, 4]])[0].tolist() == [[12]]
    assert model([[1, 2, 3]], [[3, 4, 5]])[0].tolist() == [[27]]


def test_weights_are_fitted_to_the_graph_and_writes_to_them_count():
    net = mx.sym.FullyConnected(mx.sym.var("data", dtype="float32"), num_hidden=2, name="dense")
    weight = mx.nd.array([[1, 2], [0, 0]], dtype="float16")
    params = {"arg:dense_weight": weight, "dense_bias": mx.nd.array([[0, 1]]).tostype("csr"), "old": [1]}
    model = mx.Model.from_symbol(net, params)
    assert_close(model([[1, 1]])[0], np.float32([[3, 1]]))
    weight *= 2
    assert_close(model([[1, 1]])[0], np.float32([[6, 1]]))


@pytest.mark.parametrize("name", ["weight", "begin_state"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_writes_to_borrowed_parameters_count(name, dtype):
    values = np.array([[1, 2]], dtype)
    net = mx.sym.var("data", dtype="float32") * mx.sym.var(name)
    model = mx.Model.from_symbol(net, {name: mx.nd.from_dlpack(values)})
    assert model([[1, 1]])[0].tolist() == [[1, 2]]
    values *= 2
    assert model([[1, 1]])[0].tolist() == [[2, 4]]


def test_shapes_that_depend_on_values_and_sparse_inputs():
    model = mx.Model.from_symbol(mx.sym.contrib.boolean_mask(DATA, DATA > 0))
    assert [model(values)[0].tolist() for values in ([1, -2, 3], [-1, 2, -3])] == [[1, 3], [2]]
    model = mx.Model.from_symbol(mx.sym.dot(DATA, mx.sym.var("w")), {"w": [[1], [2]]})
    assert model(mx.nd.array([[0, 3]]).tostype("csr"))[0].tolist() == [[6]]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model: model(), "the input data is missing"),
        (
            lambda model: model(image=IMAGES),
            "no input 'image'; its inputs are data, and optionally softmax_l",
        ),
        (lambda model: model(IMAGES, IMAGES), "too many inputs without names; the model takes data"),
        (lambda model: model(IMAGES, data=IMAGES), "the input data is given twice"),
        (lambda model: model(IMAGES[:, :1]), r"data of shape \(4, 1, 6, 8\).*conv_weight.*\(4, 3, 3, 3\)"),
        (lambda model: model(data=[[1], [2, 3]]), "input data: .* inhomogeneous"),
        (lambda model: model(IMAGES[0]), r"data of shape \(3, 6, 8\): conv "),
        (lambda model: mx.Model("nett"), "did you mean net?"),
        (lambda model: mx.Model(""), "path of the model is empty"),
        (lambda model: mx.Model("net", epoch=4), "no epoch 4; it has net-0000.params"),
        (lambda model: mx.Model("net", epoch=-1), "no epoch -1"),
        (lambda model: mx.Model("net", epoch=0, params_file="a"), "either"),
        (lambda model: mx.Model("net", params_file="a.params"), "a.params"),
        (lambda model: mx.Model("net", layers="pool"), "no layer 'pool'"),
        (lambda model: mx.Model("net", inputs="image"), "no argument 'image'"),
        (lambda model: model.save("net.onnx"), "an ONNX file needs the shape of the input data"),
    ],
)
def test_misuse_is_explained_before_and_after_a_good_call(misuse, message):
    expected = saved_scores()
    model = mx.Model("net")
    for _ in range(2):
        with pytest.raises(mx.MXNetError, match=message):
            misuse(model)
        assert_close(model(IMAGES)[0], expected)


def test_channels_in_the_last_axis_are_blamed_on_the_first_layer():
    net = mx.sym.Convolution(DATA, kernel=(3, 3), num_filter=2, name="first")
    save_model("net", mx.sym.Convolution(net, kernel=(3, 3), num_filter=2))
    with pytest.raises(mx.MXNetError, match=r"first_weight was saved with shape \(2, 3, 3, 3\)"):
        mx.Model("net")(IMAGES.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("value", [None, "text", {"data": IMAGES}, IMAGES * 1j])
def test_what_is_no_array_of_numbers_is_refused(value):
    model = mx.Model.from_symbol(mx.sym.var("other") + DATA)
    with pytest.raises(TypeError, match="input data: it must be an array of real numbers"):
        model(IMAGES, data=value)
    with pytest.raises(TypeError, match="input other: "):
        model(value, IMAGES)


@pytest.mark.parametrize("name", ["arg:dense_bias", "arg:conv_weight", "aux:norm_moving_var"])
def test_a_missing_weight_is_named_at_load(name):
    save_model("net")
    mx.nd.save("net-0000.params", {k: v for k, v in mx.nd.load("net-0000.params").items() if k != name})
    with pytest.raises(mx.MXNetError, match=f"net-0000.params: the parameters lack {name[4:]};"):
        mx.Model("net")
    Path("net-0000.params").unlink()
    with pytest.raises(mx.MXNetError, match=r"no parameters were found: .* conv_weight"):
        mx.Model("net")


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("out/new", ["new-0000.params", "new-symbol.json"]),
        ("out", ["model-0000.params", "model-symbol.json"]),
        ("out/a-symbol.json", ["a-0000.params", "a-symbol.json"]),
        ("out/a-0007.params", ["a-0007.params", "a-symbol.json"]),
        ("out/a.safetensors", ["a-symbol.json", "a.safetensors"]),
    ],
)
def test_what_is_saved_loads_from_the_same_path(path, files):
    Path("out").mkdir()
    for epoch in (0, 1):
        expected = saved_scores(epoch=epoch)
        mx.Model("net").save(path)
        assert sorted(os.listdir("out")) == files
        assert_close(mx.Model(path)(IMAGES)[0], expected)


def test_saving_loses_no_epoch_of_a_training_run():
    first, last = saved_scores(epoch=1), saved_scores(epoch=5)
    mx.Model("net", epoch=1).save("net")
    for epoch, expected in [(None, first), (6, first), (5, last), (1, first)]:
        assert_close(mx.Model("net", epoch=epoch)(IMAGES)[0], expected)


def test_a_failed_save_leaves_both_files():
    save_model("net")
    Path("net-0000.params").rename("net.safetensors")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    sparse = mx.Model.from_symbol(DATA * mx.sym.var("w"), {"w": mx.nd.ones((1, 1)).tostype("csr")})
    with pytest.raises(mx.MXNetError, match="cannot hold"):
        sparse.save("net")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_mxnet_runs_what_is_saved(mxnet, tmp_path):
    def predict(mx, prefix, images):
        module = mx.mod.Module.load(prefix, 0)
        module.bind([("data", images.shape)], for_training=False)
        return module.predict(images).asnumpy()

    expected = saved_scores()
    bare = {key[4:]: array for key, array in mx.nd.load("net-0000.params").items()}
    mx.Model.from_symbol(classifier(), bare).save("again")
    assert_close(mxnet(predict, str(tmp_path / "again"), IMAGES), expected)


def test_it_can_be_pickled():
    expected = saved_scores()
    assert_close(pickle.loads(pickle.dumps(mx.Model("net")))(IMAGES)[0], expected)

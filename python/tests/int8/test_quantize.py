"""Model.quantize and `mx quantize`."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import mx
import stored_int8
from onnx_files import floats, run_in_onnxruntime, steps_of, write_onnx

IMAGES, OTHER_IMAGES = floats(24, 3, 12, 12), floats(6, 3, 12, 12)
TOKENS = np.random.default_rng(0).integers(500, size=(16, 7))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_weights(net, shape):
    shapes, _, states = net.infer_shape(data=shape)
    params = {}
    for name, sizes in zip(net.list_arguments() + net.list_auxiliary_states(), shapes + states, strict=True):
        values = floats(*sizes, seed=len(params))
        if name not in ("data", "softmax_label"):
            params[name] = values / np.sqrt(np.prod(sizes[1:])) if sizes[1:] else 1 + values / 8
    return mx.Model.from_symbol(net, params)


def image_model():
    def layer(x, name, **more):
        x = mx.sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=16, name=name, **more)
        return mx.sym.BatchNorm(x, fix_gamma=name == "left", name=f"{name}_norm")

    x = mx.sym.Activation(layer(mx.sym.var("data"), "stem", no_bias=True), act_type="relu")
    x = mx.sym.Pooling(x, kernel=(2, 2), stride=(2, 2))
    x = mx.sym.relu(layer(x, "branch", num_group=16) + x)
    x = mx.sym.concat(*(mx.sym.clip(layer(x, name), 0, 6) for name in ("left", "right")))
    return with_weights(mx.sym.FullyConnected(x, num_hidden=10, name="scores"), (1, 3, 12, 12))


def text_model():
    x = mx.sym.Embedding(mx.sym.var("data"), input_dim=500, output_dim=48, name="words")
    x = mx.sym.FullyConnected(mx.sym.LayerNorm(x), num_hidden=64, flatten=False, name="hidden")
    return with_weights(mx.sym.FullyConnected(mx.sym.tanh(x), num_hidden=5, name="scores"), (1, 7))


def error_of(found, right):
    return np.linalg.norm(found - right) / np.linalg.norm(right)


def through_onnx(model, shape):
    model.save("float.onnx", {"data": shape})
    return mx.Model("float.onnx")


@pytest.mark.parametrize("is_onnx", [False, True])
def test_a_calibrated_model_is_close_and_has_no_float_layer(is_onnx):
    model = through_onnx(image_model(), (None, 3, 12, 12)) if is_onnx else image_model()
    small = model.quantize(IMAGES)
    report = small.quantization
    assert (small.inputs, small.outputs) == (model.inputs, model.outputs)
    assert len(report["int8_layers"]) == 5
    assert report["float32_layers"] == {}
    assert report["bytes_after"] == sum(array.asnumpy().nbytes for array in small.params.values())
    assert report["bytes_after"] < 0.3 * report["bytes_before"]
    assert 0 < error_of(small(OTHER_IMAGES)[0], model(OTHER_IMAGES)[0]) < 0.03
    steps = "\n".join(steps_of(small, data=(1, 3, 12, 12)))
    assert steps.count("_internal_integer_product") == 5
    assert not any(kernel in steps for kernel in ("convolve", "dequantize ", "rescale", "broadcast_add"))


def test_the_error_is_measured_on_every_fourth_example_which_does_not_calibrate():
    model, data = image_model(), IMAGES.copy()
    usual = model.quantize(data)
    data[3::4] *= 4
    small = model.quantize(data)
    np.testing.assert_array_equal(small(OTHER_IMAGES)[0], usual(OTHER_IMAGES)[0])
    report = small.quantization
    assert (report["calibration_batches"], report["test_batches"]) == (18, 6)
    expected = error_of(small(data[3::4])[0], model(data[3::4])[0])
    assert report["errors"] == {"scores_output": pytest.approx(expected, rel=1e-3)}
    assert expected > 0.1


@pytest.mark.parametrize(
    "form",
    [
        lambda x: {"data": x},
        mx.nd.array,
        lambda x: list(x[:, None]),
        lambda x: ({"data": y[None]} for y in x),
    ],
)
def test_data_may_be_examples_or_batches(form):
    model = image_model()
    np.testing.assert_array_equal(model.quantize(form(IMAGES))(IMAGES)[0], model.quantize(IMAGES)(IMAGES)[0])


def test_examples_come_in_the_batches_that_a_file_demands():
    assert (
        through_onnx(image_model(), (4, 3, 12, 12)).quantize(IMAGES).quantization["calibration_batches"] == 5
    )


@pytest.mark.parametrize("is_onnx", [False, True])
def test_without_data_each_row_gets_its_own_scale(is_onnx):
    model = through_onnx(text_model(), (None, 7)) if is_onnx else text_model()
    small = model.quantize()
    assert len(small.quantization["int8_layers"]) == 3
    assert small.quantization["errors"] == {}
    assert small.outputs == model.outputs
    assert 0 < error_of(small(TOKENS)[0], model(TOKENS)[0]) < 0.03
    np.testing.assert_allclose(small(TOKENS[:1])[0], small(TOKENS)[0][:1], atol=1e-6)
    assert "\n".join(steps_of(small, data=(2, 7))).count("_internal_integer_product") == 2


def test_dynamic_rows_may_be_zero_tiny_huge_or_not_finite():
    layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=20, no_bias=True)
    model = with_weights(layer, (1, 30))
    rows = floats(5, 30) * np.float32([[0], [1e-20], [1], [1e20], [np.nan]])
    (found,), (right,) = model.quantize()(rows), model(rows)
    assert not found[0].any()
    assert np.isnan(found[4]).all()
    assert all(error_of(found[row].astype("d"), right[row].astype("d")) < 0.03 for row in (1, 2, 3))


def test_convolutions_need_data_and_layers_can_be_excluded():
    model = image_model()
    assert model.quantize().quantization["int8_layers"] == ["scores"]
    assert "calibration" in model.quantize(IMAGES, dynamic=True).quantization["float32_layers"]["stem"]
    small = model.quantize(IMAGES, exclude=["branch", "scores"])
    assert small.quantization["int8_layers"] == ["stem", "left", "right"]
    assert error_of(small(OTHER_IMAGES)[0], model(OTHER_IMAGES)[0]) < 0.03
    with pytest.raises(mx.MXNetError, match="'stm' cannot be excluded"):
        model.quantize(IMAGES, exclude="stm")


def test_a_layer_that_spoils_the_result_stays_in_float32():
    # One input of the middle layer is huge and hardly counts, which leaves no levels for the others.
    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=32, name="first")
    x = mx.sym.FullyConnected(
        mx.sym.FullyConnected(x, num_hidden=32, name="middle"), num_hidden=8, name="last"
    )
    model, data = with_weights(x, (1, 16)), floats(40, 16)
    model.params["first_weight"][0] *= 500
    model.params["middle_weight"][:, 0] = 0
    report = model.quantize(data).quantization
    assert list(report["float32_layers"]) == ["middle"]
    assert report["errors"]["last_output"] < 0.05
    assert model.quantize(data, max_error=np.inf).quantization["errors"]["last_output"] > 0.2
    with pytest.raises(mx.MXNetError, match="no layer can be quantised with an error of at most 0"):
        model.quantize(data, max_error=0)


def test_the_error_is_measured_before_a_ranking_or_a_last_softmax():
    model = image_model()
    heads = mx.sym.Group([mx.sym.argsort(model.symbol), mx.sym.SoftmaxOutput(model.symbol, name="softmax")])
    small = mx.Model.from_symbol(heads, model.params).quantize(IMAGES)
    assert small.quantization["errors"] == model.quantize(IMAGES).quantization["errors"]
    assert small.optional_inputs == ["softmax_label"]


def test_a_layer_whose_result_is_also_read_unnormalised_keeps_it():
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=4)
    model = with_weights(mx.sym.Group([mx.sym.relu(mx.sym.BatchNorm(x)), x]), (1, 3, 12, 12))
    assert max(map(error_of, model.quantize(IMAGES)(IMAGES), model(IMAGES))) < 0.1


@pytest.mark.parametrize(
    ("make", "data", "trial"),
    [(image_model, IMAGES, OTHER_IMAGES), (text_model, None, TOKENS), (text_model, TOKENS, TOKENS)],
)
def test_it_is_saved_in_both_forms_and_onnx_runtime_runs_it(make, data, trial):
    small = make().quantize(data)
    small.save("small")
    small.save("small.onnx", {"data": (None, *trial.shape[1:])})
    onnx.checker.check_model("small.onnx", full_check=True)
    (expected,) = small(trial)
    for again in (mx.Model("small"), mx.Model("small.onnx"), pickle.loads(pickle.dumps(small))):
        np.testing.assert_allclose(again(trial)[0], expected, atol=1e-5)
    # Its fused kernels would saturate on AVX2.
    (theirs,) = run_in_onnxruntime("small.onnx", {"data": trial.astype("f")}, is_fused=False)
    assert error_of(theirs, expected) < 0.005
    assert run_in_onnxruntime("small.onnx", {"data": trial.astype("f")})[0].shape == expected.shape


def test_the_rounding_errors_of_a_channels_taps_cancel():
    layer = mx.sym.Convolution(mx.sym.var("data"), kernel=(5, 5), num_filter=20, name="layer")
    model = with_weights(layer, (1, 3, 12, 12))
    params = {name: array.asnumpy() for name, array in model.quantize(IMAGES).params.items()}
    levels = model.params["layer_weight"].asnumpy() / params["layer_weight_scale"].reshape(-1, 1, 1, 1)
    errors = params["layer_weight_int8"] - levels
    np.testing.assert_allclose(np.abs(levels).max(axis=(1, 2, 3)), 127, rtol=1e-6)
    assert np.abs(errors.sum(axis=(2, 3))).max() < 0.501 < np.abs(errors).max() < 1


@pytest.mark.parametrize("name", stored_int8.NAMES)
def test_stored_checkpoints_still_run(name):
    stored_int8.assert_same_results(name)


def test_an_input_that_nothing_reads_stays_and_whole_numbers_have_no_error():
    text = "g (float[N, 8] x, int64[N] types) => (int64[N, 8] y) { h = MatMul(x, w) y = Cast<to=7>(h) }"
    model = mx.Model(write_onnx("m.onnx", text, w=floats(8, 8)))
    small = model.quantize({"x": floats(9, 8), "types": np.arange(9)})
    assert small.inputs == ["x", "types"]
    assert small.quantization["errors"] == {}


def test_a_gemm_that_scales_its_bias_is_left_alone():
    text = "g (float[N, 8] x) => (float[N, 8] y) { h = Gemm<beta=3.0>(x, a, c) y = Gemm<alpha=2.0>(h, b, c) }"
    model = mx.Model(write_onnx("m.onnx", text, a=floats(8, 8), b=floats(8, 8, seed=1), c=floats(1, 8)))
    small = model.quantize()
    assert len(small.quantization["int8_layers"]) == 1
    assert error_of(small(floats(9, 8))[0], model(floats(9, 8))[0]) < 0.02


SPOILT = np.where(np.arange(24).reshape(-1, 1, 1, 1) == 7, np.inf, IMAGES)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "the data are empty"),
        (IMAGES[:0], "the input data is empty"),
        (IMAGES[:1], "at least two batches"),
        (SPOILT, "holds inf"),
        (list(SPOILT[:, None]), "batch 7 of the data: the input data holds inf"),
        (IMAGES * 1e37 * 8, "not finite"),
        (IMAGES[:, :2], r"cannot run on data of shape \(1, 2, 12, 12\)"),
        ({"pixels": IMAGES}, "no input 'pixels'"),
        ({}, "at least two batches|is missing"),
        ([{"data": IMAGES}, {"x": IMAGES}], "batch 1 of the data has other inputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_are_refused(data, message):
    with pytest.raises(mx.MXNetError, match=message):
        image_model().quantize(data)


def test_bad_models_are_refused():
    with pytest.raises(mx.MXNetError, match="has no convolution, dense layer or embedding"):
        image_model().quantize(IMAGES).quantize(IMAGES)
    model = text_model()
    model.params["hidden_weight"][2, 3] = np.nan
    with pytest.raises(mx.MXNetError, match="the weight of hidden: it holds nan"):
        model.quantize()


def test_progress_is_shown_when_asked_for(capsys):
    image_model().quantize(IMAGES)
    assert capsys.readouterr().err == ""
    image_model().quantize(IMAGES, progress=True)
    shown = capsys.readouterr().err
    assert "Calibrating" in shown
    assert "0/18" in shown
    assert "Testing" in shown


def test_the_command_reads_images_as_run_does(command):
    model = image_model()
    model.save("net")
    Path("photos/more").mkdir(parents=True)
    pixels = np.random.default_rng(0).integers(256, size=(9, 12, 12, 3), dtype="uint8")
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(f"photos/{'more/' * (number > 4)}{number}.png")
    arguments = "quantize net --data photos --scale 1/255 --exclude left -o q.onnx"
    assert command.json(f"{arguments} --shape None,3,12,12")["inputs"] == {"data": [1, 3, 12, 12]}
    out = command.text(arguments)
    for part in ("4 of 5 in int8", " kB -> ", " ms -> ", "on 2 samples not used", "left: it is excluded"):
        assert part in out
    data = pixels.transpose(0, 3, 1, 2).astype("f") * (1 / 255)
    np.testing.assert_allclose(
        mx.Model("q.onnx")(data)[0], model.quantize(data, exclude="left")(data)[0], atol=1e-5
    )


def test_the_command_takes_arrays_or_no_data(command):
    text_model().save("net")
    np.save("tokens.npy", TOKENS)
    np.savez("tokens.npz", data=TOKENS)
    for data in ("tokens.npy", "data=tokens.npy", "tokens.npz"):
        report = command.json(f"quantize net --data {data} --samples 8 -o q")
        assert (report["dynamic"], report["calibration_batches"], report["inputs"]) == (
            False,
            6,
            {"data": [1, 7]},
        )
    assert "on a random input" in command.text("quantize net --shape 1,7 -o q")
    assert "not measured; give --data or --shape" in command.text("quantize net -o q")
    assert mx.Model("q")(TOKENS)[0].shape == (16, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--data empty -o old", "holds no files"),
        ("--data none.npy -o old", "must hold real numbers, but has 0"),
        ("--data spoilt.npy -o old", "holds inf"),
        ("--data some -o old", "7.npy: it holds a value that is not finite"),
        ("--data narrow.npy -o old", "cannot run on data of shape"),
        ("--data narrow.npy --scale 2 -o old", "--scale is for images"),
        ("--data missing -o old", "missing"),
        ("--max-error -1 -o old", "max_error"),
        ("-o net", "is one of the inputs"),
        ("-o net-0005.params", "is one of the inputs"),
    ],
)
def test_a_failing_command_replaces_no_file(command, arguments, message):
    for prefix in ("net", "old"):
        image_model().save(prefix)
    for folder in ("empty", "some"):
        Path(folder).mkdir()
    files = {
        "none": IMAGES[:0],
        "spoilt": SPOILT,
        "narrow": IMAGES[:, :2],
        "some/6": SPOILT[6],
        "some/7": SPOILT[7],
    }
    for name, array in files.items():
        np.save(name, array)
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert message in command.error(f"quantize net {arguments}")
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before

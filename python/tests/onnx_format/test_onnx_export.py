"""Models written as ONNX give the same outputs in ONNX Runtime."""

import json
import math
from pathlib import Path

import numpy as np
import onnx
import pytest

import mx
from commands import save_model
from mx import sym
from onnx_files import assert_same_outputs, floats, run_in_onnxruntime, write_onnx

x = sym.var("x")
rows = x.reshape((0, 0, -1))
table = x.mean(axis=(2, 3))
ids = sym.abs(table * 9).floor()
counts = ids.min(axis=1).clip(0, 3)
regions = sym.concat(
    sym.floor(table.slice_axis(1, 0, 1) * 0),
    *(sym.abs(table.slice_axis(1, 0, 2)) + side for side in (0, 4)),
    dim=1,
)


def recurrent(mode, **settings):
    steps, passes = rows.transpose((1, 0, 2)).slice_axis(2, 0, 5), 4 if settings else 1
    first = sym.broadcast_axis(table.slice_axis(1, 0, 3).expand_dims(0), axis=0, size=passes)
    states = {"state": first} | ({"state_cell": first} if mode == "lstm" else {})
    return sym.RNN(
        steps, mode=mode, state_size=3, state_outputs=True, **states, **({"num_layers": 1} | settings)
    )


#: Of an `x` of shape (batch, 4, height, width), where all but the channels are dynamic.
DYNAMIC = {
    "convolutions": sym.Deconvolution(
        sym.Convolution(x, kernel=(3, 2), pad=(1, 0), dilate=(1, 2), num_filter=4, num_group=2),
        kernel=(3, 3),
        stride=(2, 2),
        pad=(1, 1),
        adj=(1, 0),
        num_filter=3,
    ),
    "pooling": [
        sym.Pooling(
            x,
            kernel=(size, size),
            stride=(2, 2),
            pad=(pad, pad),
            pool_type=kind,
            pooling_convention=convention,
        )
        for size, pad, kind, convention in (
            (3, 1, "avg", "full"),
            (2, 1, "max", "full"),
            (2, 0, "max", "full"),
            (3, 0, "max", "same"),
            (3, 1, "avg", "valid"),
        )
    ],
    "adaptive pooling": [sym.contrib.AdaptiveAvgPooling2D(x, output_size=size) for size in (1, (3, 5))],
    "resizing": [
        sym.UpSampling(x, scale=2, sample_type="nearest"),
        sym.UpSampling(x, sym.var("u_weight"), scale=3, sample_type="bilinear", num_filter=4),
        sym.contrib.BilinearResize2D(x, height=5, width=20),
        sym.contrib.BilinearResize2D(x, scale_height=1.5, scale_width=0.5, align_corners=False),
    ],
    "normalisations": [
        sym.BatchNorm(x),
        sym.BatchNorm(table, fix_gamma=False),
        sym.BatchNorm(x.transpose((0, 2, 3, 1)), axis=3),
        sym.LayerNorm(x, axis=1),
        sym.InstanceNorm(x),
        sym.LRN(x, nsize=3),
        sym.L2Normalization(table),
    ],
    "activations": [
        *(sym.LeakyReLU(x, act_type=kind) for kind in ("leaky", "prelu", "elu", "selu", "gelu")),
        *(sym.Activation(x, act_type=kind) for kind in ("softrelu", "softsign")),
        sym.hard_sigmoid(x),
        sym.LeakyReLU(table, act_type="prelu"),
        sym.Dropout(x),
    ],
    "arithmetic": [
        2 - x,
        1 / (x * x + 1),
        sym.maximum(x, 0.5) ** 1.5,
        x != 0,
        sym.where(table.sum(axis=1) > 0, table, -table),
        sym.broadcast_greater(x, x.slice_axis(1, 0, 1)),
        x.clip(-1, 0.5).astype("int32"),
        sym.add_n(x, x, x),
        sym.rsqrt(x.abs()),
    ],
    "softmax": [
        x.softmax(axis=1, temperature=2),
        x.log_softmax(),
        sym.SoftmaxOutput(x),
        sym.SoftmaxActivation(x, mode="channel"),
        sym.softmax(table, counts.astype("int32") + 1, use_length=True),
    ],
    "shapes": [
        x.reshape((-3, -2)),
        x.reshape((0, -4, 2, -1, 0, 0)),
        x.transpose(),
        x.swapaxes(1, 3),
        x.flatten(),
        x.tile((2, 1, 1, 1, 2)),
        x.repeat(2, axis=2),
        x.repeat(0, axis=1),
        x.flip(3),
        sym.stack(x, x, axis=-1),
        *x.split(4, squeeze_axis=True),
        x.zeros_like(),
        x.shape_array(),
        sym.broadcast_like(table.reshape((0, 0, 1, 1)), x),
        sym.pad(x, mode="reflect", pad_width=(0, 0, 0, 0, 1, 2, 3, 0)),
        sym.contrib.arange_like(x, axis=3, step=2),
    ],
    "slices": [
        x.slice((None, 1, -1), (None, None, 0), (1, 2, -2)),
        x.slice_axis(3, 1, -1),
        x.slice_like(x.slice_axis(2, 2, None), axes=(2,)),
        sym.Crop(x, x.slice((0, 0, 3, 1), (None,) * 4), center_crop=True),
        sym.Crop(x, h_w=(2, 3), offset=(1, 0)),
    ],
    "choices": [
        sym.Embedding(ids, input_dim=3, output_dim=2),
        x.take(ids, axis=1, mode="wrap"),
        table.pick(counts),
        sym.SequenceMask(rows, counts, use_sequence_length=True, axis=1, value=7),
        sym.gather_nd(x, sym.stack(ids * 0, ids.clip(0, 3))),
    ],
    "reductions": [
        x.sum(),
        x.max(axis=1, exclude=True),
        x.norm(axis=-1, keepdims=True),
        x.argmax(axis=1),
        x.argsort(axis=2),
        x.sort(),
        *x.topk(k=2, ret_typ="both"),
    ],
    "products": [
        sym.FullyConnected(x.transpose((0, 2, 3, 1)), num_hidden=3, flatten=False),
        sym.FullyConnected(table, num_hidden=2),
        sym.batch_dot(rows, rows, transpose_b=True),
        sym.dot(table, table, transpose_a=True),
    ],
    "regions": [
        sym.contrib.ROIAlign(x, regions, pooled_size=(2, 3), spatial_scale=0.9, aligned=aligned)
        for aligned in (False, True)
    ],
    "recurrent layers": [
        *(
            output
            for mode in ("lstm", "gru", "rnn_relu")
            for output in recurrent(mode, num_layers=2, bidirectional=True)
        ),
        *recurrent("rnn_tanh"),
    ],
}


def with_weights(symbol, saved=None, **shapes):
    arguments, _, states = symbol.infer_shape(**shapes)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    params = {}
    for name, shape in zip(names, arguments + states, strict=True):
        if name in (saved or {}):
            params[name] = saved[name]
        elif name not in shapes and "label" not in name:
            values = floats(*shape, seed=len(params)) * math.sqrt(
                1.3 / (math.prod(shape[1:]) if shape[1:] else 400)
            )
            params[name] = values + name.endswith(("gamma", "_var"))
    return mx.Model.from_symbol(symbol, params, inputs=[name for name in shapes if "label" not in name])


def check_export(model, path, shapes, calls, tolerance=1e-5):
    model.save(path, shapes)
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    for inputs in calls:
        assert_same_outputs(run_in_onnxruntime(path, inputs), model(**inputs), tolerance)


@pytest.mark.parametrize("name", DYNAMIC)
def test_operators_keep_their_axes_dynamic(name, tmp_path):
    parts = DYNAMIC[name]
    model = with_weights(sym.Group(parts) if isinstance(parts, list) else parts, x=(2, 4, 6, 7))
    calls = [{"x": floats(*shape)} for shape in ((2, 4, 6, 7), (5, 4, 9, 4))]
    check_export(model, tmp_path / "model.onnx", {"x": (None, 4, None, None)}, calls)
    assert_same_outputs(mx.Model(tmp_path / "model.onnx")(**calls[1]), model(**calls[1]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"id_index": 0, "topk": 30},
        {"id_index": 0, "background_id": 1, "valid_thresh": 0.3},
        {"id_index": 0, "force_suppress": True},
        {"in_format": "center", "out_format": "center"},
    ],
)
def test_suppression_keeps_the_same_rows(settings, tmp_path):
    def boxes(*shape):
        values = np.random.default_rng(0).random((*shape, 6), "f")
        values[..., 0] = np.floor(values[..., 0] * 4) - 1
        values[..., 1] = np.round(values[..., 1], 1)  # so that there are ties
        values[..., 4:] += 0.4
        return {"x": values}

    model = mx.Model.from_symbol(sym.contrib.box_nms(x, overlap_thresh=0.3, **settings))
    calls = [boxes(2, 3, 50), boxes(1, 3, 9), {"x": -np.ones((2, 3, 4, 6), "f")}]
    check_export(model, tmp_path / "model.onnx", {"x": (None, 3, None, 6)}, calls, tolerance=0)


@pytest.mark.parametrize(
    "settings",
    [{}, {"nms_topk": 9, "force_suppress": True, "threshold": 0.4}, {"background_id": 1, "nms_threshold": 0}],
)
def test_single_shot_detection_gives_the_same_rows(settings, tmp_path):
    anchors = sym.contrib.MultiBoxPrior(x, sizes=(0.5,))
    detections = sym.contrib.MultiBoxDetection(rows.softmax(axis=1), x.flatten(), anchors, **settings)
    calls = [{"x": floats(batch, 4, 5, 6)} for batch in (1, 3)]
    check_export(mx.Model.from_symbol(detections), tmp_path / "model.onnx", {"x": (None, 4, 5, 6)}, calls)


def test_a_state_is_zeros_unless_it_gets_a_shape(tmp_path):
    model = with_weights(
        sym.RNN(x, mode="gru", state_size=3, num_layers=1, name="gru"), x=(5, 2, 4), gru_state=(1, 2, 3)
    )
    model = mx.Model.from_symbol(model.symbol, model.params)
    check_export(
        model, tmp_path / "a.onnx", {"x": (None, None, 4)}, [{"x": floats(6, batch, 4)} for batch in (1, 3)]
    )
    shapes = {"x": (None, None, 4), "gru_state": (1, None, 3)}
    with pytest.raises(mx.MXNetError, match="found no sizes"):
        model.save(tmp_path / "b.onnx", shapes | {"x": (None, None, 5)})
    check_export(model, tmp_path / "b.onnx", shapes, [{"x": floats(6, 3, 4), "gru_state": floats(1, 3, 3)}])


def test_what_cannot_be_written_is_one_error_and_the_old_file_stays(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    model = mx.Model.from_symbol(
        sym.Group([sym.gammaln(x).relu(), sym.contrib.MultiBoxPrior(x), sym.erfinv(x)])
    )
    with pytest.raises(mx.MXNetError, match=r"(?s)MultiBoxPrior.*dynamic axis.*erfinv.*gammaln"):
        model.save(path, {"x": (1, 3, None, None)})
    for symbol, cause in (
        (x.astype("int32").sqrt(), "only for floats, not for int32"),
        (x.clip(1, 0), "a_min must not exceed a_max"),
        (sym.GroupNorm(table, output_mean_var=True), "only its first output"),
        (sym.UpSampling(x, sym.ones((1, 1, 2, 2)), scale=2, sample_type="nearest"), "keep their ratio"),
    ):
        with pytest.raises(mx.MXNetError, match=cause):
            with_weights(symbol, x=(1, 3, 4, 4)).save(path, {"x": (1, 3, None, None)})
    for shapes, cause in (
        ({}, "needs the shape of the input x"),
        ({"y": (1,)}, "no input 'y'"),
        ({"x": (1, 3)}, "do not fit"),
    ):
        with pytest.raises(mx.MXNetError, match=cause):
            model.save(path, shapes)
    with pytest.raises(mx.MXNetError, match="axis 0 of x cannot be dynamic"):
        mx.Model.from_symbol(x.reshape((6,))).save(path, {"x": (None, 3)})
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    "name",
    [
        "mtcnn-det2",
        "lffd-plate-small",
        "gluoncv-cifar-resnet20-v1",
        "lstm-ptb",
        "mobileface-id-v3",
        "mxnet-save-000800",
    ],
)
def test_published_models(models, name, tmp_path):
    entry = next(
        entry for entry in json.loads((models / "manifest.json").read_text()) if entry["name"] == name
    )
    saved = mx.nd.load(models / name / entry["params"]) if entry.get("params") else {}
    shapes = {key: tuple(shape) for key, shape in entry["inputs"].items()}
    symbol = sym.load(models / name / entry["symbol"])
    model = with_weights(
        symbol, {key.split(":")[-1]: value for key, value in saved.items() if "label" not in key}, **shapes
    )
    shapes = {key: shapes[key] for key in model.inputs}
    calls = [
        {key: np.abs(floats(times * shape[0], *shape[1:])) for key, shape in shapes.items()}
        for times in (1, 2)
    ]
    check_export(
        model,
        tmp_path / "model.onnx",
        {key: (None, *shape[1:]) for key, shape in shapes.items()},
        calls,
        1e-4,
    )


def test_the_command_converts_both_ways(command):
    save_model("net")
    assert "--shape data=SIZES" in command.error("convert net -o net.onnx")
    assert "must end in .onnx" in command.error("convert net -o other")
    result = command.json("convert net -o net.onnx --shape None,3,6,8")
    assert result["inputs"] == {"data": [2, 3, 6, 8]}
    assert result["differences"]["softmax_output"] < 1e-6
    operators = [node.op_type for node in onnx.load("net.onnx").graph.node]
    assert operators == ["Conv", "BatchNormalization", "Flatten", "Gemm", "Softmax", "Identity"]
    assert "one of the inputs" in command.error("convert net.onnx -o net.onnx")
    assert "Difference" in command.text("convert net.onnx -o back")
    assert Path("back-0000.params").exists()

    np.save("image.npy", floats(3, 6, 8))
    outputs = [
        command.json(f"run {name} -i image.npy")["results"][0]["outputs"] for name in ("net.onnx", "back")
    ]
    assert outputs[0] == outputs[1]
    assert (
        command.json("info net.onnx --shape 1,3,6,8")["multiply_adds"]
        == command.json("info net --shape 1,3,6,8")["multiply_adds"]
    )
    assert command.json("bench net.onnx --shape 1,3,6,8 --runs 1")["random_parameters"] == 0
    command.text("plot net.onnx -o net.dot")
    assert "Conv 3x3" in Path("net.dot").read_text()


def test_the_command_says_when_the_two_forms_differ(command):
    write_onnx("noise.onnx", "g (float[N] x) => (float[N] y) { y = RandomNormalLike(x) }")
    assert "more than rounding" in command.text("convert noise.onnx -o copy")

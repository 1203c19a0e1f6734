"""`mx info`, and MXSymbolSummarize behind it."""

import json
from pathlib import Path

import numpy as np
import pytest

import mx
from commands import classifier, save_model
from mx._summary import Summary

X, Y = mx.sym.var("x"), mx.sym.var("y")


def test_a_model(command):
    save_model("net")
    model = command.json("info net --shape data=2,3,6,8")
    assert [list(layer.values()) for layer in model["layers"]] == [
        ["conv", "Convolution", ["data"], [[2, 4, 4, 6]], 112, 2 * 96 * 27],
        ["norm", "BatchNorm", ["conv"], [[2, 4, 4, 6]], 8, 0],
        ["dense", "FullyConnected", ["norm"], [[2, 3]], 291, 2 * 96 * 3],
        ["softmax", "SoftmaxOutput", ["dense", "softmax_label"], [[2, 3]], 0, 0],
    ]
    assert [(value["name"], value["role"]) for value in model["inputs"]] == [
        ("data", "input"),
        ("softmax_label", "label"),
    ]
    assert (model["parameters"], model["auxiliary_values"], model["multiply_adds"]) == (411, 8, 5760)
    assert model["mxnet_version"] == "1.9.1"
    assert "conv Convolution 2x4x4x6 112 5,184" in " ".join(command.text("info net --shape 2x3x6x8").split())


def test_without_shapes_it_tells_what_it_can(command):
    save_model("net")
    model = command.json("info net")
    assert (model["parameters"], model["multiply_adds"], model["needs_shapes"]) == (411, None, ["data"])
    assert "--shape data=SIZES" in command.text("info net")


@pytest.mark.parametrize(
    ("symbol", "shapes", "expected"),
    [
        (mx.sym.Convolution(X, kernel=(3,), num_filter=6, num_group=2), [(2, 4, 9)], 2 * 6 * 7 * 2 * 3),
        (mx.sym.Deconvolution(X, kernel=(2, 2), stride=(2, 2), num_filter=5), [(1, 3, 4, 4)], 48 * 5 * 4),
        (mx.sym.contrib.DeformableConvolution(X, Y, kernel=(2, 2), num_filter=5), [(1, 3, 4, 4)], 45 * 12),
        (mx.sym.FullyConnected(X, num_hidden=7, flatten=False), [(2, 3, 5)], 2 * 3 * 5 * 7),
        (mx.sym.dot(X, Y, transpose_a=True), [(5, 3), (5, 7)], 3 * 5 * 7),
        (mx.sym.batch_dot(X, Y, transpose_b=True), [(2, 3, 5), (2, 7, 5)], 2 * 3 * 5 * 7),
        (mx.sym.linalg.gemm2(X, Y), [(2, 3, 5), (2, 5, 7)], 2 * 3 * 5 * 7),
        (mx.sym.RNN(X, mode="lstm", state_size=7, num_layers=1), [(2, 3, 5)], 6 * 4 * 7 * (5 + 7)),
        (
            mx.sym.RNN(X, mode="gru", state_size=7, num_layers=1, bidirectional=True),
            [(2, 3, 5)],
            12 * 21 * 12,
        ),
        (mx.sym.contrib.interleaved_matmul_selfatt_qk(X, heads=2), [(5, 3, 42)], 6 * 5 * 5 * 7),
        (mx.sym.contrib.interleaved_matmul_encdec_valatt(X, Y, heads=2), [(5, 3, 28), (6, 4, 5)], 6 * 20 * 7),
        (
            mx.sym.contrib.foreach(lambda row, state: (mx.sym.dot(row, Y), state), X, [])[0],
            [(2, 3, 5), (5, 7)],
            210,
        ),
        (mx.sym.exp(X), [(4,)], 0),
    ],
)
def test_multiply_adds(symbol, shapes, expected):
    assert Summary(symbol.tojson(), dict(zip("xy", shapes, strict=False))).multiply_adds() == (expected, 0)


def test_a_shared_weight_counts_once():
    net = X
    for _ in range(2):
        net = mx.sym.FullyConnected(net, Y, num_hidden=4, no_bias=True)
    summary = Summary(net.tojson(), {"x": (1, 4)})
    assert ([layer["parameters"] for layer in summary.layers], summary.element_count("parameter")) == (
        [16, 0],
        16,
    )


def test_all_missing_operators_are_named_and_the_rest_is_described(command):
    save_model("net")
    graph = json.loads(classifier().tojson())
    last = len(graph["nodes"]) - 1
    added = [
        ("_CrossDeviceCopy", {}),
        ("Mine", {}),
        ("Mine", {}),
        ("Custom", {"op_type": "unheard_of"}),
        ("Activation", {"act_type": "odd"}),
    ]
    for number, (op, attributes) in enumerate(added):
        inputs = [[last + number, 2 * (number > 0), 0]]
        graph["nodes"].append({"op": op, "name": f"new:{number}", "attrs": attributes, "inputs": inputs})
    Path("net-symbol.json").write_text(json.dumps(graph | {"heads": [[last + 5, 0, 0]]}))
    model = command.json("info net --shape 2,3,6,8")
    missing = model["missing_operators"]
    assert [(each["operator"], each["layers"]) for each in missing] == [
        ("_CrossDeviceCopy", 1),
        ("Mine", 2),
        ("Custom", 1),
        ("Activation", 1),
    ]
    for each, word in zip(missing, ("machinery", "plugin", "unheard_of", "odd"), strict=True):
        assert word in each["reason"]
        assert "new:" not in each["reason"]
    assert (model["parameters"], model["multiply_adds"], model["uncounted_layers"]) == (411, 5760, 5)
    assert "machinery" in command.text("info net")
    assert "_CrossDeviceCopy, Mine, Custom, Activation" in command.error("bench net")


@pytest.mark.parametrize(
    "content", [b"", b"{}", b"\xff\xfe", b'{"nodes": [], "heads": []}\0x', b'{"nodes": [1]}']
)
def test_a_broken_symbol_file_is_named(command, content):
    Path("net-symbol.json").write_bytes(content)
    assert "net-symbol.json: " in command.error("info net")


@pytest.mark.parametrize("name", ["a.params", "a.npz", "a.safetensors"])
def test_arrays(command, name):
    mx.nd.save(name, {"w": mx.nd.ones((2, 3), dtype="float16")})
    assert command.json(f"info {name}")["arrays"] == [
        {"name": "w", "shape": [2, 3], "dtype": "float16", "storage": "default"}
    ]
    assert "1 array with 6 values" in command.text(f"info {name}")


def test_records(command):
    with mx.recordio.MXRecordIO("a.rec", "w") as file:
        for label in (3, 7):
            file.write(mx.recordio.pack_img((0, label, 0, 0), np.zeros((4, 5, 3), np.uint8)))
        file.write(b"no image")
    found = command.json("info a.rec")
    assert (found["records"], found["images"], found["label_range"]) == (3, {"JPEG": 2}, [3, 7])
    assert "4x5x3" in command.text("info a.rec")
    Path("a.rec").write_bytes(Path("a.rec").read_bytes()[:-20])
    assert "a.rec" in command.error("info a.rec")


def test_the_install(command):
    install = command.json("info")
    assert install["version"] == mx.__version__
    assert (install["instruction_set"] != "baseline") == mx.runtime.Features().is_enabled("CPU_AVX2")
    assert install["threads"] >= 1
    assert f"numpy {np.__version__}" in command.text("info")


def test_published_models(command, models):
    for entry in json.loads((models / "manifest.json").read_text()):
        if "symbol" not in entry:
            continue
        shapes = {name: shape for name, shape in entry["inputs"].items() if "label" not in name}
        options = " ".join(f"--shape '{name}={shape}'" for name, shape in shapes.items())
        model = command.json(f"info '{models / entry['name']}' {options}")
        assert Path(model["params"] or "").name == entry.get("params", "")
        assert {value["name"] for value in model["inputs"] if value["role"] == "input"} == set(shapes)
        assert (model["needs_shapes"], model["uncounted_layers"], model["missing_parameters"]) == ([], 0, [])

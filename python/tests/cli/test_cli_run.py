"""`mx run`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mx
from commands import save_model
from mx._image_files import encode_image
from pictures import with_orientation

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
PLANES = PIXELS.transpose(2, 0, 1)[None].astype(np.float32)
DATA = mx.sym.var("data")


def write_picture(path, pixels=PIXELS):
    Path(path).write_bytes(encode_image(pixels, ".png", 1))


def output_of(command, options):
    command.text(f"run net {options} -o out.npy")
    return np.load("out.npy")


@pytest.mark.parametrize(
    "values", [PLANES, PLANES[0], PLANES.astype(">i2"), np.asfortranarray(PLANES, float)]
)
def test_arrays_give_the_executors_outputs(command, values):
    expected = save_model("net").forward(data=PLANES / 1)[0].asnumpy()
    np.save("a=b.npy", values)
    for source in ("a=b.npy", "data=a=b.npy"):
        np.testing.assert_allclose(output_of(command, f"-i {source}"), expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("name", ["net-0000.params", "net.safetensors", "net-0003.npz"])
def test_parameters_need_no_prefixes_and_may_hold_more(command, name):
    executor = save_model("net")
    Path("net-0000.params").unlink()
    extra = {"data": mx.nd.ones((32, 3, 6, 8)), "softmax_label": mx.nd.ones(32), "old": mx.nd.ones(1)}
    mx.nd.save(
        name,
        executor.arg_dict | executor.aux_dict | extra | {"conv_bias": executor.arg_dict["conv_bias"][None]},
    )
    np.save("x.npy", PLANES / 255)
    expected = executor.forward(data=PLANES / 255)[0].asnumpy()
    np.testing.assert_allclose(output_of(command, "-i x.npy"), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", PLANES),
        ("--bgr --mean 1,2,3", PLANES[:, ::-1] - np.reshape([1, 2, 3], (3, 1, 1))),
        ("--scale 1/255 --mean 0.5 --std 1,2,4", (PLANES / 255 - 0.5) / np.reshape([1, 2, 4], (3, 1, 1))),
        ("--mean mean.nd", PLANES / 2),
        ("--mean mean.nd --crop 4x2", PLANES[..., 2:4, 2:6] / 2),
        ("--mean three.npy", PLANES - np.reshape([1, 2, 3], (3, 1, 1))),
        ("--crop 4x2", PLANES[..., 2:4, 2:6]),
        ("--resize 3", PLANES.reshape(1, 3, 3, 2, 4, 2).mean((3, 5))),
        ("--resize 2x3", PLANES.reshape(1, 3, 3, 2, 2, 4).mean((3, 5))),
        ("--shape 1,3,3,2", PLANES.reshape(1, 3, 3, 2, 2, 4).mean((3, 5))),
        ("--layout NHWC", PIXELS[None]),
        ("--grey", (PIXELS @ [0.299, 0.587, 0.114])[None, None]),
    ],
)
def test_images(command, options, expected):
    mx.sym.identity(DATA).save("net-symbol.json")
    mx.nd.save("mean.nd", {"mean_img": mx.nd.array(PLANES[0] / 2)})
    np.save("three.npy", [1.0, 2.0, 3.0])
    write_picture("x.png")
    is_rounded = any(word in options for word in ("resize", "shape", "grey"))
    found = output_of(command, f"-i x.png {options}")
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=1 if is_rounded else 1e-6)


@pytest.mark.parametrize(
    ("shape", "layout", "options"),
    [((1, 1, 6, 8), "NCHW", "--grey"), ((1, 6, 8, 3), "NHWC", "--layout NHWC")],
)
def test_an_image_is_read_in_the_way_that_fits_the_weights(command, shape, layout, options):
    save_model("net", mx.sym.Convolution(DATA, kernel=(1, 1), num_filter=2, layout=layout), data=shape)
    write_picture("x.png")
    np.testing.assert_array_equal(output_of(command, "-i x.png"), output_of(command, f"-i x.png {options}"))


def test_a_photo_is_turned_upright(command):
    mx.sym.identity(DATA).save("net-symbol.json")
    Path("x.jpg").write_bytes(with_orientation(encode_image(PIXELS, ".jpg", 95), 6, at=20))
    assert output_of(command, "-i x.jpg").shape == (1, 3, 8, 6)


def test_the_reading_that_gets_furthest_is_blamed(command):
    save_model("net", data=(1, 1, 5, 5))
    write_picture("x.png")
    assert "data of shape 1x1x6x8 does not fit: dense_weight" in command.error("run net -i x.png")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_top_classes(command, encoding):
    Path("net-symbol.json").write_text(mx.sym.identity(DATA).tojson(), encoding)
    np.save("x.npy", np.log([[0.2, 0.1, 0.7], [0.5, 0.3, 0.2]]))
    Path("synset.txt").write_bytes("n01 tench, Tinca\r\nn02 é\r\nn03 cat\r\n\r\n".encode(encoding))
    printed = command.text("run net -i x.npy --labels synset.txt --top 2 --softmax").splitlines()[2:]
    assert [" ".join(line.split()) for line in printed] == [
        "[0] 0.7000 2 n03 cat",
        "0.2000 0 n01 tench, Tinca",
        "[1] 0.5000 0 n01 tench, Tinca",
        "0.3000 1 n02 é",
    ]
    for other, label in [("cp932", "猫"), ("cp1251", "кот"), ("cp1252", "é")]:
        Path("synset.txt").write_text(f"a\n{label}\nc\n", other)
        assert "synset.txt, line 2: this is not valid UTF-8" in command.error(
            "run net -i x.npy --labels synset.txt"
        )
    Path("synset.txt").write_text("a\nb\nc", "utf-16-le")
    assert "without a byte-order mark" in command.error("run net -i x.npy --labels synset.txt")
    Path("synset.txt").write_text("a\nb\n")
    assert "has 2 labels, but the outputs are 2x3" in command.error("run net -i x.npy --labels synset.txt")


def test_json_has_null_for_nan(command):
    mx.sym.log(DATA).save("net-symbol.json")
    np.save("x.npy", [[-1, 1]])
    assert command.json("run net -i x.npy")["results"][0]["outputs"][0]["values"] == [None, 0]


def test_a_bad_file_does_not_stop_a_folder(command):
    expected = save_model("net").forward(data=PLANES)[0].asnumpy()
    Path("in/deep").mkdir(parents=True)
    Path("in/a.jpg").write_bytes(b"\xff\xd8 broken")
    Path("in/notes.txt").write_text("")
    write_picture("in/b.png", PIXELS[:4])
    write_picture("in/c.PNG")
    np.save("in/deep/c.npy", PLANES)
    np.save("in/e.npy", np.array(["text"]))
    status, out, err = command.call("run net -i in -o out --json")
    assert status == 1
    assert ["error" in result for result in json.loads(out)["results"]] == [True, True, False, False, True]
    for line, words in zip(
        err.splitlines(), ("in/a.jpg", "in/b.png: data of shape 1x3x4x8", "in/e.npy"), strict=True
    ):
        assert words in line
    for name in ("c.PNG", "deep/c.npy"):
        with np.load(f"out/{name}.npz") as saved:
            np.testing.assert_allclose(saved["softmax_output"], expected, rtol=1e-3, atol=1e-6)


def test_inputs_are_never_overwritten(command):
    save_model("net")
    np.save("x.npy", PLANES)
    Path("link.npy").symlink_to("x.npy")
    for target in ("x.npy", "link.npy", "./net-0000.params"):
        assert "not overwritten" in command.error(f"run net -i x.npy -o {target}")
    np.testing.assert_array_equal(np.load("x.npy"), PLANES)


def test_image_options_are_not_ignored_for_arrays(command):
    save_model("net")
    np.save("x.npy", PLANES)
    assert "--mean is for images" in command.error("run net -i x.npy --mean 3")


def test_several_inputs_and_outputs(command):
    a, b = mx.sym.var("a"), mx.sym.var("b")
    mx.sym.Group([mx.sym.elemwise_add(a, b, name="y"), mx.sym.elemwise_sub(a, b, name="y")]).save("net.json")
    np.save("a.npy", [5, 7])
    np.save("b.npy", [1, 2])
    command.text("run net -i a=a.npy -i b=b.npy -o out.params")
    saved = {name: array.tolist() for name, array in mx.nd.load("out.params").items()}
    assert saved == {"y_output_0": [6, 9], "y_output_1": [4, 5]}
    assert "inputs are a, b" in command.error("run net -i a.npy")
    assert "add --input b=FILE" in command.error("run net -i a=a.npy")
    assert "use .npz" in command.error("run net -i a=a.npy -i b=b.npy -o out.npy")


def test_tokens_with_states_and_a_reshaped_label(command):
    net = mx.sym.Embedding(DATA, input_dim=9, output_dim=4)
    net = mx.sym.RNN(net, mode="lstm", state_size=5, num_layers=1, name="lstm").reshape((-1, 5))
    net = mx.sym.SoftmaxOutput(net, mx.sym.var("target").reshape((-1,)))
    shapes = {"data": (3, 2), "target": (3, 2), "lstm_state": (1, 2, 5), "lstm_state_cell": (1, 2, 5)}
    tokens = np.arange(6).reshape(3, 2)
    expected = save_model("net", net, **shapes).forward(data=tokens)[0].asnumpy()
    np.save("x.npy", tokens)
    np.testing.assert_allclose(output_of(command, "-i x.npy"), expected, rtol=1e-5)
    assert "zeros: lstm_state, lstm_state_cell, target\n" in command.text("run net -i x.npy")


def test_large_integers_are_not_rounded(command):
    mx.sym.cast(DATA, dtype="int64").save("net.json")
    np.save("x.npy", [2**40 + 1])
    assert output_of(command, "-i x.npy").tolist() == [2**40 + 1]


def test_float16_follows_from_the_parameters(command):
    expected = save_model("net", type_dict={"data": "float16"}).forward(data=PLANES / 255)[0].asnumpy()
    np.save("x.npy", PLANES / 255)
    found = output_of(command, "-i x.npy")
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, expected, rtol=1e-2)


def test_bfloat16_is_converted_on_the_way_in_and_out(command):
    mx.sym.FullyConnected(DATA, num_hidden=2, no_bias=True, name="dense").save("net-symbol.json")
    mx.nd.save("net.safetensors", {"dense_weight": mx.nd.array([[1, 2], [3, 4]]).astype("bfloat16")})
    np.save("x.npy", [[0.5, 0.25]])
    assert output_of(command, "-i x.npy").tolist() == [[1, 2.5]]


@pytest.mark.parametrize("value", [0.5, 256, -1, np.nan])
def test_an_integer_input_refuses_what_it_cannot_hold(command, value):
    mx.sym.identity(mx.sym.var("data", dtype="uint8")).save("net.json")
    np.save("x.npy", [3.0, 255.0])
    assert output_of(command, "-i x.npy").tolist() == [3, 255]
    np.save("x.npy", [3, value])
    assert f"input data: uint8 cannot hold {value}" in command.error("run net -i x.npy")


def test_a_grey_picture_in_an_array_needs_no_axis_of_channels(command):
    expected = save_model("net", data=(1, 1, 6, 8)).forward(data=PLANES[:, :1] / 255)[0].asnumpy()
    np.save("x.npy", PLANES[0, 0] / 255)
    np.testing.assert_allclose(output_of(command, "-i x.npy"), expected, rtol=1e-4)


def test_it_says_which_parameters_it_chose(command):
    for epoch in (3, 12):
        save_model("net", epoch=epoch)
    np.save("x.npy", PLANES)
    assert command.text("run net -i x.npy").startswith("Parameters: net-0012.params\n")
    assert command.json("run net -i x.npy --epoch 3")["params"] == "net-0003.params"


@pytest.mark.parametrize(
    ("values", "options", "is_ranked"),
    [
        ([[0.3, 0.7]], "", True),
        ([np.arange(17.0)], "", True),
        ([[-0.2, 0.1, 0.4, 0.3]], "", False),
        (np.arange(17.0), "", False),
        ([[-0.2, 0.1]], "--softmax", True),
        ([[-0.2, 0.1]], "--top 1", True),
    ],
)
def test_only_scores_are_ranked_unasked(command, values, options, is_ranked):
    mx.sym.identity(DATA).save("net.json")
    np.save("x.npy", values)
    assert ("top" in command.json(f"run net -i x.npy {options}")["results"][0]["outputs"][0]) == is_ranked


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "n1\ttea\nn2\tcafé\n".encode()),
        ("a.json", '["n1 tea", "n2 café"]'.encode()),
        ("a.json", '{"1": ["n2", "café"], "0": ["n1", "tea"]}'.encode()),
    ],
)
def test_labels_as_people_have_them(command, name, content):
    mx.sym.identity(DATA).save("net.json")
    np.save("x.npy", [[0.3, 0.7]])
    Path(name).write_bytes(content)
    (ranking,) = command.json(f"run net -i x.npy --labels {name}")["results"][0]["outputs"][0]["top"]
    assert [best["label"] for best in ranking] == ["n2 café", "n1 tea"]


def test_labels_that_the_locale_cannot_show_are_escaped(tmp_path):
    mx.sym.identity(DATA).save(tmp_path / "net.json")
    np.save(tmp_path / "x.npy", [[0.3, 0.7]])
    (tmp_path / "labels").write_text("tea\ncafé", "utf-8")
    line = [sys.executable, "-m", "mx", "run", "net", "-i", "x.npy", "--labels", "labels"]
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}
    assert rb"caf\xe9" in subprocess.check_output(line, cwd=tmp_path, env=os.environ | locale)


def test_nothing_in_a_folder_or_about_it_passes_unnoticed(command):
    save_model("net")
    Path("in").mkdir()
    write_picture("in/a.png")
    assert "use --json > all.json" in command.error("run net -i in -o all.json")
    assert "mean.nd: No such file" in command.error("run net -i in --mean mean.nd")
    Path("in/b.bmp").write_bytes(b"BM" + bytes(60))
    assert "in/b.bmp" in command.error("run net -i in")


def test_a_state_saved_for_another_batch_size_is_kept_or_refused(command):
    (DATA + mx.sym.var("begin_state")).save("net-symbol.json")
    np.save("x.npy", np.zeros((3, 2)))
    mx.nd.save("net-0000.params", {"arg:begin_state": mx.nd.array([[7, 8], [7, 8]])})
    assert output_of(command, "-i data=x.npy").tolist() == [[7, 8]] * 3
    mx.nd.save("net-0000.params", {"arg:begin_state": mx.nd.array([[7, 8], [1, 2]])})
    assert "begin_state: it was saved with shape" in command.error("run net -i data=x.npy")
    assert not output_of(command, "-i data=x.npy -i begin_state=x.npy").any()


def test_an_input_of_floats_does_not_round_integers(command):
    mx.sym.identity(mx.sym.var("data", dtype="float32")).save("net.json")
    np.save("x.npy", [2**24 + 1])
    assert "float32 cannot hold 16777217" in command.error("run net -i x.npy")

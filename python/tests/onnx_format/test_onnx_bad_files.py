"""Files that are damaged, hostile, or beyond libmx."""

import os

import numpy as np
import onnx
import pytest

import mx
from onnx_files import floats, onnx_model, write_onnx

PRODUCT = "g (float[N, 4] x) => (float[N, 300] y) { y = MatMul(x, w) }"
LACKING = """g (float[N] x, string[N] words) => (float[N] y) { a = local.Mystery(x) b = local.Mystery(a)
    c = Cast<to = 4>(b) d = CumProd(c, words) y = Relu<novelty = 1>(d) }"""


def refusal(path, model=None):
    if model is not None:
        path.write_bytes(model.SerializeToString())
    with pytest.raises(mx.MXNetError) as caught:
        mx.Model(path)
    return str(caught.value)


def test_one_error_lists_all_that_is_missing(tmp_path):
    message = refusal(tmp_path / "model.onnx", onnx_model(LACKING))
    for part in ("local.Mystery (2x)", "CumProd (1x)", "dtype uint16", "dtype string", "novelty"):
        assert part in message


def test_info_describes_a_file_that_cannot_run(command):
    write_onnx("model.onnx", LACKING)
    described = command.json("info model.onnx")
    assert {"local.Mystery", "CumProd", "Cast"} < {
        entry["operator"] for entry in described["missing_operators"]
    }
    assert "libmx lacks this operator" in command.text("info model.onnx")
    assert "CumProd" in command.error("bench model.onnx --shape x=3")


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    whole = onnx_model(PRODUCT, w=floats(4, 3)).SerializeToString()
    last_opset = whole.rindex(b"B\t")  # which the graph does not use
    for length in range(last_opset):
        (tmp_path / "model.onnx").write_bytes(whole[:length])
        assert "model.onnx" in refusal(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"<html>", "HTML"),
        (b"\xff" * 99, "damaged"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    assert cause in refusal(tmp_path / "model.onnx")


@pytest.mark.parametrize("shape", [(1 << 20, 1 << 20), (1 << 40, 1 << 40), (-4, -300), (1,) * 40])
@pytest.mark.parametrize("is_listed", [False, True])
def test_sizes_are_checked_before_anything_is_allocated(tmp_path, shape, is_listed):
    model = onnx_model(PRODUCT, w=floats(4, 300))
    weight = model.graph.initializer[0]
    weight.dims[:] = shape
    if is_listed:
        weight.ClearField("raw_data")
        weight.float_data[:] = range(1200)
    assert "memory" not in refusal(tmp_path / "model.onnx", model)


@pytest.mark.parametrize("opset", [6, 99])
def test_an_unknown_opset_is_refused(tmp_path, opset):
    assert f"opset {opset}, but libmx reads opsets 7 to" in refusal(
        tmp_path / "model.onnx", onnx_model(PRODUCT, opset, w=floats(4, 3))
    )


def test_a_value_that_nothing_makes_is_named(tmp_path):
    assert "uses 'w'" in refusal(tmp_path / "model.onnx", onnx_model(PRODUCT))


def test_functions_have_limits(tmp_path):
    graph, header = (
        "g (float[N] x) => (float[N] y) { y = local.f0(x) }",
        '<domain: "local", opset_import: ["": 18]>',
    )
    endless = f"{graph} {header} f0 (a) => (b) {{ b = local.f0(a) }}"
    assert "nested more than 16 deep" in refusal(tmp_path / "model.onnx", onnx_model(endless))
    doubling = "".join(
        f"{header} f{n} (a) => (c) {{ b = local.f{n + 1}(a) c = local.f{n + 1}(b) }}" for n in range(15)
    )
    doubling += f"{header} f15 (a) => ({'b' * 9999}) {{ {'b' * 9999} = Neg(a) }}"
    assert "more than 256 MiB" in refusal(tmp_path / "model.onnx", onnx_model(graph + doubling))


def test_a_branch_cannot_give_an_input_that_the_call_leaves_out(tmp_path):
    text = """
        g (bool x) => (float y) { y = local.f(x) }
        <domain: "local", opset_import: ["": 18]>
        f (c, a) => (b) { b = If(c) <then_branch = t () => (a) {}, else_branch = e () => (a) {}> }
    """
    assert "'a', which the call leaves out" in refusal(tmp_path / "model.onnx", onnx_model(text))


@pytest.fixture
def external(tmp_path):
    """Its data is in folder/weights.bin."""
    (tmp_path / "folder").mkdir()
    model, path = onnx_model(PRODUCT, w=floats(4, 300)), tmp_path / "folder" / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path, onnx.load(path, load_external_data=False)


def set_entry(model, key, value):
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == key).value = str(value)


def test_external_data_is_read_also_through_the_links_of_a_download_cache(external, tmp_path):
    path, _ = external
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(f"../folder/{name}")
    for each in (path, tmp_path / "snapshot" / "model.onnx"):
        np.testing.assert_array_equal(mx.Model(each).params["w"], floats(4, 300))


def test_external_data_stays_within_the_folder(external, tmp_path):
    path, model = external
    (path.parent / "weights.bin").rename(tmp_path / "secret")
    (path.parent / "link").symlink_to("../secret")
    (path.parent / "up").symlink_to("..")
    for location in ("../secret", tmp_path / "secret", "link", "up/secret", "a/../../secret"):
        set_entry(model, "location", location)
        assert "outside the model's folder" in refusal(path, model)


def test_external_data_must_be_a_file_that_holds_it(external):
    path, model = external
    for offset in (1, -1, 1 << 62):
        set_entry(model, "offset", offset)
        assert "has 4800 bytes" in refusal(path, model)
    os.mkfifo(path.parent / "pipe")
    for location in ("pipe", "absent", "."):
        set_entry(model, "location", location)
        assert "no such file" in refusal(path, model)

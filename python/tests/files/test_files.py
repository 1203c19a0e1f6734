"""Array files and symbol JSON: every generation, exchange with MXNet, damage, and failed saves."""

import io
import json
import pickle
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mx
from scripts import piped, run

FIXTURES = Path(__file__).parents[1] / "fixtures"
DTYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]  # in order of code
V1, V2, V3 = (struct.pack("<I", 0xF993FAC8 + version) for version in range(3))
VALUES = np.array([[0, 0, 0], [1, 0, 2]], np.float32)
NOTHING = np.zeros(0, np.float32)


def i32(*values):
    return struct.pack(f"<{len(values)}i", *values)


def i64(*values):
    return struct.pack(f"<{len(values)}q", *values)


def shape(*sizes):
    return i32(len(sizes)) + i64(*sizes)


def body(values):
    """The context, which is gpu(3), the dtype and the elements."""
    return i32(2, 3, DTYPES.index(values.dtype.name)) + values.tobytes()


def sparse(storage, values, *indices):
    head = V2 + i32(storage) + shape(*values.shape) + shape(2, 3) + i32(1, 0, 0)
    types = b"".join(i32(6) + shape(len(index)) for index in indices)
    return head + types + values.tobytes() + b"".join(i64(*index) for index in indices)


def array_list(records, names=()):
    named = b"".join(i64(len(name)) + name for name in names)
    return i64(0x112, 0, len(records)) + b"".join(records) + i64(len(names)) + named


def numpy_file(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


def assert_holds(loaded, expected):
    assert type(loaded) is type(expected)
    assert len(loaded) == len(expected)
    for key in expected if isinstance(expected, dict) else range(len(expected)):
        assert_array_equal(loaded[key].asnumpy(), expected[key], strict=True)


RECORDS = {
    "V0": (i32(2, 2, 3) + body(VALUES), VALUES),
    "V1": (V1 + shape(2, 3) + body(VALUES), VALUES),
    "V2": (V2 + i32(0) + shape(2, 3) + body(VALUES), VALUES),
    "V3": (V3 + i32(0) + shape(2, 3) + body(VALUES), VALUES),
    "scalar": (V3 + i32(0) + shape() + body(np.int64(7)), np.int64(7)),
    "empty": (V3 + i32(0) + shape(0, 3) + body(NOTHING), VALUES[:0]),
    "row_sparse": (sparse(1, VALUES[1:], [1]), VALUES),
    "csr": (sparse(2, np.float32([1, 2]), [0, 0, 2], [0, 2]), VALUES),
    "unsorted csr with a repeat": (sparse(2, np.float32([9, 1, 2]), [0, 0, 3], [2, 0, 2]), VALUES),
    "zero row_sparse": (sparse(1, VALUES[:0], []), 0 * VALUES),
    "zero row_sparse, flat": (sparse(1, NOTHING, []), 0 * VALUES),
    "zero csr": (sparse(2, NOTHING, [0, 0, 0], []), 0 * VALUES),
}


@pytest.mark.parametrize("kind", RECORDS)
def test_each_generation_of_record_loads(kind):
    record, expected = RECORDS[kind]
    loaded = mx.nd.load_frombuffer(array_list([record, record], [b"a", "é".encode()]) + b"ignored")
    assert_holds(loaded, {"a": expected, "é": expected})
    stype = next((each for each in ("csr", "row_sparse") if each in kind), "default")
    assert (loaded["a"].context, loaded["a"].stype) == (mx.cpu(), stype)


@pytest.mark.parametrize("placeholder", [i32(0), V1 + shape(), V2 + i32(0) + shape(), V2 + i32(-1) + shape()])
def test_placeholders_load_and_can_be_saved_again(placeholder, tmp_path):
    mx.nd.save(tmp_path / "a", mx.nd.load_frombuffer(array_list([placeholder, RECORDS["V2"][0]])))
    nothing, values = mx.nd.load(tmp_path / "a")
    assert (nothing.shape, nothing.dtype) == ((), None)
    assert_holds([values], [VALUES])
    with pytest.raises(mx.MXNetError, match="placeholder"):
        nothing.asnumpy()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", "CF")
def test_numpy_files_load(dtype, order):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype, order)
    assert_holds(mx.nd.load_frombuffer(numpy_file(np.save, values)), [values])
    named = {"arg:w": values, "scalar": values[0, 0, 1], "empty": values[:0]}
    for save in (np.savez, np.savez_compressed):
        assert_holds(mx.nd.load_frombuffer(numpy_file(save, **named)), named)
        assert_holds(mx.nd.load_frombuffer(numpy_file(save, values, VALUES)), [values, VALUES])
        assert mx.nd.load_frombuffer(numpy_file(save)) == []


@pytest.mark.parametrize(
    "descriptor", ["<u1", "<i1", "<b1", ">u1", "=f4", "|f4", "f8", ">f2", ">f4", ">f8", ">i4", ">i8"]
)
def test_every_spelling_of_a_dtype_loads(descriptor):
    values = np.arange(6).reshape(2, 3).astype(descriptor)
    header = f"{{'descr': '{descriptor}', 'fortran_order': False, 'shape': (2, 3)}}\n".encode()
    content = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values.tobytes()
    assert_holds(mx.nd.load_frombuffer(content), [np.load(io.BytesIO(content)).astype(values.dtype.name)])


def test_files_may_be_named_by_a_uri_or_be_a_pipe(tmp_path):
    for name in ("old", "new"):
        mx.model.save_checkpoint(f"file://{tmp_path}/a", 1, mx.sym.var(name), {name: mx.nd.array(VALUES)}, {})
    symbol, arguments, _ = mx.model.load_checkpoint(f"file://localhost{tmp_path}/a", 1)
    assert_holds({symbol.name: arguments["new"]}, {"new": VALUES})
    with piped((tmp_path / "a-0001.params").read_bytes()) as pipe:
        assert_holds(mx.nd.load(pipe), {"arg:new": VALUES})
    with pytest.raises(mx.MXNetError, match="only local files"):
        mx.nd.load("s3://bucket/a.params")


ROOM_FOR_ONE_COPY = """
import resource
values = np.zeros(2**25, np.float32)
values[-1] = 7
np.savez_compressed("packed.npz", values)
array = mx.nd.array(values)
array.wait_to_read()
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + values.nbytes // 2,) * 2)
names = ["a.params", "a.npy", "a.npz", "a.safetensors"]
for name in names:
    mx.nd.save(name, array)
for name in [*names, "packed.npz"]:
    del array
    mx.cpu().empty_cache()
    (array,) = mx.nd.load(name)
    assert array[-1:].item() == 7
    os.remove(name)
"""


def test_saving_and_loading_need_no_second_copy(tmp_path):
    run(ROOM_FOR_ONE_COPY, tmp_path, MALLOC_ARENA_MAX="1")


@pytest.mark.parametrize("is_numpy_shape", [False, True])
def test_array_files_are_mxnets_byte_for_byte(mxnet, tmp_path, is_numpy_shape):
    def save(mx, path, arrays, is_numpy_shape):
        with mx.np_shape(is_numpy_shape):
            arrays = [mx.nd.array(values, dtype=values.dtype) for values in arrays]
            mx.nd.save(path + ".list", arrays)
            mx.nd.save(path + ".dict", {f"é{index}": array for index, array in enumerate(arrays)})
            mx.nd.save(path + ".none", [])

    def load(mx, path, is_numpy_shape):
        with mx.np_shape(is_numpy_shape):
            return [array.asnumpy() for array in mx.nd.load(path)]

    arrays = [VALUES.astype(dtype) for dtype in DTYPES] + [np.array(2.0), VALUES[:0]] * is_numpy_shape
    save(mx, str(tmp_path / "ours"), arrays, is_numpy_shape)
    mxnet(save, str(tmp_path / "theirs"), arrays, is_numpy_shape)
    for kind in ("list", "dict", "none"):
        assert (tmp_path / f"ours.{kind}").read_bytes() == (tmp_path / f"theirs.{kind}").read_bytes()
    assert_holds(
        mx.nd.load(tmp_path / "theirs.list"), mxnet(load, str(tmp_path / "ours.list"), is_numpy_shape)
    )


def test_published_array_files_read_as_in_mxnet(mxnet, models):
    def load(mx, path):
        loaded = mx.nd.load(path)
        if isinstance(loaded, dict):
            return {name: array.asnumpy() for name, array in loaded.items()}
        return [array.asnumpy() for array in loaded]

    paths = [path for path in models.rglob("*") if path.suffix in (".params", ".nd", ".v0")]
    assert paths
    for path in paths:
        assert_holds(mx.nd.load(path), mxnet(load, str(path)))


def without_bookkeeping(text):
    """MXNet counts the writers of each state, and a second output of Pooling. Readers need neither."""
    return re.sub(r'(?<=\d, \d), \d+]|"node_row_ptr[^]]*', "", text)


def test_published_graphs_are_upgraded_as_in_mxnet(mxnet, models):
    def resave(mx, path):
        return mx.sym.load(path).tojson()

    paths = [path for path in models.glob("*/*.json") if '"arg_nodes"' in path.read_text()]
    assert paths
    for path in paths:
        assert without_bookkeeping(resave(mx, str(path))) == without_bookkeeping(mxnet(resave, str(path))), (
            path
        )


def graph(*nodes, version=None):
    """JSON in which node 0 is the variable x, and the last node is the output."""
    nodes = [{"op": "null", "name": "x", "inputs": []}, *nodes]
    variables = [index for index, node in enumerate(nodes) if node["op"] == "null"]
    attributes = {"attrs": {"mxnet_version": ["int", version]}} if version else {}
    return json.dumps({"nodes": nodes, "arg_nodes": variables, "heads": [[len(nodes) - 1, 0]], **attributes})


def node(op, *inputs, name="n", **members):
    return {"op": op, "name": name, "inputs": [[index, 0] for index in inputs], **members}


GAMMA, BETA = node("null", name="gamma"), node("null", name="beta")
OLD_GRAPHS = {
    "param and attr": graph(
        node("Activation", 0, param={"act_type": "relu"}, attr={"act_type": "tanh"}, backward_source_id=-1)
    ),
    "tags": graph(
        node("null", name="w", attr={"wd_mult": "0", "weight_lr_mult": "3"}),
        node(
            "FullyConnected",
            0,
            1,
            attr={"num_hidden": "2", "no_bias": "1", "weight_lr_mult": "2", "ctx_group": "a"},
        ),
        version=905,
    ),
    "missing states": graph(GAMMA, BETA, node("BatchNorm", 0, 1, 2, param={"eps": "0.01"})),
    "initialisers": graph(GAMMA, node("LeakyReLU", 0, 1, attr={"act_type": "prelu"}), version=903),
    "old argmax": graph(node("argmax", 0, attr={"axis": "-1"}), version=904),
    "new argmax": graph(node("argmax", 0, attr={"axis": "-1"}), version=905),
    "alias": graph(node("_Plus", 0, 0)),
    "unknown size": graph(
        node("null", attrs={"__shape__": "(0, 3)"}), node("relu", 1, name="r"), version=10500
    ),
    "newer": graph(node("relu", 0), version=20000),
}


@pytest.mark.parametrize("kind", OLD_GRAPHS)
def test_old_graphs_are_upgraded_as_in_mxnet(mxnet, kind):
    def resave(mx, text):
        return mx.sym.load_json(text).tojson()

    ours, theirs = resave(mx, OLD_GRAPHS[kind]), mxnet(resave, OLD_GRAPHS[kind])
    assert without_bookkeeping(ours) == without_bookkeeping(theirs)


def test_unknown_sizes_keep_their_meaning_across_shape_modes():
    with mx.np_shape():
        symbol = mx.sym.load_json(OLD_GRAPHS["unknown size"])
        assert symbol.infer_shape_partial()[1] == [(-1, 3)]
        assert json.loads(symbol.tojson())["attrs"]["is_np_shape"] == ["int", 1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_edited_json_loads(tmp_path, encoding):
    settings = {"kernel": [3, 3], "num_filter": 2, "no_bias": True, "layout": None}
    text = graph(node("Convolution", 0, name="é\U0001f600", attrs=settings))
    assert r"\u00e9\ud83d" in text
    (tmp_path / "a").write_text(text, encoding)
    symbol = mx.sym.load(tmp_path / "a")
    assert symbol.name == "é\U0001f600"
    assert symbol.infer_shape(x=(1, 1, 4, 4))[1] == [(1, 2, 2, 2)]


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


@pytest.mark.parametrize(
    ("load", "content", "message"),
    [
        (mx.nd.load, LFS_POINTER, "Git LFS pointer"),
        (mx.nd.load, b"<!DOCTYPE html>", "HTML"),
        (mx.nd.load, b"", "empty"),
        (mx.nd.load, graph().encode(), "JSON"),
        (mx.nd.load, array_list([RECORDS["V2"][0]], [b"a", b"b"]), "1 arrays, but 2 names"),
        (mx.nd.load, array_list([V1 + shape(2**40) + body(VALUES)]), "cut off"),
        (mx.nd.load, array_list([V1 + shape(2**62, 2**62) + body(VALUES)]), "array 0"),
        (mx.nd.load, array_list([V1 + shape(-6) + body(VALUES)]), "negative"),
        (mx.nd.load, array_list([V1 + shape(1) + i32(1, 0, 99, 0)]), "99"),
        (mx.nd.load, array_list([sparse(1, VALUES[1:], [2])]), "row 2 is out of range"),
        (mx.nd.load, array_list([sparse(2, VALUES[1], [0, 0, 3], [0, 1, 3])]), "column 3 is out of range"),
        (mx.nd.load, array_list([sparse(2, VALUES[1], [0, 0, 4], [0, 1, 2])]), "bad range"),
        (mx.nd.load, numpy_file(np.save, np.array([None])), "dtype.*not supported"),
        (mx.nd.load, numpy_file(np.savez, a=VALUES).replace(VALUES.tobytes(), bytes(24)), "checksum"),
        (mx.nd.load, numpy_file(np.savez, **{"m/data": VALUES}).replace(b".npy", b".pkl"), "PyTorch"),
        (mx.sym.load, LFS_POINTER, "Git LFS pointer"),
        (mx.sym.load, array_list([]), "an array file"),
        (mx.sym.load, b"[" * 100_000 + b"]" * 100_000, "not a symbol"),
        (mx.sym.load, graph(node("Relu", 0)).encode(), "Relu"),
        (mx.sym.load, graph(node("relu", 1)).encode(), "node 1 does not come before"),
        (mx.sym.load, graph(node("relu", 0, 0)).encode(), "relu.*2"),
        (mx.sym.load, graph(node("dot", 0), version=10901).encode(), "dot.*1"),
        (mx.sym.load, graph(node("sum", 0, attrs={"axes": "1"})).encode(), "axes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_explained(load, content, message, tmp_path):
    path = tmp_path / "model.file"
    path.write_bytes(content)
    with pytest.raises(mx.MXNetError, match=rf"model\.file: .*{message}"):
        load(path)


@pytest.mark.parametrize(
    "use", [mx.nd.load, mx.sym.load, mx.sym.var("x").save, lambda path: mx.nd.save(path, [])]
)
def test_a_path_that_cannot_be_used_is_named(use, tmp_path):
    for path in (tmp_path, tmp_path / "no" / "file"):
        with pytest.raises(mx.MXNetError, match=re.escape(str(path))):
            use(path)


WHOLE_FILES = {
    "params": array_list([record for record, _ in RECORDS.values()], [b"name"] * len(RECORDS)),
    "npy": numpy_file(np.save, VALUES),
    "npz": numpy_file(np.savez_compressed, a=VALUES),
    "json": OLD_GRAPHS["missing states"].encode(),
}


@pytest.mark.parametrize("kind", WHOLE_FILES)
def test_every_truncation_is_an_error_that_names_the_file(kind, tmp_path):
    path, content = tmp_path / "cut.file", WHOLE_FILES[kind]
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(mx.MXNetError, match=r"cut\.file"):
            (mx.sym.load if kind == "json" else mx.nd.load)(path)


@pytest.mark.parametrize("save", ["mx.nd.save(path, mx.nd.ones(9999))", "mx.sym.var('x' * 9999).save(path)"])
def test_a_failed_save_leaves_the_old_file_whole(save, tmp_path):
    path = tmp_path / "checkpoint"
    path.write_bytes(b"old")
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    source = f"import mx, resource, sys; path = sys.argv[1]; {limit}; {save}"
    result = subprocess.run([sys.executable, "-B", "-c", source, path], capture_output=True, text=True)
    assert f"cannot write {path}: File too large" in result.stderr
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_an_array_that_failed_to_compute_does_not_replace_a_file(tmp_path):
    path = tmp_path / "checkpoint"
    path.write_bytes(b"old")
    with pytest.raises(mx.MXNetError, match="out of range"):
        mx.nd.save(path, mx.nd.take(mx.nd.ones(2), mx.nd.array([9]), mode="raise"))
    assert path.read_bytes() == b"old"


def test_saving_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "checkpoint", tmp_path / "latest"
    path.touch(0o600)
    link.symlink_to(path)
    mx.nd.save(link, mx.nd.array(VALUES))
    assert_holds(mx.nd.load(path), [VALUES])
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)


def test_files_written_by_release_0_1_open(tmp_path):
    """The fixtures are never regenerated: every later release must open them."""
    symbol, arguments, states = mx.model.load_checkpoint(FIXTURES / "0.1", 7)
    mx.model.save_checkpoint(tmp_path / "again", 0, symbol, arguments, states)
    pickled = [pickle.loads((FIXTURES / f"0.1-{part}.pickle").read_bytes()) for part in ("symbol", "params")]
    for model in [
        (symbol, arguments, states),
        mx.model.load_checkpoint(tmp_path / "again", 0),
        (pickled[0], *pickled[1]),
    ]:
        executor = mx.simple_bind(model[0], data=(1, 3))
        executor.copy_params_from(*model[1:])
        assert_holds(executor.forward(data=[[1, 2, 3]]), [np.float32([[0.5, 4.5]])])


def test_sparse_members_of_an_npz_load(tmp_path):
    csr = {"data": [5.0, 6.0], "indices": [2, 0], "indptr": [0, 1, 2], "shape": [2, 3], "format": b"csr"}
    rows = {"data": [[7.0, 8.0]], "indices": [1], "shape": [2, 2], "format": b"row_sparse"}
    members = {
        f"{name}/{part}": values
        for name, parts in (("a", csr), ("b", rows))
        for part, values in parts.items()
    }
    np.savez(tmp_path / "sparse.npz", **members, **{"layer/weight": [1.0]})
    arrays = mx.nd.load(tmp_path / "sparse.npz")
    assert [array.stype for array in arrays.values()] == ["csr", "row_sparse", "default"]
    loaded = {name: array.tolist() for name, array in arrays.items()}
    assert loaded == {"a": [[0, 0, 5], [6, 0, 0]], "b": [[0, 0], [7, 8]], "layer/weight": [1]}


def test_a_checkpoint_with_a_parameter_under_two_names_is_refused(tmp_path):
    module = mx.mod.Module(mx.sym.var("data") * mx.sym.var("w", shape=(1,)), label_names=None)
    module.bind([("data", (1,))])
    mx.nd.save(tmp_path / "a.params", {"arg:w": mx.nd.ones(1), "w": mx.nd.zeros(1)})
    with pytest.raises(mx.MXNetError, match="hold w twice, the second time as 'w'"):
        module.load_params(tmp_path / "a.params")

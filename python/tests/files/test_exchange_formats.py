"""safetensors and .npz, against the packages that define them."""

import json
import struct
import zipfile

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import scipy.sparse
from numpy.testing import assert_array_equal

import mx
from mx._abi import handles, lib, texts
from test_files import DTYPES, FIXTURES, RECORDS, VALUES, array_list, assert_holds, i32

ENDINGS = [".safetensors", ".npz"]
# Odd sizes and narrow elements come first, so that the wide ones would be misaligned.
SAMPLES = {
    **{dtype: np.arange(15).reshape(5, 1, 3).astype(dtype) for dtype in reversed(DTYPES)},
    "scalar": np.array(2.5),
    "empty": np.zeros((2, 0), np.int32),
}


def as_arrays(values):
    with mx.np_shape():
        return {name: mx.nd.array(each, dtype=each.dtype) for name, each in values.items()}


def read_by_others(path):
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    with np.load(path) as archive:
        return dict(archive)


def described(loaded):
    def describe(array):
        if array.dtype is None:
            return None
        return array.stype, array.dtype, array.shape, array.astype("float64").tolist()

    if isinstance(loaded, dict):
        return [(name, describe(array)) for name, array in loaded.items()]
    return [describe(array) for array in loaded]


def tensors(header, data=bytes(8)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype="F32", shape=(2,), offsets=(0, 8), **more):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets, **more}


@pytest.mark.parametrize("ending", ENDINGS)
def test_others_read_what_we_write(ending, tmp_path):
    path = tmp_path / f"a{ending}"
    mx.nd.save(path, as_arrays(SAMPLES))
    theirs = read_by_others(path)
    assert theirs.keys() == SAMPLES.keys()
    for name, values in SAMPLES.items():
        assert_array_equal(theirs[name], values, strict=True)
    mx.nd.save(path, [mx.nd.ones(1), mx.nd.zeros(1)])
    assert read_by_others(path) == {"arr_0": 1, "arr_1": 0}
    mx.nd.save(path, {})
    assert read_by_others(path) == {}


def test_we_read_what_safetensors_writes_whatever_the_file_is_called(tmp_path):
    safetensors.numpy.save_file(SAMPLES, tmp_path / "a.params", metadata={"format": "np", "shape": "round"})
    assert_holds(mx.nd.load(tmp_path / "a.params"), SAMPLES)


def test_tensors_are_aligned_and_bfloat16_keeps_its_bits(tmp_path):
    path = tmp_path / "a.safetensors"
    mx.nd.save(path, {"b": mx.nd.array([1, -2, 0.5]).astype("bfloat16"), **as_arrays(SAMPLES)})
    content = path.read_bytes()
    bits = struct.pack("<3H", 0x3F80, 0xC000, 0x3F00)
    assert dict(safetensors.deserialize(content))["b"] == {"dtype": "BF16", "shape": [3], "data": bits}
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    assert all((start + header[name]["data_offsets"][0]) % SAMPLES[name].itemsize == 0 for name in SAMPLES)


def lists_to_save():
    """Each with the endings whose format cannot hold it."""
    x, sparse = mx.nd.array(VALUES), mx.nd.array(VALUES).tostype("csr")
    return {
        "every dtype": ({**as_arrays(SAMPLES), "b": x.astype("bfloat16")}, []),
        "a long list": ([x + index for index in range(12)], []),
        "nothing": ([], []),
        "names like those of a list": ({"arr_0": x, "arr_1": x + 1}, []),
        "names like files": ({"": x, "a.npy": x, "a": x + 1, "b/c": x, "b/": x}, []),
        "sparse": ([sparse, x.tostype("row_sparse"), (0 * x).tostype("csr"), x], [".safetensors"]),
        "metadata": ({"__metadata__": x}, [".safetensors"]),
        "not UTF-8": ({"\udcff": x, "a\udcfe": x + 1}, [".safetensors"]),
        "a long name": ({"n" * 70_000: x}, [".npz"]),
        "names like parts": ({"a/format": x, "a/indices": x, "format": x, "shape": x}, []),
        "a name beside parts": ({"a": sparse, "a/bias": x}, [".safetensors"]),
        "a name among parts": ({"a": sparse, "a/data": x}, ENDINGS),
        "a name of a part": ({"a/format": x, "a": sparse}, ENDINGS),
        "placeholder": (mx.nd.load_frombuffer(array_list([i32(0), RECORDS["V2"][0]])), ENDINGS),
    }


@pytest.mark.parametrize("ending", ENDINGS)
def test_whatever_is_saved_comes_back_the_same_or_is_refused(ending, tmp_path):
    for kind, (arrays, unfit) in lists_to_save().items():
        path = tmp_path / f"{kind}{ending}"
        if ending in unfit:
            with pytest.raises(mx.MXNetError, match=f"a {ending} file cannot hold"):
                mx.nd.save(path, arrays)
            assert not path.exists()
            save_as_mxnet(path, arrays)
        else:
            mx.nd.save(path, arrays)
        assert described(mx.nd.load(path)) == described(arrays), kind
        assert path.read_bytes().startswith(b"\x12\x01") == (ending in unfit), kind


def save_as_mxnet(path, arrays, names=None):
    if isinstance(arrays, dict):
        names, arrays = list(arrays), list(arrays.values())
    lib.MXNDArraySave(bytes(path), len(arrays), handles(arrays), names and texts(names))


@pytest.mark.parametrize("ending", [*ENDINGS, ".npy"])
def test_mxnets_function_writes_mxnets_format_whatever_the_name(ending, tmp_path):
    save_as_mxnet(tmp_path / f"a{ending}", [mx.nd.ones(2)])
    mx.nd.save(tmp_path / "a.params", [mx.nd.ones(2)])
    assert (tmp_path / f"a{ending}").read_bytes() == (tmp_path / "a.params").read_bytes()


def test_a_npy_file_holds_one_array(tmp_path):
    mx.nd.save(tmp_path / "a.npy", mx.nd.array(VALUES))
    for arrays in ([mx.nd.ones(1)] * 2, {"w": mx.nd.ones(1)}, mx.nd.array(VALUES).tostype("csr")):
        with pytest.raises(mx.MXNetError, match=r"a \.npy file cannot hold"):
            mx.nd.save(tmp_path / "a.npy", arrays)
    assert_array_equal(np.load(tmp_path / "a.npy"), VALUES, strict=True)


def test_arrays_of_one_name_are_not_dropped(tmp_path):
    save_as_mxnet(tmp_path / "a", [mx.nd.ones(1), mx.nd.zeros(1)], ["w", "w"])
    with pytest.raises(mx.MXNetError, match="2 arrays in the file are called 'w'"):
        mx.nd.load(tmp_path / "a")


@pytest.mark.parametrize("form", ["csr_matrix", "csc_matrix", "coo_matrix", "csr_array", "coo_array"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_scipys_matrices_load(form, dtype, tmp_path):
    data = np.array([1, 2, 3, 4], dtype)  # out of order, and two at one position
    places = ([1, 0, 0, 0], [0, 2, 1, 2])
    parts = (data, places) if "coo" in form else (data, [2, 0, 2, 1], [0, 3, 3, 4])
    for matrix in (
        getattr(scipy.sparse, form)(parts, shape=(3, 3)),
        getattr(scipy.sparse, form)((2, 3), dtype=dtype),
        getattr(scipy.sparse, form)(VALUES),
    ):
        scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
        (loaded,) = mx.nd.load(tmp_path / "a.npz")
        assert loaded.stype == "csr"
        assert_array_equal(loaded.asnumpy(), matrix.toarray(), strict=True)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix.todia())
    with pytest.raises(mx.MXNetError, match=r"'dia' is not supported; .* tocsr"):
        mx.nd.load(tmp_path / "a.npz")


def test_scipy_reads_the_parts_of_a_csr_array(tmp_path):
    mx.nd.save(tmp_path / "a.npz", {"w": mx.nd.array(VALUES).tostype("csr")})
    parts = read_by_others(tmp_path / "a.npz")
    np.savez(tmp_path / "b.npz", **{name.removeprefix("w/"): values for name, values in parts.items()})
    assert_array_equal(scipy.sparse.load_npz(tmp_path / "b.npz").toarray(), VALUES)


def test_an_archive_has_room_for_more_than_65535_members(tmp_path):
    mx.nd.save(tmp_path / "a.npz", [mx.nd.ones(1)] * 65_536 + [mx.nd.array([7])])
    with zipfile.ZipFile(tmp_path / "a.npz") as archive:
        assert np.load(archive.open("arr_65536.npy")) == 7
    assert mx.nd.load(tmp_path / "a.npz")[65_536].item() == 7


def test_a_checkpoint_may_be_safetensors(tmp_path):
    safetensors.numpy.save_file({"arg:w": VALUES, "aux:m": VALUES[1]}, tmp_path / "net-0001.params")
    arguments, states = mx.model.load_params(tmp_path / "net", 1)
    assert_holds({**arguments, **states}, {"w": VALUES, "m": VALUES[1]})


def test_a_header_may_hold_unknown_fields_and_be_as_long_as_a_magic_number():
    header = json.dumps({"__metadata__": None, "w": entry(more={"shape": [[-1]]})}).encode()
    assert mx.nd.load_frombuffer(tensors(header.ljust(0x112)))["w"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (safetensors.numpy.save({"w": np.zeros(2, np.uint16)}), "tensor w: dtype 'U16' is not supported"),
        (tensors({"w": entry("F8_E4M3")}), "tensor w: dtype 'F8_E4M3' is not supported"),
        (tensors({"w": entry(4)}), "tensor w: its dtype must be text"),
        (tensors({"w": entry(shape=[3])}), "tensor w: .* takes 12 bytes"),
        (tensors({"w": entry(shape=[2**40], offsets=[0, 2**42])}), "tensor w: the file is cut off"),
        (tensors({"w": entry(shape=[2**62, 2**62])}), r"tensor w: .* 2\^63"),
        (tensors({"w": entry(offsets=[8, 0])}), "tensor w: .* a start and an end"),
        (tensors({"w": entry(offsets=[8])}), "tensor w: .* a start and an end"),
        *(
            (tensors({"w": entry(shape=shape)}), "tensor w: its shape must be a list of whole numbers")
            for shape in ([-2], [2.0], [2**63], [[2]], ["2"], 2, {}, None)
        ),
        (tensors({"w": {"dtype": "F64", "data_offsets": [0, 8]}}), "tensor w: it needs a dtype, a shape"),
        (tensors({"w": [entry()]}), "tensor w: its entry must be a JSON object"),
        (tensors({"v": entry(), "w": entry(shape=[1], offsets=[4, 8])}), "tensors v and w overlap"),
        (
            tensors(json.dumps({"v": entry(), "w": entry()}).replace("v", "w").encode()),
            "two tensors called w",
        ),
        (tensors(b'{"w": }'), "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_safetensors_file_is_explained(content, message):
    with pytest.raises(mx.MXNetError, match=message):
        mx.nd.load_frombuffer(content)


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_truncation_is_an_error(ending, tmp_path):
    mx.nd.save(tmp_path / f"a{ending}", {"a": mx.nd.ones(2), "b": mx.nd.ones(3, dtype="int8")})
    content = (tmp_path / f"a{ending}").read_bytes()
    for length in range(len(content)):
        with pytest.raises(mx.MXNetError):
            mx.nd.load_frombuffer(content[:length])


def fixture_arrays(ending):
    arrays = {**as_arrays(SAMPLES), "bfloat16": mx.nd.array(VALUES).astype("bfloat16")}
    stypes = ("csr", "row_sparse") if ending == ".npz" else ()
    return arrays | {stype: mx.nd.array(VALUES).tostype(stype) for stype in stypes}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_fixtures_still_open(ending):
    assert described(mx.nd.load(FIXTURES / f"named{ending}")) == described(fixture_arrays(ending))
    assert_holds(mx.nd.load(FIXTURES / f"list{ending}"), [VALUES, VALUES[1]])

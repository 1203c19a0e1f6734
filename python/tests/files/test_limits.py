"""Each limit of docs/guarantees.md: up to it things work, and past it they are refused in little memory."""

import gzip
import json
import resource
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest

import mx
from mx._abi import c_array, lib, new_handle
from scripts import environment_with
from test_exchange_formats import entry, tensors
from test_files import V1, VALUES, array_list, body, graph, node, numpy_file, shape

HEADROOM = 400 << 20


def npy(sizes, padding=0):
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {sizes}}}".encode().ljust(padding)
    return mx.nd.load_frombuffer(b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header + b"\1")


def with_rank(rank):
    """Every way to an array of `rank` axes."""
    ones, one_less = (1,) * rank, (1,) * (rank - 1)
    sparse = {"a/data": [1.0], "a/indices": [0], "a/shape": ones, "a/format": b"row_sparse"}
    sizes = c_array(np.ctypeslib.as_ctypes_type(np.int64), ones)
    return [
        lambda: mx.nd.zeros(ones),
        lambda: mx.nd.NDArray(new_handle(lib.MXNDArrayCreateEx64, sizes, rank, 1, 0, 0, 0)),
        lambda: mx.nd.ones(1).reshape(ones),
        lambda: mx.nd.Reshape(mx.nd.ones(1), shape=ones),
        lambda: mx.nd.random.uniform(shape=ones),
        lambda: mx.nd.tile(mx.nd.ones(1), reps=ones),
        lambda: mx.nd.expand_dims(mx.nd.ones(one_less), axis=0),
        lambda: mx.nd.ones(one_less)[None],
        lambda: mx.nd.stack(mx.nd.ones(one_less)),
        lambda: mx.nd.one_hot(mx.nd.ones(one_less), depth=1),
        lambda: mx.nd.take(mx.nd.ones((1, 1)), mx.nd.ones(one_less)),
        lambda: mx.nd.from_dlpack(np.ones(ones)),
        lambda: mx.simple_bind(mx.sym.relu(mx.sym.var("x", shape=ones))).forward()[0],
        lambda: mx.simple_bind(mx.sym.var("x"), x=ones).forward()[0],
        lambda: npy(ones)[0],
        lambda: mx.nd.load_frombuffer(array_list([V1 + shape(*ones) + body(VALUES[0, :1])]))[0],
        lambda: mx.nd.load_frombuffer(tensors({"a": entry("F64", ones)}))["a"],
        lambda: mx.nd.load_frombuffer(numpy_file(np.savez, **sparse))["a"],
    ]


def nested_json(depth):
    return mx.sym.load_json(graph()[:-1] + ', "more": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}")


def nested_header(depth):
    return mx.nd.load_frombuffer(
        tensors(b'{"__metadata__":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}")
    )


def nested_loops(depth):
    """Each loop has one step, and the innermost adds one."""
    inner = json.loads(graph(node("_plus_scalar", 0, attrs={"scalar": "1"})))
    places = {"in_data_locs": "[0]", "in_state_locs": "[]", "remain_locs": "[]"}
    settings = {"num_args": "2", "num_outputs": "1", "num_out_data": "1", **places}
    for _ in range(depth):
        inner = json.loads(graph(node("_foreach", 0, attrs=settings, subgraphs=[inner])))
    return mx.sym.load_json(json.dumps(inner)).eval(x=mx.nd.ones((1,) * (depth + 1)))[0].item()


def splits(count, outputs):
    return mx.sym.load_json(graph(*[node("split", 0, attrs={"num_outputs": outputs})] * count))


def png(width, height, pixels=b"", text=b""):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    texts = chunk(b"zTXt", b"key\0\0" + zlib.compress(text)) * 200 if text else b""
    content = (
        b"\x89PNG\r\n\x1a\n" + head + texts + chunk(b"IDAT", zlib.compress(pixels)) + chunk(b"IEND", b"")
    )
    return mx.image.imdecode(content, flag=0).asnumpy()


def npz_that_claims(size):
    content = numpy_file(np.savez_compressed, a=VALUES)
    start = content.index(b"PK\1\2")
    end = content.index(b"PK\5\6")
    listed = bytearray(content[start:end]) + struct.pack("<HHQ", 1, 8, size)
    listed[24:28], listed[30:32] = b"\xff" * 4, struct.pack("<H", 12)
    return mx.nd.load_frombuffer(content[:start] + listed + content[end:])


def mnist(count, rows, surplus=b""):
    for name, sizes in (("images", (count, rows, rows)), ("labels", (count,))):
        with open(name, "wb") as file:
            file.write(
                gzip.compress(bytes([0, 0, 8, len(sizes)]) + struct.pack(f">{len(sizes)}I", *sizes) + b"\1")
            )
            file.write(surplus)
    return next(mx.io.MNISTIter(image="images", label="labels", batch_size=1)).label[0].item()


def csv(content):
    with open("a.csv", "wb") as file:
        file.write(content)
    return next(mx.io.CSVIter(data_csv="a.csv", data_shape=(2,), batch_size=1)).data[0].tolist()


def gzipped_spaces(mebibytes):
    return gzip.compress(b" " * 2**20) * mebibytes


def record(size):
    """The bytes are never touched if the record is refused, so they need not exist."""
    writer = mx.recordio.MXRecordIO("a.rec", "w")
    lib.MXRecordIOWriterWriteRecord(writer._file.handle, b"", size)


def large_records():
    with open("large.rec", "wb") as file:
        file.write(b"\x0a\x23\xd7\xce")
        file.truncate(4 * HEADROOM)
    return "large.rec"


def refusals():
    return {
        **{f"axes, way {index}": (way, "32") for index, way in enumerate(with_rank(33))},
        "elements": (lambda: mx.nd.zeros((2**32, 2**32)), "2^63"),
        "a size in 32 bits": (
            lambda: lib.MXNDArrayGetShapeEx((big := mx.nd.empty(2**31)).handle, bytes(8), bytes(8)) or big,
            "use its 64-bit form",
        ),
        "inputs": (
            lambda: mx.sym.load_json(graph(node("add_n", 0, attrs={"num_args": 2**20 + 1}))),
            "1048576",
        ),
        "inputs that an old file leaves out": (
            lambda: mx.sym.load_json(graph(node("add_n", 0, attrs={"num_args": 2**20}))),
            "but got 1",
        ),
        "outputs": (lambda: splits(1, 2**20 + 1), "1048576"),
        "outputs of a file": (lambda: splits(1000, 2**16), "too many outputs"),
        "subgraphs": (lambda: nested_loops(17), "more than 16 deep"),
        "JSON": (lambda: nested_json(129), "more than 128 deep"),
        "JSON, far": (lambda: nested_json(20_000_000), "more than 128 deep"),
        "attributes": (lambda: mx.nd.zeros(1).sum(axis="(" * 10**6 + ")" * 10**6), "expected"),
        "attributes in JSON": (
            lambda: mx.sym.load_json(graph(node("sum", 0, attrs={"axis": [[0]]}))),
            "list of",
        ),
        "safetensors nesting": (lambda: nested_header(129), "more than 128 deep"),
        "safetensors header": (
            lambda: mx.nd.load_frombuffer(struct.pack("<Q", 10**8 + 1) + b"{"),
            "100000000",
        ),
        "arrays of another kind": (lambda: mx.nd.load(large_records()), "a RecordIO file"),
        "a symbol of another kind": (lambda: mx.sym.load(large_records()), "a RecordIO file"),
        "npy header": (lambda: npy((1,), 2**16), "limit is 65535"),
        "unpacked npz": (lambda: npz_that_claims(2**36 + 1), "64 GiB"),
        "npz that lies": (lambda: npz_that_claims(2**36), "impossible size"),
        "unpacked MNIST": (lambda: mnist(2**16 + 1, 2**10), "64 GiB"),
        "pixels": (lambda: png(2**14, 2**14 + 1), "2^28 pixels"),
        "PNG that lies": (lambda: png(2**14, 2**14), "cannot hold"),
        "resized pixels": (
            lambda: mx.image.imresize(mx.nd.ones((1, 1, 1)), 2**14, 2**14 + 1).asnumpy(),
            "2^28",
        ),
        "record": (lambda: record(2**29), "shorter than 2^29"),
        "line": (lambda: csv(gzip.compress(b"1,") + gzipped_spaces(4000)), "at most 64 MiB"),
        "headings": (lambda: csv(b"a,b\n" * 9 + b"1,2\n"), "no row of numbers"),
    }


def bombs():
    """What would unpack to far more than it needs is not unpacked."""
    assert png(1, 1, b"\0\x80", text=bytes(7_000_000)).tolist() == [[[255]]]
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, 10**7))
    assert mnist(1, 1, surplus=gzipped_spaces(4000)) == 1


def under_a_cap(function, folder):
    source = f"import test_limits; test_limits.cap(); test_limits.{function.__name__}()"
    environment = environment_with(OMP_NUM_THREADS="1")
    result = subprocess.run(
        [sys.executable, "-B", "-c", source], cwd=folder, env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def cap():
    with open("/proc/self/status") as status:
        used = next(int(line.split()[1]) << 10 for line in status if line.startswith("VmData"))
    resource.setrlimit(resource.RLIMIT_DATA, (used + HEADROOM, used + HEADROOM))


def print_refusals():
    messages = {}
    for name, (attempt, _) in refusals().items():
        try:
            attempt()
        except mx.MXNetError as error:
            messages[name] = str(error)[:2000]
    assert (mx.nd.ones(1) + 1).item() == 2
    print(json.dumps(messages))


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    return json.loads(under_a_cap(print_refusals, tmp_path_factory.mktemp("limits")))


@pytest.mark.parametrize("limit", refusals())
def test_past_a_limit_the_refusal_is_clear(limit, messages):
    assert refusals()[limit][1] in messages[limit]


def test_bombs_are_not_unpacked(tmp_path):
    assert under_a_cap(bombs, tmp_path) == b""


def test_up_to_a_limit_things_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [way().asnumpy().ndim for way in with_rank(32)] == [32] * len(with_rank(32))
    assert nested_loops(16) == 2
    assert nested_json(128).name == "x"
    assert nested_header(128) == []
    assert len(npy((1,), 2**16 - 1)) == 1
    assert splits(2, 2**20).list_arguments() == ["x"]
    assert csv(b"a,b\n" * 8 + b"1,2\n") == [[1, 2]]
    assert csv(b"1," + b" " * (2**26 - 3) + b"2\n") == [[1, 2]]
    assert png(2**14, 2**14, bytes(2**14 * (2**11 + 1))).shape == (2**14, 2**14, 1)

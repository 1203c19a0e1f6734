"""Sparse arrays themselves: making, converting, indexing and storing them."""

import ctypes
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import mx
from mx.ndarray import sparse

VALUES = np.float32([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 0, 4]])
STYPES = ("default", "row_sparse", "csr")
DTYPES = ("float32", "float64", "float16", "int8", "uint8", "int32", "int64", "bool")
FIXTURE = Path(__file__).parents[1] / "fixtures" / "sparse.params"


def parts(array):
    names = ("data", "indices", "indptr")[: 2 + (array.stype == "csr")]
    return [getattr(array, name).tolist() for name in names]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("source", STYPES)
@pytest.mark.parametrize("target", STYPES)
def test_conversions_keep_values_and_leave_out_zeros(source, target, dtype):
    values = VALUES.astype(dtype)
    array = mx.nd.array(values, dtype=dtype).tostype(source).tostype(target)
    assert (array.stype, array.dtype, array.shape) == (target, np.dtype(dtype), (3, 4))
    assert_array_equal(array.asnumpy(), values, strict=True)
    if target == "csr":
        assert parts(array) == [values[values != 0].tolist(), [1, 3, 0, 3], [0, 2, 2, 4]]
    if target == "row_sparse":
        assert parts(array) == [values[::2].tolist(), [0, 2]]
    other = mx.nd.array(values, dtype=dtype).tostype(source).copyto(mx.nd.zeros((3, 4), stype=target))
    assert_array_equal(other.asnumpy(), values.astype("float32"), strict=True)


def test_negative_zero_is_left_out_and_nan_is_not():
    assert mx.nd.array([[-0.0, np.nan, 0]]).tostype("csr").indices.tolist() == [1]


def test_constructors_agree_with_mxnet(mxnet):
    def make(mx, values):
        sparse = mx.nd.sparse
        arrays = [
            sparse.csr_matrix(([1, 2, 3], [1, 0, 2], [0, 1, 1, 3])),
            sparse.csr_matrix((np.array([1.0]), [1], [0, 1, 1]), shape=(2, 5)),
            sparse.csr_matrix((2, 3), dtype="int32"),
            sparse.csr_matrix(values),
            sparse.csr_matrix(mx.nd.array(values), dtype="float64"),
            sparse.row_sparse_array(([[1, 2], [3, 4]], [1, 4])),
            sparse.row_sparse_array((np.ones((1, 2, 2), "int64"), [1]), shape=(3, 2, 2)),
            sparse.row_sparse_array((2, 3)),
            sparse.row_sparse_array(values.tolist()),
            sparse.zeros("csr", (2, 2)),
            mx.nd.zeros((2, 2), stype="row_sparse"),
            sparse.array(sparse.csr_matrix(values), dtype="float16"),
            mx.nd.array(sparse.row_sparse_array(values)),
            sparse.csr_matrix(values).astype("int32"),
            sparse.csr_matrix(values).copy(),
            sparse.csr_matrix(values)[1:],
            sparse.csr_matrix(values)[-1],
        ]
        return [(repr(each), each.asnumpy(), each.data.asnumpy(), each.indices.asnumpy()) for each in arrays]

    for ours, theirs in zip(make(mx, VALUES), mxnet(make, VALUES), strict=True):
        assert ours[0] == theirs[0]
        for own, other in zip(ours[1:], theirs[1:], strict=True):
            assert_array_equal(own, other, strict=True)


@pytest.mark.parametrize("kind", ["csr_matrix", "coo_matrix", "csc_array"])
def test_scipy_matrices_come_and_go(kind):
    matrix = getattr(scipy.sparse, kind)(VALUES.astype("float64"))
    for array in (mx.nd.array(matrix), sparse.array(matrix), sparse.csr_matrix(matrix)):
        assert type(array) is sparse.CSRNDArray
        assert_array_equal(array.asscipy().toarray(), matrix.toarray(), strict=True)
    assert sparse.csr_matrix(([1, 2, 4], ([0, 1, 0], [1, 0, 1]))).tolist() == [[0, 5], [2, 0]]


def test_scipy_is_not_imported():
    code = "import mx, sys; mx.nd.sparse.csr_matrix([[1]]).asnumpy(); sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "key", [np.s_[1:], np.s_[::-2], np.s_[2:1], np.s_[:, 1:3], np.s_[-2:, 3:], np.s_[:, ::2]], ids=str
)
def test_csr_slices(key):
    assert_array_equal(sparse.csr_matrix(VALUES)[key].asnumpy(), VALUES[key], strict=True)


@pytest.mark.parametrize("stype", STYPES[1:])
def test_assigning_the_whole(stype):
    array = sparse.zeros(stype, (3, 4))
    for value in (VALUES, 2, mx.nd.array(VALUES), 0, scipy.sparse.csr_matrix(VALUES)):
        array[:] = value
        expected = VALUES if scipy.sparse.issparse(value) else np.broadcast_to(value, (3, 4))
        assert_array_equal(array.asnumpy(), expected)
    array += array
    array *= 2
    assert (array.stype, array.tolist()) == (stype, (4 * VALUES).tolist())


@pytest.mark.parametrize("stype", STYPES[1:])
def test_what_needs_a_view_is_refused(stype):
    array = mx.nd.array(VALUES).tostype(stype)
    for use in (lambda x: x.reshape(-1), np.from_dlpack, lambda x: x[1:, 2], lambda x: x.__setitem__(0, 1)):
        with pytest.raises((mx.MXNetError, BufferError), match=rf"a {stype} array .*tostype\('default'\)"):
            use(array)
    assert array.tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    "take",
    [lambda x: x[0], lambda x: x[:, 1:], lambda x: next(iter(x)), lambda x: x.data, lambda x: x.indices[1:]],
)
def test_a_write_to_a_part_is_not_lost(take):
    array = sparse.csr_matrix(VALUES)
    part = take(array)
    for write in (lambda x: x.__setitem__(..., 9), lambda x: x.__imul__(2), lambda x: x.copy().copyto(x)):
        with pytest.raises(ValueError, match="a write would not reach"):
            write(part)
        write(part.copy())
    assert array.tolist() == VALUES.tolist()


MALFORMED = [
    (([1, 2], [0, 3], [0, 1, 2]), "column 3 is out of range"),
    (([1, 2], [-1, 0], [0, 1, 2]), "column -1 is out of range"),
    (([1, 2], [1, 1], [0, 2, 2]), "stored twice|must ascend"),
    (([1, 2], [0, 1], [0, 9, 2]), "bad range"),
    (([1, 2], [0, 1], [0, -1, 2]), "bad range"),
    (([1, 2], [0, 1], [1, 1, 2]), "bad range"),
    (([1, 2], [0, 1], [0, 1, 1]), "bad range"),
    (([1, 2], [0, 1], [0, 2]), "one entry more"),
    (([1], [0, 1], [0, 1, 2]), "need values of shape"),
    (([[1, 2, 3]], [2]), "row 2 is out of range"),
    (([[1, 2, 3]] * 2, [1, 1]), "stored twice|must ascend"),
    (([[1, 2]], [0]), "need values of shape"),
    (([[1, 2]] * 3, [0, 1]), "need values of shape"),
    (([[1, 2, 3]], [[0]]), "one axis"),
]


@pytest.mark.parametrize(("given", "message"), MALFORMED)
def test_malformed_arrays_fail_wherever_they_are_used(given, message, tmp_path):
    array = (sparse.csr_matrix if len(given) == 3 else sparse.row_sparse_array)(given, shape=(2, 3))
    weight = mx.nd.ones((2, 3))
    for use in (
        array.check_format,
        array.asnumpy,
        (array + array).wait_to_read,
        mx.nd.dot(array, weight, transpose_a=True).wait_to_read,
        mx.nd.sgd_update(weight, array, lr=1).wait_to_read,
        lambda: mx.nd.save(tmp_path / "a", array),
    ):
        with pytest.raises(mx.MXNetError, match=message):
            use()
    assert not list(tmp_path.iterdir())


def test_a_csr_array_without_rows_cannot_have_entries():
    array = sparse.csr_matrix(([1], [2], [0]), shape=(0, 3))
    for use in (array.check_format, array.asnumpy):
        with pytest.raises(mx.MXNetError, match="but no rows"):
            use()


def test_unsorted_indices_work_but_fail_the_check():
    matrix = sparse.csr_matrix(([1, 2, 3], [2, 0, 1], [0, 2, 3]))
    rows = sparse.row_sparse_array(([[1], [2]], [5000, 1]))
    assert (matrix + matrix).tolist() == [[4, 0, 2], [0, 6, 0]]
    assert parts(rows * 2) == [[[4], [2]], [1, 5000]]
    for array in (matrix, rows):
        array.check_format(full_check=False)
        with pytest.raises(mx.MXNetError, match="must ascend"):
            array.check_format()


def test_files_are_mxnets_byte_for_byte(mxnet, tmp_path):
    def save(mx, path, values):
        arrays = [
            mx.nd.array(v).tostype(kind) for v in (values, 0 * values) for kind in ("csr", "row_sparse")
        ]
        mx.nd.waitall()
        mx.nd.save(path, arrays)

    mxnet(save, str(tmp_path / "theirs"), VALUES)
    assert (tmp_path / "theirs").read_bytes() == FIXTURE.read_bytes()


def test_files_and_pickles_keep_the_storage(tmp_path):
    arrays = [mx.nd.array(v).tostype(kind) for v in (VALUES, 0 * VALUES) for kind in ("csr", "row_sparse")]
    mx.nd.save(tmp_path / "a", arrays)
    assert (tmp_path / "a").read_bytes() == FIXTURE.read_bytes()
    for loaded in (mx.nd.load(FIXTURE), pickle.loads(pickle.dumps(arrays))):
        assert [(type(each), parts(each)) for each in loaded] == [
            (type(each), parts(each)) for each in arrays
        ]


def test_a_damaged_file_never_gives_a_malformed_array():
    content = FIXTURE.read_bytes()
    refused = 0
    for place in range(24, len(content)):
        for byte in (1, 0x7F, 0xFF):
            try:
                loaded = mx.nd.load_frombuffer(content[:place] + bytes([byte]) + content[place + 1 :])
            except mx.MXNetError:
                refused += 1
                continue
            for array in loaded:
                if array.stype != "default":
                    array.check_format()
    assert refused > 100


def test_parts_through_the_abi():
    lib = mx._abi.lib
    matrix, target = sparse.csr_matrix(VALUES), mx.nd.zeros(4)
    for part, expected in ((-1, [1, 2, 3, 4]), (0, [0, 2, 2, 4]), (1, [1, 3, 0, 3])):
        lib.MXNDArraySyncCopyFromNDArray(target.handle, matrix.handle, part)
        assert target.tolist() == expected
    assert mx._abi.result_of(ctypes.c_int, lib.MXNDArrayGetAuxType, matrix.handle, 1) == 6
    for array, part in ((matrix, 2), (target, 0), (matrix, 2**32 - 1)):
        with pytest.raises(mx.MXNetError, match="has no index array"):
            mx._abi.new_handle(lib.MXNDArrayGetAuxNDArray, array.handle, part)
    with pytest.raises(mx.MXNetError, match="must have 2 axes"):
        sparse.zeros("csr", (2, 3, 4))


def test_numpys_numbers_and_arrays_serve_as_values_and_shapes():
    rows = mx.nd.sparse.row_sparse_array(([[1, 2]], [1]), shape=np.array([2, 2]))
    rows[:] = np.float32(3)
    assert rows.asnumpy().tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize("index", [0.5, np.nan])
def test_an_index_that_is_not_whole_is_refused(index):
    with pytest.raises(ValueError, match=f"whole number, not {index}"):
        sparse.row_sparse_array(([[1]], [index]), shape=(2, 1))

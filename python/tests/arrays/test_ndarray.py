"""Arrays as a user sees them: values, views, operands, modes and memory."""

import copy
import operator
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mx
from scripts import run

DTYPES = ["float16", "float32", "float64", "int8", "int32", "int64", "uint8", "bool"]


def holds(array, values, dtype="float32"):
    assert_array_equal(array.asnumpy(), np.array(values, dtype), strict=True)


def test_creation_agrees_with_mxnet(mxnet):
    def create(mx):
        nd = mx.nd
        arrays = [
            nd.array([[1, 2], [3, 4]]),
            nd.array(np.arange(6).reshape(2, 3).T),
            nd.array(np.arange(6.0)[::-2], dtype="float64"),
            nd.array(np.arange(3, dtype=">f4")),
            nd.array(nd.ones(2, dtype="int32")),
            nd.array(nd.ones(2, dtype="int32"), dtype="float16"),
            nd.array([2**62 + 1], dtype="int64"),
            nd.array(range(3)),
            nd.zeros(3),
            nd.ones((2, 1), dtype=np.uint8),
            nd.full([2, 2], -1.5),
            nd.arange(4),
            nd.arange(5, 0, -2, repeat=2, dtype="int32"),
            nd.linspace(0, 1, 5),
            nd.eye(2, 3, 1),
        ]
        return [array.asnumpy() for array in arrays]

    for ours, theirs in zip(create(mx), mxnet(create), strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_is_stored_converted_and_copied(dtype):
    values = np.array([[0, 1, 2], [3, 0, 100]]).astype(dtype)
    array = mx.nd.array(values, dtype=dtype)
    assert (array.dtype, array.shape, array.size, array.ndim) == (values.dtype.type, (2, 3), 6, 2)
    for same in (array, array.copy(), copy.copy(array), pickle.loads(pickle.dumps(array))):
        holds(same, values, dtype)
    for target in DTYPES:
        holds(array.astype(target), values, target)
        holds(array.copyto(mx.nd.empty((2, 3), dtype=target)), values, target)
    holds(mx.nd.ones(2, dtype=dtype), [1, 1], dtype)
    assert array.astype(dtype, copy=False) is array


def test_bfloat16_rounds_to_nearest_and_keeps_its_bits():
    array = mx.nd.array([1, 1 + 2**-8, 1 + 3 * 2**-8, -np.inf], dtype="bfloat16")
    holds(array.astype("float32"), [1, 1, 1 + 2**-6, -np.inf])
    assert_array_equal(np.asarray(pickle.loads(pickle.dumps(array + 1))), [2, 2, 2 + 2**-6, -np.inf])
    holds(mx.nd.array(array.asnumpy()), [1, 1, 1 + 2**-6, -np.inf])
    assert_array_equal(mx.nd.array(array.asnumpy(), dtype="bfloat16").asnumpy(), array.asnumpy())


def test_full_keeps_every_bit_of_a_large_integer():
    holds(mx.nd.full(2, 2**63 - 2, dtype="int64"), [2**63 - 2] * 2, "int64")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: mx.nd.zeros((2, -3)), "-3"),
        (lambda: mx.nd.zeros((2**40, 2**40)), "more than 2"),
        (lambda: mx.nd.zeros(2, dtype="uint16"), "uint16 is not supported"),
        (lambda: mx.nd.zeros(2, out=mx.nd.ones(3)), r"\(3,\).*\(2,\)"),
        (lambda: mx.nd.ones(2, ctx=mx.gpu(1)), r"gpu\(1\)"),
        (lambda: mx.nd.arange(2, ctx=mx.gpu()), r"gpu\(0\)"),
        (lambda: mx.nd.ones(2).as_in_context(mx.gpu()), r"gpu\(0\)"),
        (lambda: mx.nd.ones(2).copyto(mx.nd.ones(3)), r"\(3,\)"),
        (lambda: mx.nd.ones(6).reshape(7), r"\(6,\) to \(7,\)"),
        (lambda: mx.nd.ones(6).reshape(4, -1), r"\(6,\)"),
        (lambda: mx.nd.ones(2).asscalar(), r"shape \(2,\)"),
        (lambda: bool(mx.nd.ones(2)), r"shape \(2,\)"),
        (lambda: mx.nd.ones(2) + mx.nd.ones(3), r"broadcast_add.*\(2,\).*\(3,\)"),
        (lambda: mx.nd.ones(2) + mx.nd.ones(2, dtype="int32"), "int32"),
        (lambda: mx.nd.relu(mx.nd.ones(2), out=mx.nd.ones(3)), r"relu.*\(3,\)"),
        (lambda: mx.nd.relu(mx.nd.ones(2), out=[mx.nd.ones(2)] * 2), "1 outputs, but got 2"),
        (lambda: operator.iadd(mx.nd.ones(2), mx.nd.ones((3, 2))), r"\(3, 2\)"),
    ],
)
def test_misuse_fails_at_the_call(misuse, message):
    with pytest.raises(mx.MXNetError, match=message):
        misuse()


def test_views_share_memory_and_outlive_their_source():
    array = mx.nd.zeros((3, 2))
    row, rows, flat, detached = array[1], array[1:], array.reshape(-1), array.detach()
    row += 1
    rows *= 2
    flat[:1] = 7
    holds(array, [[7, 0], [2, 2], [0, 0]])
    del array
    holds(detached, [[7, 0], [2, 2], [0, 0]])
    with pytest.raises(ValueError, match=r"\(2, 2\) to \(1, 2\) would leave out elements"):
        rows.reshape(1, 2)


@pytest.mark.parametrize(
    "duplicate",
    [mx.nd.array, mx.nd.NDArray.copy, copy.copy, copy.deepcopy, mx.nd.identity, mx.nd.flatten, np.asarray],
)
def test_copies_do_not_share_memory(duplicate):
    array = mx.nd.ones((2, 2))
    duplicated = duplicate(array)
    array += 1
    assert_array_equal(np.asarray(duplicated), np.ones((2, 2)))


def test_out_is_written_and_returned():
    array, halves = mx.nd.zeros((2, 2)), [mx.nd.zeros((1, 2)), mx.nd.zeros((1, 2))]
    assert mx.nd.full((2, 2), 3, out=array) is array
    mx.nd.op._set_value(src=4, out=array[1])
    assert mx.nd.split(array, num_outputs=2, axis=0, out=halves) is halves
    holds(halves[0], [[3, 3]])
    holds(halves[1], [[4, 4]])


ALL, HEAD, TAIL = slice(None), slice(None, -1), slice(1, None)


@pytest.mark.parametrize("size", [4, 300])
@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "output"),
    [
        ("elemwise_add", [HEAD, TAIL], {}, TAIL),
        ("elemwise_add", [HEAD, TAIL], {}, HEAD),
        ("_copyto", [HEAD], {}, TAIL),
        ("_copyto", [ALL], {}, ALL),
        ("broadcast_sub", [ALL, 0], {}, ALL),
        ("transpose", [ALL], {}, ALL),
        ("dot", [ALL, ALL], {}, ALL),
        ("add_n", [ALL, ALL, ALL], {}, ALL),
        ("reverse", [ALL], {"axis": 0}, ALL),
        ("concat", [TAIL, slice(1)], {"dim": 0}, ALL),
        ("sum", [ALL], {"axis": 0}, 1),
        ("softmax", [ALL], {"axis": 0}, ALL),
        ("L2Normalization", [HEAD], {}, TAIL),
    ],
)
def test_an_output_may_overlap_the_inputs(name, inputs, attributes, output, size):
    array = mx.nd.array(np.random.default_rng(0).integers(1, 5, (size, size)))
    function, operands = getattr(mx.nd.op, name), [array[key] for key in inputs]
    expected = array.asnumpy()
    expected[output] = function(*operands, **attributes).asnumpy()
    function(*operands, **attributes, out=array[output])
    holds(array, expected)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "imod", "ipow"])
@pytest.mark.parametrize(
    "other", [2, np.float32(2), np.int64(2), np.full(2, 2.0), mx.nd.full(1, 2)], ids=type
)
def test_in_place_operators_write_to_the_same_array(name, other):
    array = mx.nd.array([3, 4])
    assert getattr(operator, name)(array, other) is array
    holds(array, getattr(operator, name)(np.array([3.0, 4]), 2))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "mod", "pow", "eq", "ne", "lt", "ge"])
@pytest.mark.parametrize("other", [2, True, np.float64(2), np.uint8(2), np.array(2), np.array([[2], [4.0]])])
def test_numbers_and_numpy_arrays_are_operands_on_either_side(name, other):
    function, values = getattr(operator, name), np.array([1.0, 2, 4])
    holds(function(mx.nd.array(values), other), function(values, other))
    holds(function(other, mx.nd.array(values)), function(other, values))


def test_operands_of_other_kinds_are_refused():
    array = mx.nd.ones(2, dtype="int32")
    for other in ("1", [1, 2], None, 1j, np.array([0.5, 1]), mx.sym.var("x")):
        with pytest.raises(TypeError):
            array += other
    with pytest.raises(TypeError, match=r"mx\.nd\.array"):
        mx.nd.relu(np.ones(2))


def test_python_protocols():
    array = mx.nd.array([[1.5, 2], [3, 4]])
    assert_array_equal(np.asarray(array, dtype=np.int8), np.array([[1, 2], [3, 4]], np.int8), strict=True)
    assert_array_equal(np.stack([array[1], array.T[1]]), [[3, 4], [2, 4]])
    assert (len(array), float(array[0, 0]), int(array[0, 0]), bool(array[0, 0] - 1.5)) == (2, 1.5, 1, False)
    assert [row.asnumpy().tolist() for row in array] == [[1.5, 2], [3, 4]]
    assert repr(array[1]) == "\n[3. 4.]\n<NDArray 2 @cpu(0)>"
    assert array in {array}


def test_numpy_shape_mode_has_scalars_and_empty_arrays():
    assert mx.nd.ones(3)[0].shape == (1,)
    with mx.np_shape():
        scalar, empty = mx.nd.array(2.5), mx.nd.ones((0, 3))
        holds(scalar * 2, 5)
        holds(mx.nd.arange(3)[1] + scalar, 3.5)
        holds(empty + scalar, np.ones((0, 3)))
        holds(empty.sum(axis=0), [0, 0, 0])
        holds(mx.nd.concat(empty, mx.nd.ones((1, 3)), dim=0), [[1, 1, 1]])
        assert (scalar.size, empty.size, len(empty), bool(empty)) == (1, 0, 0, False)
        pickled = pickle.dumps([scalar, empty])
    assert not mx.is_np_shape()
    assert [array.shape for array in pickle.loads(pickled)] == [(), (0, 3)]


def test_contexts_are_reported_as_given_and_may_be_mixed():
    with mx.cpu(2):
        inside = [mx.nd.ones(1), mx.nd.array([1]), mx.nd.arange(1), mx.nd.random.uniform(shape=1)]
    assert {array.context for array in inside} == {mx.cpu(2)}
    assert mx.current_context() == mx.cpu()
    pinned = inside[0].as_in_context(mx.cpu_pinned())
    assert (pinned + inside[0]).context == pinned.copy().context == mx.cpu_pinned()
    assert pinned.as_in_context(mx.cpu_pinned()) is pinned
    assert pickle.loads(pickle.dumps(mx.cpu(2))) == mx.cpu(2)
    assert mx.context.num_gpus() == 0


def test_an_allocation_that_cannot_succeed_is_an_error():
    with pytest.raises(mx.MXNetError, match="memory"):
        mx.nd.ones((2**25, 2**25)).wait_to_read()
    holds(mx.nd.ones(1), [1])


def run_alone(source):
    """Peak memory belongs to the process."""
    subprocess.run([sys.executable, "-c", f"import mx\n{source}"], check=True)


def test_memory_statistics_follow_the_arrays():
    run_alone("""
statistics = mx.runtime.memory_statistics
array = mx.nd.ones(2**20)
mx.nd.waitall()
assert 2**22 <= statistics().used_bytes < 2**23, statistics()
del array
mx.nd.waitall()
assert statistics().used_bytes == 0 and min(statistics()[1:]) >= 2**22, statistics()
mx.cpu().empty_cache()
assert statistics().cached_bytes == 0, statistics()
""")


def test_an_array_is_freed_once_with_the_last_holder_of_its_handle():
    run_alone("""
ones = mx.nd.ones(16)
used = lambda: mx.runtime.memory_statistics().used_bytes
before = used()
first = ones + ones
second = mx.nd.NDArray(first.handle)
del first
assert second.tolist() == [2] * 16 and used() > before
del second
assert used() == before
""")


def test_queued_work_holds_bounded_memory():
    run_alone("""
array = mx.nd.zeros(2**19)
for _ in range(400):
    array = array + 1
assert array[-1].asscalar() == 400
assert mx.runtime.memory_statistics().peak_bytes < 200 * 2**20, mx.runtime.memory_statistics()
""")


def use_more_than_2_to_the_31_elements():
    size = 2**31 + 8
    array = mx.nd.ones(size, dtype="uint8")
    array[size - 2] = 5
    array += 1
    assert array.shape == (size,)
    holds(array[size - 3 :], [2, 6, 2], "uint8")
    holds(array.reshape(-1, 4)[-1], [2, 2, 6, 2], "uint8")
    holds(mx.nd.slice(array, begin=size - 2, end=size), [6, 2], "uint8")
    holds(mx.nd.take(array, mx.nd.array([size - 2], dtype="int64")), [6], "uint8")
    holds(array.max(), [6], "uint8")
    # A position has the dtype of the data, so the axis must be short.
    holds(array.reshape(-1, 8).argmax(axis=1)[-2:], [0, 6], "uint8")
    mx.nd.save("a.npz", array)
    del array
    array = mx.nd.load("a.npz")[0]
    Path("a.npz").unlink()
    # The halves of pickling, so that no more than three copies exist at once.
    rebuild, arguments = array.__reduce__()
    del array
    holds(rebuild(*arguments)[size - 3 :], [2, 6, 2], "uint8")


def test_an_array_may_have_more_than_2_to_the_31_elements(tmp_path):
    run("import test_ndarray; test_ndarray.use_more_than_2_to_the_31_elements()", tmp_path)


@pytest.mark.parametrize(("dtype", "last_exact"), [("float16", 2048), ("uint8", 255), ("bool", 1)])
def test_a_position_that_the_dtype_cannot_hold_is_an_error(dtype, last_exact):
    rows = mx.nd.array(np.eye(2, 3000, last_exact), dtype=dtype)
    holds(rows[:1].argmax(axis=1), [last_exact], dtype)
    with pytest.raises(mx.MXNetError, match=f"cannot hold the position {last_exact + 1}"):
        rows.argmax(axis=1).wait_to_read()


@pytest.mark.parametrize(
    ("left", "right"),
    [((2, 3), (3, 4)), ((2, 3), (3,)), ((3,), (3, 2)), ((4, 2, 3), (3, 2)), ((4, 2, 3), (4, 3, 5))],
)
def test_matrix_products_are_numpys(left, right):
    a, b = (np.arange(np.prod(shape)).reshape(shape) for shape in (left, right))
    assert (mx.nd.array(a) @ mx.nd.array(b)).tolist() == (a @ b).tolist()


def test_item_is_a_python_number():
    item = mx.nd.array([1, 2], dtype="int32").sum().item()
    assert (item, type(item)) == (3, int)

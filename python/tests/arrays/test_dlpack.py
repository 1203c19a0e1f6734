"""Memory is shared with NumPy in both directions, and lives as long as either side needs it."""

import ctypes
import subprocess
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as hnp

import mx

DTYPES = ["float16", "float32", "float64", "int8", "int32", "int64", "uint8", "bool"]


@pytest.mark.parametrize("dtype", DTYPES)
@given(shape=hnp.array_shapes(min_dims=0, min_side=0))
def test_a_round_trip_keeps_the_memory(dtype, shape):
    values = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    array = mx.nd.from_dlpack(values)
    np.testing.assert_array_equal(array.asnumpy(), values, strict=True)
    back = np.from_dlpack(array)
    np.testing.assert_array_equal(back, values, strict=True)
    assert values.size == 0 or back.ctypes.data == values.ctypes.data


def test_writes_are_seen_on_the_other_side():
    array = mx.nd.zeros((3, 100_000)) + 1
    row = np.from_dlpack(array[1])
    assert row.sum() == 100_000
    row[0] = 5
    array *= 2
    array.wait_to_read()
    assert row[:2].tolist() == [10, 2]


def test_a_copy_can_be_asked_for():
    array = mx.nd.ones(2)
    np.from_dlpack(array, copy=True)[:] = 0
    assert array.asnumpy().tolist() == [1, 1]


def test_exported_memory_outlives_the_array():
    values = np.from_dlpack(mx.nd.full(1000, 7))
    for _ in range(10):
        mx.nd.zeros(1000).wait_to_read()
    assert (values == 7).all()


@pytest.mark.parametrize(
    "hold",
    [lambda x: x[1:], mx.nd.to_dlpack_for_read, np.from_dlpack, lambda x: x.__dlpack__(max_version=(1, 0))],
)
def test_borrowed_memory_is_returned_after_its_last_use(hold):
    values = np.ones(500_000, "float32")
    watcher = weakref.ref(values)
    array = mx.nd.from_dlpack(values)
    holder, doubled = hold(array), array * 2
    del values, array
    mx.nd.waitall()
    assert watcher() is not None
    del holder
    mx.nd.waitall()
    assert watcher() is None
    assert (doubled.asnumpy() == 2).all()


def test_a_capsule_is_used_once_and_stays_ordered_with_its_array():
    array = mx.nd.zeros(500_000, dtype="bfloat16")
    capsule = array.to_dlpack_for_write()
    twin = mx.nd.from_dlpack(capsule)
    array += 1
    assert float(twin[-1]) == 1
    with pytest.raises(ValueError, match="not used yet"):
        mx.nd.from_dlpack(capsule)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.ones((2, 3)).T, "must be contiguous"),
        (lambda: np.ones(2, "int16"), "type code 0 and 16 bits"),
        (lambda: np.zeros(9, "uint8")[1:].view("float32"), "not aligned"),
    ],
)
def test_what_cannot_be_shared_is_refused_and_released(make, message):
    values = make()
    watcher = weakref.ref(values)
    with pytest.raises(mx.MXNetError, match=message):
        mx.nd.from_dlpack(values)
    del values
    assert watcher() is None


def test_a_consumer_that_refuses_raises_its_own_error():
    with pytest.raises((RuntimeError, BufferError), match="dtype"):
        np.from_dlpack(mx.nd.ones(2, dtype="bfloat16"))


def test_other_devices_are_refused():
    with pytest.raises(BufferError, match="CPU"):
        mx.nd.ones(1).__dlpack__(dl_device=(2, 0))


def test_from_numpy_takes_over_or_copies():
    values = np.ones(3, "float64")
    shared, copied = mx.nd.from_numpy(values), mx.nd.from_numpy(values, zero_copy=False)
    shared += 1
    shared.wait_to_read()
    assert (values.tolist(), values.flags.writeable) == ([2, 2, 2], False)
    np.testing.assert_array_equal(copied.asnumpy(), np.ones(3), strict=True)
    with pytest.raises(ValueError, match="zero_copy=False"):
        mx.nd.from_numpy(np.ones(4)[::2])


def test_a_program_may_end_with_shared_memory_in_use():
    program = """
import numpy as np, mx
capsule = mx.nd.ones(3).to_dlpack_for_read()
view = np.from_dlpack(mx.nd.ones(3))
results = [mx.nd.from_numpy(np.ones(1_000_000)) * 2 for _ in range(8)]
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60, check=False)
    assert (finished.returncode, finished.stderr) == (0, b"")


@pytest.mark.parametrize(
    "lend", [lambda values: values, lambda values: values.__dlpack__(max_version=(1, 0))]
)
@pytest.mark.parametrize("is_writable", [True, False])
def test_only_writable_memory_is_written(lend, is_writable):
    values = np.ones(3)
    values.flags.writeable = is_writable
    array = mx.nd.from_dlpack(lend(values))
    array += 1
    assert (array.tolist(), values.tolist()) == ([2] * 3, [1 + is_writable] * 3)
    watcher = weakref.ref(values)
    del values, array
    mx.nd.waitall()
    assert watcher() is None


@pytest.mark.parametrize(("copy", "flags"), [(None, 0), (True, 2)])
def test_a_copy_has_its_flag(copy, flags):
    capsule = mx.nd.ones(2).__dlpack__(max_version=(1, 0), copy=copy)
    tensor = mx.nd._capsules._pointer_in(capsule, b"dltensor_versioned")
    assert ctypes.c_uint64.from_address(tensor + 24).value == flags
    assert mx.nd.from_dlpack(capsule).tolist() == [1, 1]

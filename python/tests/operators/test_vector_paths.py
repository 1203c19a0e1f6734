"""The general kernels take other paths by size, dtype and team. Each must give NumPy's values."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx

nd = mx.nd
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-42, -1e-42, 3e38, -3e38, 1, -1]


def drawn(shape: Any, dtype: str = "float32", seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def array(values: np.ndarray) -> Any:
    return nd.array(values, dtype=values.dtype)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_transposes_of_few_and_many_planes(dtype: str, set_threads: Callable[[int], None]) -> None:
    set_threads(3)
    for planes, pixels in itertools.product([2, 3, 4, 5, 7, 19], [0, 3, 37, 9001]):
        x = drawn((2, planes, pixels), dtype)
        with mx.np_shape():
            for axes in [(0, 2, 1), (2, 1, 0), (2, 0, 1)]:
                moved = nd.transpose(array(x), axes=axes)
                assert_array_equal(moved.asnumpy(), x.transpose(axes))
                assert_array_equal(nd.transpose(moved, axes=np.argsort(axes).tolist()).asnumpy(), x)


@pytest.mark.parametrize("length", [2, 3, 7, 8, 100, 513, 1700])
def test_short_rows_broadcast_and_repeat(length: int, set_threads: Callable[[int], None]) -> None:
    set_threads(3)
    whole = drawn((5, 1031, length))
    for shape in [(1, 1, length), (5, 1, length), (5, 1031, 1), (1, 1031, 1), (1, 1031, length)]:
        part = drawn(shape, seed=1)
        assert_array_equal(nd.broadcast_add(array(whole), array(part)).asnumpy(), whole + part)
        assert_array_equal(
            array(part).broadcast_to(whole.shape).asnumpy(), np.broadcast_to(part, whole.shape)
        )
    assert_array_equal(nd.reverse(array(whole), axis=(1, 2)).asnumpy(), whole[:, ::-1, ::-1])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
@pytest.mark.parametrize("length", [3, 65, 2500])
def test_columns_of_every_width_broadcast(dtype: str, length: int) -> None:
    whole, column = drawn((301, length), dtype), drawn((301, 1), dtype, 1)
    assert_array_equal(nd.broadcast_add(array(whole), array(column)).asnumpy(), whole + column)


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_narrow_integers_compare_with_numbers_of_any_size(dtype: str) -> None:
    a, b = drawn(1001, dtype), drawn(1001, dtype, 1)
    a[:3] = np.iinfo(dtype).min, np.iinfo(dtype).max, b[2]
    assert_array_equal(nd.abs(array(a)).asnumpy(), np.abs(a))
    assert_array_equal(nd.maximum(array(a), array(b)).asnumpy(), np.maximum(a, b))
    assert_array_equal(nd.minimum(array(a), array(b)).asnumpy(), np.minimum(a, b))
    assert_array_equal((array(a) >= array(b)).asnumpy(), a >= b)
    for number in [0, 7, 7.5, 255, 256, -1, 2**31, -(2**31) - 1, 2**32 + 7]:
        assert_array_equal((array(a) < number).asnumpy(), a.astype("int64") < number)
        limits = sorted([number, 100])
        assert_array_equal(array(a).clip(*limits).asnumpy(), a.astype("int64").clip(*limits).astype(dtype))


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_narrow_integers_wrap(dtype: str) -> None:
    a = drawn((3, 1001), dtype)
    for b in [drawn((3, 1001), dtype, 1), drawn((3, 1), dtype, 1), drawn((1, 1), dtype, 1)]:
        assert_array_equal(nd.broadcast_add(array(a), array(b)).asnumpy(), a + b)
        assert_array_equal(nd.broadcast_sub(array(a), array(b)).asnumpy(), a - b)
        assert_array_equal(nd.broadcast_mul(array(a), array(b)).asnumpy(), a * b)


@np.errstate(invalid="ignore")  # on Arm, for signalling NaNs
def test_every_float16_and_every_tie_converts() -> None:
    halves = np.arange(65535, dtype="uint16").view("float16")
    assert_array_equal(array(halves).astype("float32").asnumpy(), halves.astype("float32"))
    ties = (halves[:0x7BFF].astype("float32") + halves[1:0x7C00]) / 2
    assert_array_equal(array(ties).astype("float16").asnumpy(), ties.astype("float16"))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_floats_become_integers_around_a_large_one(dtype: str) -> None:
    x = drawn(333) * 1000
    x[200:203] = 3e9, -5e12, np.nan
    assert_array_equal(array(x).astype(dtype).asnumpy(), np.nan_to_num(x).astype("int64").astype(dtype))


def assert_within_one_place(actual: np.ndarray, exact: np.ndarray) -> None:
    expected = exact.astype("float32")
    assert_allclose(actual, expected, rtol=2**-23, atol=2**-149)
    assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
    assert np.mean((actual != expected) & ~np.isnan(expected)) < 0.05


@pytest.mark.parametrize(
    "name", ["sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "log2", "log10"]
)
def test_vector_functions_are_exact_to_the_last_place(name: str) -> None:
    sizes = 10 ** np.linspace(-8, 7, 5001)
    parts = [sizes, -sizes, np.arange(0, 700_000, 97) * np.pi / 2, 10.0 ** np.arange(11), SPECIAL]
    parts += [1 - sizes, sizes - 1, np.linspace(88, 90, 21)]
    x = np.concatenate(parts).astype("float32")
    data = array(x)
    with np.errstate(all="ignore"):
        assert_within_one_place(
            getattr(nd, name)(data, out=data).asnumpy(), getattr(np, name)(x.astype("float64"))
        )


@pytest.mark.parametrize("name", ["exp", "log"])
def test_float64_functions_are_exact_to_the_last_place(name: str) -> None:
    sizes = 10 ** np.linspace(-323, 308, 5001)
    x = np.concatenate(
        [sizes, -sizes, 1 + sizes, np.linspace(-750, 750, 9001), drawn(9001, "float64"), SPECIAL]
    )
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype("float64")
    assert_allclose(getattr(nd, name)(array(x)).asnumpy(), expected, rtol=2**-52, atol=2**-1074)
    assert nd.exp(nd.ones(1, dtype="float64")).asscalar() == math.e


def test_erfinv_is_exact_to_the_last_place() -> None:
    sizes = 10 ** np.linspace(-8, 0, 5001)
    x = np.concatenate([sizes, sizes - 1, 1 - np.arange(999) * 2.0**-24, SPECIAL]).astype("float32")
    exact = nd.erfinv(array(x.astype("float64"))).asnumpy()
    assert_allclose([math.erf(y) for y in exact[:5001]], x[:5001], rtol=1e-14)
    assert_within_one_place(nd.erfinv(array(x)).asnumpy(), exact)


def test_powers_are_exact_to_the_last_place() -> None:
    bases = np.concatenate([10 ** np.linspace(-38, 38, 1001), drawn(1001), SPECIAL]).astype("float32")
    exponents = np.array([*range(-3, 7), 0.5, 0.75, -1.3, 77.7, 1e4, *SPECIAL], "float32")
    with np.errstate(all="ignore"):
        exact = bases.astype("float64") ** exponents[:, None].astype("float64")
        assert_within_one_place(
            nd.broadcast_power(array(bases[None]), array(exponents[:, None])).asnumpy(), exact
        )
        assert_within_one_place(
            nd.broadcast_power(array(bases[:, None]), array(exponents[None])).asnumpy(), exact.T
        )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int64"])
@pytest.mark.parametrize("shape", [(9, 5), (6, 131), (5, 2048), (4, 1025), (2, 5003), (1, 70_001)])
def test_orders_are_stable(dtype: str, shape: tuple[int, int], set_threads: Callable[[int], None]) -> None:
    set_threads(3)
    x = drawn(shape, dtype)
    x[:, 1::3] = x[:, :1]
    if x.dtype.kind == "f":
        x[0, -5:] = SPECIAL[:5]
    ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
    for is_ascend, k in itertools.product([True, False], [0, 3]):
        expected = np.argsort(ranks if is_ascend else -ranks, kind="stable")[:, : k or None]
        settings = {"k": k, "is_ascend": is_ascend, "dtype": "int64"}
        assert_array_equal(nd.topk(array(x), **settings).asnumpy(), expected)
        assert_array_equal(nd.topk(array(x.T), axis=0, **settings).asnumpy(), expected.T)
    assert_array_equal(
        nd.argsort(nd.ones(shape, dtype=dtype), dtype="int64").asnumpy()[0], np.arange(shape[1])
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("shape", [(7, 3), (37, 101), (5, 4999)])
def test_extremes_and_running_sums_along_each_axis(dtype: str, shape: tuple[int, int]) -> None:
    x = np.round(drawn(shape) * 3).astype(dtype)
    if x.dtype.kind == "f":
        x[1, [shape[1] // 2, -1]] = x[2, 0] = x[3, -1] = np.nan
    for axis in (0, 1):
        assert_array_equal(nd.argmax(array(x), axis=axis).asnumpy(), x.argmax(axis))
        assert_array_equal(nd.argmin(array(x), axis=axis).asnumpy(), x.argmin(axis))
        assert_array_equal(nd.cumsum(array(x), axis=axis).asnumpy(), x.cumsum(axis))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("shape", [(9, 16), (67, 49), (3, 4999)])
def test_extremes_over_the_whole_range(dtype: str, shape: tuple[int, int]) -> None:
    x = drawn(shape, dtype)
    if x.dtype.kind == "f":
        x[0] = -np.abs(x[0])
        x[0, [3, -1]] = -0.0, 0.0
        x[1, [5, -2]] = -np.nan, np.nan
        x[2, [1, -3]] = np.inf, -np.inf
    for name, axis in itertools.product(["max", "min"], [0, 1]):
        assert_array_equal(getattr(nd, name)(array(x), axis=axis).asnumpy(), getattr(x, name)(axis))
        if x.itemsize > 1 or shape[axis] < 128:  # positions have the dtype of the data
            assert_array_equal(
                getattr(nd, "arg" + name)(array(x), axis=axis).asnumpy(), getattr(x, "arg" + name)(axis)
            )


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_running_sums_are_rounded_once(dtype: str) -> None:
    x = drawn((3, 5001), dtype)
    for axis in (0, 1):
        assert_array_equal(
            nd.cumsum(array(x), axis=axis).asnumpy(),
            x.cumsum(axis, "float64").astype("float32").astype(dtype),
        )


@pytest.mark.parametrize("stray", [0, -1, 40, -(2**63), 2**63 - 1])
def test_many_rows_are_taken(stray: int) -> None:
    x = drawn((2, 40, 9))
    indices = np.append(np.arange(50) * 7 % 40, stray)
    assert_array_equal(nd.take(array(x), array(indices), axis=1).asnumpy(), x[:, indices.clip(0, 39)])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_columns_are_taken(dtype: str) -> None:
    x = drawn((7, 33), dtype)
    indices = np.array([32, 0, 5, 5, 17])
    assert_array_equal(nd.take(array(x), array(indices), axis=1).asnumpy(), x[:, indices])


@pytest.mark.parametrize(("name", "first", "second"), [("normal", 2, 3), ("uniform", -1, 5)])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_draws_in_bulk_equal_single_draws(name: str, first: int, second: int, dtype: str) -> None:
    draw = getattr(nd.random, name)
    mx.random.seed(5)
    bulk = draw(first, second, shape=20_001, dtype=dtype).asnumpy()
    mx.random.seed(5)
    assert_array_equal(
        draw(nd.array([first]), nd.array([second]), shape=20_001, dtype=dtype).asnumpy()[0], bulk
    )


def test_exponential_draws_in_bulk_equal_single_draws() -> None:
    mx.random.seed(5)
    bulk = nd.random.exponential(2, shape=20_001).asnumpy()
    mx.random.seed(5)
    assert_array_equal(nd.random.exponential(nd.array([2]), shape=20_001).asnumpy()[0], bulk)


def test_integers_from_a_huge_range_are_drawn_evenly() -> None:
    mx.random.seed(5)
    draws = nd.random.randint(-(2**63), 2**62, shape=20_001, dtype="int64").asnumpy()
    assert draws.max() < 2**62
    assert_allclose([np.mean(draws < -(2**62)), np.mean(draws >= 0)], 1 / 3, atol=0.02)


def with_gradient(function: Callable[[Any], Any], x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    data = array(x)
    data.attach_grad()
    with mx.autograd.record():
        y = function(data)
    y.backward(array(drawn(y.shape, seed=1)))
    return y.asnumpy(), data.grad.asnumpy()


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: nd.softmax(x, axis=1), (2, 300_001)),
        (lambda x: nd.softmax(x, axis=1), (2, 2501, 131)),
        (lambda x: nd.log_softmax(x, axis=0), (100_001, 3)),
        (lambda x: nd.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1)), (1, 19, 101, 83)),
        (lambda x: nd.Pooling(x, kernel=(7, 2), pool_type="avg"), (2, 19, 53, 83)),
        (lambda x: nd.Pooling(x, kernel=(5,), stride=(2,), pad=(2,), pool_type="sum"), (1, 19, 9001)),
    ],
)
def test_a_team_shares_one_line_or_image(
    function: Callable[[Any], Any], shape: tuple[int, ...], set_threads: Callable[[int], None]
) -> None:
    set_threads(1)
    alone = with_gradient(function, drawn(shape))
    set_threads(16)
    for shared, expected in zip(with_gradient(function, drawn(shape)), alone, strict=True):
        assert_allclose(shared, expected, rtol=1e-5, atol=1e-6 * np.abs(expected).max())


def test_remainders_are_exact() -> None:
    sizes = np.concatenate([10 ** np.linspace(-40, 38, 201), np.arange(50) / 10, drawn(50), SPECIAL])
    x = np.concatenate([sizes, -sizes]).astype("float32")
    with np.errstate(all="ignore"):
        expected = np.where(x == 0, 0, x[:, None] % x)
    assert_array_equal(nd.broadcast_mod(array(x[:, None]), array(x[None])).asnumpy(), expected)


@pytest.mark.parametrize("mode", ["edge", "reflect"])
@pytest.mark.parametrize(
    "widths", [(0, 0, 0, 0, 1, 2, 3, 0), (0, 0, 2, 1, 0, 0, 0, 9), (1, 2, 1, 0, 1, 1, 1, 1)]
)
def test_borders_of_many_images(
    mode: Any, widths: tuple[int, ...], set_threads: Callable[[int], None]
) -> None:
    set_threads(3)
    x = drawn((3, 37, 31, 33))
    expected = np.pad(x, np.reshape(widths, (4, 2)), mode)
    assert_array_equal(nd.pad(array(x), mode=mode, pad_width=widths).asnumpy(), expected)


@pytest.mark.parametrize("share", [0.001, 0.5, 1])
def test_long_masks_are_counted_and_applied(share: float) -> None:
    flags = np.random.default_rng(0).random(5003) < share
    x = drawn(5003, "int32")
    assert_array_equal(nd.contrib.boolean_mask(array(x), array(flags)).asnumpy(), x[flags])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("channels", "stride"), [(1, 1), (3, 2), (5, 3), (15, 1)])
def test_averages_of_few_channels(
    dtype: str, channels: int, stride: int, set_threads: Callable[[int], None]
) -> None:
    set_threads(3)
    x = drawn((2, channels, 9, 1201), dtype)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 4), (2, 3))[:, :, ::stride, ::stride]
    settings = {"kernel": (3, 4), "stride": (stride, stride), "pad": (1, 2), "count_include_pad": False}
    pooled = nd.Pooling(array(x), pool_type="avg", **settings)
    assert_allclose(pooled.asnumpy(), np.nanmean(windows, (4, 5)), atol=1e-6)


def test_short_lines_of_every_length_are_sorted() -> None:
    for length in [*range(1, 70), 255, 256, 257, 700, 2047]:
        x = drawn((33, length))
        assert_array_equal(nd.sort(array(x)).asnumpy(), np.sort(x))

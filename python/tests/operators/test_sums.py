"""Sums of many values stay accurate, take little scratch, and fit their dtype or fail."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mx
from scripts import run

nd = mx.nd
MANY = 2_000_000


def gradient_of(function, x, head=None):
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward(None if head is None else nd.full(y.shape, head, dtype=y.dtype))
    return x.grad.asnumpy()


def close(actual, expected, tolerance=2e-6):
    np.testing.assert_allclose(np.asarray(actual, "float64"), expected, rtol=tolerance)


@given(
    st.lists(
        st.tuples(st.sampled_from([1, 2, 3, 17, 70, 2049]), st.booleans()), min_size=1, max_size=4
    ).filter(lambda axes: np.prod([size for size, _ in axes]) < 400_000 and any(flag for _, flag in axes)),
    st.sampled_from(["float32", "float64", "int32"]),
)
def test_reductions_across_tiles_and_threads(axes, dtype):
    values = np.random.default_rng(0).integers(-9, 9, [size for size, _ in axes]).astype(dtype)
    x = nd.array(values, dtype=dtype)
    axis = tuple(index for index, (_, is_reduced) in enumerate(axes) if is_reduced)
    for name in ("sum", "max"):
        result = getattr(x, name)(axis=axis, keepdims=True)
        np.testing.assert_array_equal(result.asnumpy(), getattr(values, name)(axis, keepdims=True))
    np.testing.assert_array_equal(x.argmin(axis[0], True).asnumpy(), values.argmin(axis[0], keepdims=True))
    np.testing.assert_array_equal(nd.cumsum(x, axis[0]).asnumpy(), values.cumsum(axis[0]))
    variance = nd.moments(x.astype("float64"), axes=axis, keepdims=True)[1]
    close(variance, values.var(axis, "float64", keepdims=True), 1e-9)


AVERAGES = {
    "global": lambda x: nd.Pooling(x, global_pool=True, pool_type="avg"),
    "window": lambda x: nd.Pooling(x, kernel=x.shape[2:], pool_type="avg"),
    "adaptive": lambda x: nd.contrib.AdaptiveAvgPooling2D(x.reshape(1, 2, -1, 2), 1),
    "adaptive along rows": lambda x: nd.contrib.AdaptiveAvgPooling2D(x.reshape(1, 2, 1, -1), 1),
    "region": lambda x: nd.contrib.ROIAlign(x, nd.array([[0, 0, 0, 999, 999]]), (1, 1), 1),
    "sensitive region": lambda x: nd.contrib.PSROIPooling(x, nd.array([[0, 0, 0, 999, 999]]), 1, 2, 1),
    "mean": lambda x: x.reshape(-1, 2).mean(axis=0),
    "moments": lambda x: nd.moments(x)[0],
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", AVERAGES)
def test_the_average_of_a_constant_is_that_constant(name, dtype):
    x = nd.full((1, 2, 1000, 1000), 0.7, dtype=dtype)
    close(AVERAGES[name](x), float(np.array(0.7, dtype)), 2e-7)


def test_the_mean_of_columns_does_not_overflow():
    close(nd.full((101, 5000), 3e38).mean(axis=0), 3e38)


def test_global_pooling_at_4k():
    x = nd.full((1, 1, 2160, 3840), 0.7)
    assert nd.Pooling(x, global_pool=True, pool_type="avg").item() == np.float32(0.7)
    close(nd.Pooling(x, global_pool=True, pool_type="sum"), 0.7 * x.size)
    close(nd.Pooling(x, global_pool=True, pool_type="lp", p_value=2), 0.7 * x.size**0.5)


def test_pooling_of_narrow_dtypes():
    for dtype in ("float16", "int32"):
        x = nd.full((1, 1, 2, 2), 50_000, dtype=dtype) / 100
        assert nd.Pooling(x, kernel=(2, 2), pool_type="lp", p_value=2).item() == pytest.approx(1000, abs=1)
    assert nd.Pooling(nd.ones((1, 1, 7, 7), dtype="uint8"), kernel=(7, 7), pool_type="avg").item() == 1


@pytest.mark.parametrize("dtype", ["float16", "int32"])
@pytest.mark.parametrize("kind", ["avg", "max"])
@pytest.mark.parametrize("shape", [(2, 3, 100_001), (2, 2, 601, 300), (9, 8, 70, 70), (1, 2, 4, 400, 400)])
def test_pooling_converts_large_images_in_pieces(shape, kind, dtype):
    x = nd.random.randint(0, 99, shape=shape).astype("float64")
    rank = len(shape) - 2
    for size, stride, pad, convention in ((3, 2, 1, "full"), (2, 3, 0, "valid")):
        window = {"kernel": (size,) * rank, "stride": (stride,) * rank, "pad": (pad,) * rank}
        narrow, wide = (
            nd.Pooling(each, pool_type=kind, pooling_convention=convention, **window)
            for each in (x.astype(dtype), x)
        )
        np.testing.assert_array_equal(narrow.asnumpy(), wide.astype(dtype).asnumpy())


@pytest.mark.parametrize("kind", ["sum", "max"])
def test_the_gradient_of_windows_that_overlap_much(kind):
    x = nd.zeros((1, 1, 9999))
    x[0, 0, 4999] = 1
    close(gradient_of(lambda x: nd.Pooling(x, kernel=(5000,), pool_type=kind), x, 0.1)[0, 0, 4999], 500)


def normalized(name, x):
    """Each of these takes its statistics over all of the vector `x`."""
    one, zero = nd.ones(1), nd.zeros(1)
    if name == "BatchNorm":
        with mx.autograd.train_mode():
            return nd.BatchNorm(x.reshape(-1, 1), one, zero, zero.copy(), one.copy(), eps=1e-5)
    if name == "LayerNorm":
        return nd.LayerNorm(x, nd.ones_like(x), nd.zeros_like(x))
    if name == "LayerNorm by columns":
        return nd.LayerNorm(nd.stack(x, x, axis=1), nd.ones_like(x), nd.zeros_like(x), axis=0)[:, 1]
    return getattr(nd, name)(x.reshape(1, 1, -1), one, zero, eps=1e-5)


NORMALIZATIONS = ["BatchNorm", "GroupNorm", "InstanceNorm", "LayerNorm", "LayerNorm by columns"]


@pytest.mark.parametrize("name", NORMALIZATIONS)
@pytest.mark.parametrize(("size", "value"), [(768, 1000.1), (MANY + 1, 1000.1), (1001, -3e29)])
def test_a_constant_is_normalized_to_zero(name, size, value):
    assert not normalized(name, nd.full(size, value)).asnumpy().any()


@pytest.mark.parametrize("name", NORMALIZATIONS)
@pytest.mark.parametrize("outlier", [0, 1e7])
def test_normalizing_with_a_large_mean(name, outlier):
    values = np.random.default_rng(0).normal(1000, 1, MANY + 1).astype("float32")
    values[[0, MANY // 2]] += outlier
    exact = (values - values.mean(dtype="float64")) / np.sqrt(values.var(dtype="float64") + 1e-5)
    np.testing.assert_allclose(
        normalized(name, nd.array(values)).asnumpy().ravel(), exact, rtol=1e-5, atol=4e-5
    )


@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_normalizing_values_whose_squares_overflow(name):
    close(normalized(name, nd.array([3e30, -3e30])).asnumpy().ravel(), [1, -1])


@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_the_gradient_of_normalizing_with_a_large_mean(name):
    values, head = np.random.default_rng(0).normal(size=(2, 1000))
    x = nd.array(values + 1e5)
    exact = x.asnumpy() - x.asnumpy().mean(dtype="float64")
    head -= head.mean()
    deviation = np.sqrt(exact.var() + 1e-5)
    exact /= deviation
    actual = gradient_of(lambda x: normalized(name, x).reshape(-1) * nd.array(head + 10), x)
    np.testing.assert_allclose(actual, (head - exact * (head * exact).mean()) / deviation, atol=1e-4)


def test_layer_norm_in_float16_with_a_large_mean():
    values = np.random.default_rng(0).normal(1000, 1, (1100, 1000)).astype("float16")
    results = []
    for dtype in ("float16", "float64"):
        x = nd.array(values, dtype=dtype)
        gamma = nd.linspace(0, 1, 1000).astype("float16").astype(dtype)
        layer = lambda x: nd.LayerNorm(x, gamma, gamma)  # noqa: B023, E731
        results.append([layer(x).asnumpy(), gradient_of(lambda x: layer(x) ** 2, x)])  # noqa: B023
    np.testing.assert_allclose(*results, rtol=4e-3, atol=4e-3)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_a_long_line(axis):
    line = nd.full(MANY, 1000 + np.log(0.7))
    line[0] = 1000
    x = nd.stack(line, line, axis=1 - axis)
    close(nd.softmax(x, axis=axis).asnumpy().sum(axis, "float64"), 1)
    close(np.exp(nd.log_softmax(x, axis=axis).asnumpy().astype("float64")).sum(axis), 1)


def test_l2_normalization_of_values_whose_squares_overflow():
    close(nd.L2Normalization(nd.array([[3e30, 4e30]])), [[0.6, 0.8]])


@pytest.mark.parametrize(
    ("function", "values", "head"),
    [
        (lambda x: x * 65536, [0.01], 0.001),
        (lambda x: x * 1e-7, [30000], 30000),
        (lambda x: x / 100000, [30000], 1000),
        (lambda x: 100000**x, [0.125], 1),
        (lambda x: nd.norm(x, out_dtype="float32"), [60000, 60000], 1),
        (nd.prod, [300, 0.001, 300, 0.001], 1),
        (lambda x: nd.contrib.box_iou(x[:1], x[1:]), [[0, 0, 400, 400], [100, 100, 500, 500]], 100),
        (lambda x: nd.linalg.gemm(x, x, x, alpha=0.01), [[300]], 1),
        (lambda x: nd.linalg.syrk(x, alpha=0.01), [[300]], 1),
        (lambda x: nd.linalg.trmm(x, x, alpha=0.01), [[300]], 1),
    ],
)
def test_float16_need_hold_only_results_and_gradients(function, values, head):
    def results(dtype):
        x = nd.array(values, dtype="float16").astype(dtype)
        x.attach_grad()
        with mx.autograd.record():
            y = function(x)
        y.backward(nd.ones_like(y) * head)
        return y.asnumpy(), x.grad.asnumpy()

    for narrow, wide in zip(results("float16"), results("float64"), strict=True):
        np.testing.assert_allclose(narrow, wide, rtol=2e-3)


def test_small_terms_count_beside_large_ones():
    assert nd.array([1e8, 1, -1e8]).sum().item() == 1
    assert nd.array([[1e8] * 2, [1] * 2, [-1e8] * 2] * 100).sum(axis=0).tolist() == [100, 100]
    assert nd.add_n(*[nd.ones(1, dtype="float16")] * 3000).item() == 3000
    assert nd.moments(nd.full(MANY, 1000.1))[1].item() == 0


SCATTERS = {
    "Embedding": lambda table, ids: nd.Embedding(ids, table, *table.shape),
    "sparse Embedding": lambda table, ids: nd.Embedding(ids, table, *table.shape, sparse_grad=True),
    "take": nd.take,
    "gather_nd": lambda table, ids: nd.gather_nd(table, ids.reshape(1, -1)),
    "broadcast": lambda table, ids: table[1:2].broadcast_to((ids.size, table.shape[1])),
}


@pytest.mark.parametrize(("width", "dtype"), [(1, "float32"), (4, "float32"), (4, "float16")])
@pytest.mark.parametrize("name", SCATTERS)
def test_the_gradient_of_a_row_that_is_read_very_often(name, width, dtype):
    ids = nd.ones(MANY)
    result = gradient_of(lambda table: SCATTERS[name](table, ids), nd.zeros((3, width), dtype=dtype), 0.01)
    assert result.tolist() == [[0] * width, [20_000] * width, [0] * width]


def test_the_gradient_of_a_pixel_that_is_sampled_very_often():
    grid = nd.zeros((1, 2, 1000, 500))
    close(gradient_of(lambda x: nd.BilinearSampler(x, grid), nd.ones((1, 1, 1, 1)), 0.01), 5000)
    regions = nd.zeros((100_000, 5))
    close(
        gradient_of(lambda x: nd.contrib.ROIAlign(x, regions, (1, 1), 1), nd.ones((1, 1, 1, 1)), 0.01), 1000
    )


@pytest.mark.parametrize("width", [1, 4])
def test_long_sparse_products(width):
    row = nd.full((1, MANY), 0.01).tostype("csr")
    close(nd.dot(row, nd.ones((MANY, width))), 20_000)


def test_group_adagrad_of_a_long_row():
    history = nd.zeros((1, 1))
    nd.contrib.group_adagrad_update(nd.ones((1, MANY)), nd.full((1, MANY), 0.1), history, lr=1)
    close(history, 0.01)


def integers(values, dtype):
    return nd.array(np.array(values, dtype), dtype=dtype)


SEVENS = np.full((20, 20), 7)
OVERFLOWS = {
    "count": lambda: (integers(SEVENS, "uint8") == 7).sum(),
    "count of bool": lambda: integers(SEVENS, "bool").sum(),
    "nansum": lambda: integers(SEVENS, "int8").nansum(),
    "int64": lambda: integers([2**62, 2**62], "int64").sum(),
    "prod": lambda: integers([2**16, 2**15], "int32").prod(),
    "prod of int64": lambda: integers([2**62] * 5, "int64").prod(),
    "cumsum": lambda: nd.cumsum(integers(SEVENS, "uint8")),
    "cumsum of int64": lambda: nd.cumsum(integers([2**62, 2**62], "int64")),
    "norm": lambda: integers([200, 200], "uint8").norm(),
    "variance": lambda: nd.moments(integers([0, 200], "uint8"))[1],
    "dot": lambda: nd.dot(*[integers(SEVENS, "uint8")] * 2),
    "dot past float64": lambda: nd.dot(
        integers([2**27 + 1, 2**27], "int32"), integers([2**27 + 1, -(2**27) - 2], "int32")
    ),
    "pooling": lambda: nd.Pooling(integers([[SEVENS]], "uint8"), kernel=(9, 9), pool_type="sum"),
    "global pooling": lambda: nd.Pooling(integers([[SEVENS]], "uint8"), global_pool=True, pool_type="sum"),
    "sparse sum": lambda: integers(SEVENS, "uint8").tostype("csr").sum(),
    "sparse dot": lambda: nd.dot(integers(SEVENS, "uint8").tostype("csr"), integers(SEVENS, "uint8")),
    "ravel": lambda: nd.ravel_multi_index(nd.array([[4097], [1]]), shape=(5000, 4096)),
    "ravel of int64": lambda: nd.ravel_multi_index(integers([[2**62], [1]], "int64"), shape=(-1, 4)),
    "argsort": lambda: nd.zeros(3000).argsort(dtype="float16"),
    "matching": lambda: nd.contrib.bipartite_matching(nd.zeros((1, 3000), dtype="float16"), threshold=0)[0],
    "arange": lambda: nd.arange(2**24 - 2, 2**24 + 2),
    "arange in twos": lambda: nd.arange(2**24 + 1, 2**24 + 9, 2),
    "exp": lambda: integers([10], "uint8").exp(),
    "log": lambda: integers([0], "int32").log(),
    "arange of uint8": lambda: nd.arange(257, dtype="uint8"),
    "arange_like": lambda: nd.contrib.arange_like(nd.zeros(3000, dtype="float16")),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_a_result_that_its_dtype_cannot_hold_is_an_error(name):
    with pytest.raises(mx.MXNetError, match="cannot hold"):
        OVERFLOWS[name]().wait_to_read()


def test_only_the_result_must_fit():
    assert integers([2**62, 2**62, -(2**62), 1], "int64").sum().item() == 2**62 + 1
    assert integers([2**63 - 1] * 3, "int64").mean().item() == 2**63 - 1
    assert integers([2**62, 2**62, 0], "int64").prod().item() == 0
    assert integers([255] * 400, "uint8").mean().item() == 255
    assert nd.cumsum(integers(SEVENS, "uint8"), dtype="int32")[-1].item() == 2800
    assert nd.arange(256, dtype="uint8")[-1].item() == 255
    assert nd.arange(0, 2**25, 2**20)[-1].item() == 31 * 2**20


def batch_norm(x, **attributes):
    gamma = nd.linspace(0.5, 1.5, x.shape[1]).astype("float64" if x.dtype == np.float64 else "float32")
    return nd.BatchNorm(x, gamma, gamma, gamma.copy(), gamma.copy(), fix_gamma=False, **attributes)


def softmax_output(x):
    labels = nd.arange(x[:, 0].size).reshape(x.shape[0], -1) % 6 - 1
    return nd.SoftmaxOutput(x, labels, x.size, multi_output=True, use_ignore=True, normalization="valid")


IN_SLABS = {
    "BatchNorm": batch_norm,
    "BatchNorm, moving": lambda x: batch_norm(x, use_global_stats=True),
    "LayerNorm": lambda x: nd.LayerNorm(x, nd.ones(5, dtype=x.dtype), nd.ones(5, dtype=x.dtype), axis=1),
    "LRN": lambda x: nd.LRN(x, nsize=3, alpha=1),
    "L2Normalization": lambda x: nd.L2Normalization(x, mode="channel"),
    "softmax": lambda x: nd.softmax(x, axis=1),
    "SoftmaxOutput": softmax_output,
    "average": lambda x: nd.Pooling(x, kernel=(3, 3), pad=(1, 1), pool_type="avg", count_include_pad=False),
    "maximum": lambda x: nd.Pooling(x, kernel=(3, 3), stride=(2, 2)),
}


@pytest.mark.parametrize("shape", [(2, 5, 350, 301), (70, 5, 40, 41)])
@pytest.mark.parametrize("name", IN_SLABS)
def test_float16_is_converted_in_slabs(name, shape):
    values = np.random.default_rng(0).normal(size=shape) + np.linspace(0, 2, shape[0]).reshape(-1, 1, 1, 1)
    results = []
    for dtype in ("float16", "float64"):
        x = nd.array(values, dtype="float16").astype(dtype)
        x.attach_grad()
        with mx.autograd.record():
            y = IN_SLABS[name](x)
        y.backward((nd.arange(y.size) % 11 / 8).reshape(y.shape).astype(dtype))
        results.append([y.asnumpy(), x.grad.asnumpy()])
    for narrow, wide in zip(*results, strict=True):
        np.testing.assert_allclose(narrow, wide, atol=2e-3 * np.abs(wide).max())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_statistics_of_slabs_add_up(dtype):
    rng = np.random.default_rng(0)
    trend = np.linspace(100, 104, 400_000).reshape(-1, 1)
    x = nd.array(rng.normal(trend, [0.5, 1, 2])).astype(dtype)
    values = x.astype("float64").asnumpy()
    gamma, beta, mean, variance = (nd.ones(3) for _ in range(4))
    gamma.attach_grad()
    with mx.autograd.record():
        y = nd.BatchNorm(x, gamma, beta, mean, variance, eps=0, momentum=0, fix_gamma=False)
    y.backward(x)
    close(mean, values.mean(axis=0))
    close(variance, values.var(axis=0))
    close(gamma.grad, len(values) * values.std(axis=0), 1e-4)


@pytest.mark.parametrize(
    ("dtype", "work", "results"),
    [
        ("uint8", "x.argmax(), x.max(axis=0), x.mean()", 0),
        ("float16", "x.norm(), x.nansum(axis=0), x.nanprod(), *nd.moments(x)", 0),
        ("float16", "nd.Pooling(x.reshape(1, 4, -1), global_pool=True, pool_type='avg'),", 0),
        ("uint8", "nd.Pooling(x.reshape(1, 1, 4096, -1), kernel=(8, 8), stride=(8, 8)),", 0),
        ("float16", "nd.cumsum(x),", 1),
        ("float16", "nd.softmax(x),", 1),
        ("float16", "nd.LayerNorm(x, x[0], x[1]),", 1),
        ("float16", "nd.softmax(x, axis=0),", 1),
        ("float16", "nd.SoftmaxOutput(x, x[0]),", 1),
        ("float16", "nd.L2Normalization(x),", 1),
        ("float16", "nd.LRN(x, nsize=3),", 2),
        ("float16", "nd.BatchNorm(x, *nd.ones((4, 4096))),", 1),
        ("float16", "gradient_of(lambda: nd.BatchNorm(x, *nd.ones((4, 4096)))),", 4),
        ("float16", "gradient_of(lambda: nd.LayerNorm(x, *nd.ones((2, 4096), dtype=x.dtype))),", 4),
        ("float16", "gradient_of(lambda: nd.SoftmaxOutput(x, nd.zeros(4096))),", 3),
        (
            "float16",
            "gradient_of(lambda: nd.Pooling(x.reshape(64, -1, 64), (8,), stride=(8,), layout='NWC')),",
            3,
        ),
    ],
)
def test_no_widened_copy_is_made(dtype, work, results):
    run(f"""
import mx
from mx import nd
x = nd.zeros((4096, 4096), dtype="{dtype}")
def gradient_of(function):
    x.attach_grad()
    with mx.autograd.record():
        y = function()
    y.backward()
    return x.grad
for result in ({work}):
    result.wait_to_read()
assert mx.runtime.memory_statistics().peak_bytes < ({results} + 1.5) * x.size * x.dtype().itemsize
""")

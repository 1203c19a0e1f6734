"""What a row in the table of operator cases cannot say about linear algebra."""

import numpy as np
import pytest

import mx
from scripts import run


def loss_through(function, root):
    """A number that depends on every output of `function`, at a symmetric matrix made from `root`."""
    outputs = function(mx.nd.linalg.syrk(root))
    random = np.random.default_rng(1)
    parts = outputs if isinstance(outputs, list) else [outputs]
    return sum((part * mx.nd.array(random.normal(size=part.shape), dtype="float64")).sum() for part in parts)


@pytest.mark.parametrize("name", ["_linalg_potrf", "_linalg_syevd", "_npi_cholesky", "_npi_eigh"])
def test_derivatives_at_symmetric_matrices(name):
    point, direction = np.random.default_rng(0).normal(size=(2, 2, 3, 5))

    def derivatives(step):
        """The loss and its first two derivatives along the direction."""
        distance = mx.nd.array([step], dtype="float64")
        distance.attach_grad()
        with mx.autograd.record():
            root = mx.nd.array(point, dtype="float64") + distance * mx.nd.array(direction, dtype="float64")
            loss = loss_through(getattr(mx.nd.op, name), root)
            (slope,) = mx.autograd.grad(loss, [distance], create_graph=True)
        slope.backward()
        return np.array([array.asscalar() for array in (loss, slope, distance.grad)])

    differences = (derivatives(1e-6) - derivatives(-1e-6)) / 2e-6
    np.testing.assert_allclose(derivatives(0)[1:], differences[:2], rtol=1e-6)


def test_equal_eigenvalues_have_a_gradient():
    matrix = mx.nd.array(2 * np.eye(3))
    matrix.attach_grad()
    with mx.autograd.record():
        trace = mx.nd.linalg.syevd(matrix)[1].sum()
    trace.backward()
    np.testing.assert_allclose(matrix.grad.asnumpy(), np.eye(3), atol=1e-6)


def test_large_batches_and_matrices():
    root = np.random.default_rng(2).normal(size=(6, 90, 200))
    matrices = root @ root.swapaxes(1, 2) / 200
    array = mx.nd.array(matrices)
    vectors, values = (part.asnumpy() for part in mx.nd.linalg.syevd(array))
    np.testing.assert_allclose(vectors.swapaxes(1, 2) @ (values[..., None] * vectors), matrices, atol=1e-4)
    q, lower = (part.asnumpy() for part in mx.nd.linalg.gelqf(array))
    np.testing.assert_allclose(lower @ q, matrices, atol=1e-4)
    for inverse in (mx.nd.linalg.inverse(array), mx.nd.linalg.potri(mx.nd.linalg.potrf(array))):
        np.testing.assert_allclose(inverse.asnumpy(), np.linalg.inv(matrices), atol=1e-4)


def test_a_determinant_survives_extreme_factors():
    matrix = mx.nd.array(np.diag([1e200, -1e200, 1e-200, 2e-200]), dtype="float64")
    assert mx.nd.linalg.det(matrix).asscalar() == pytest.approx(-2)


def test_empty_matrices_and_scalars():
    with mx.np_shape():
        empty = mx.nd.zeros((2, 0, 0))
        assert mx.nd.linalg.det(empty).asnumpy().tolist() == [1, 1]
        for name in ("potrf", "potri", "inverse"):
            assert getattr(mx.nd.linalg, name)(empty).asnumpy().shape == (2, 0, 0)
        assert mx.nd.dot(mx.nd.zeros((2, 0)), mx.nd.zeros((0, 1))).asnumpy().tolist() == [[0], [0]]
        assert mx.nd.dot(mx.nd.ones((3,)), mx.nd.ones((3,))).shape == (1,)
        assert mx.nd.linalg.det(mx.nd.ones((2, 2))).shape == ()


UNDER_A_LIMIT = """
import resource

x = mx.nd.array(2 * np.eye(300), dtype="float64")
(mx.nd.ones(1 << 20) + 1).wait_to_read()  # starts the threads
_, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
for megabytes in (20, 50, 90, 130, 190):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), hard_limit))
    for compute in (lambda: mx.nd.dot(x, x), lambda: mx.nd.linalg.inverse(x)):
        try:
            print(compute().max().item())
        except mx.MXNetError as error:
            print("out of memory" in str(error))
"""


def test_openblas_is_not_left_to_run_out_of_memory():
    printed = run(UNDER_A_LIMIT, OMP_NUM_THREADS="8", MALLOC_ARENA_MAX="1")
    assert printed.split() == ["True"] * 8 + ["4.0", "0.5"]


def test_openblas_gets_no_more_callers_than_it_was_built_for():
    script = 'x = mx.nd.ones((3200, 1000), dtype="float64"); print(mx.nd.dot(x, x[:1000]).min().item())'
    assert run(script, OMP_NUM_THREADS="200") == "1000.0\n"


@pytest.mark.parametrize(
    "product",
    [
        lambda x: mx.nd.dot(x, x),
        lambda x: mx.nd.dot(x.reshape(-1, 2), x.reshape(-1, 2), transpose_a=True) * 2,
        lambda x: mx.nd.linalg.gemm2(x.reshape(2, -1), x.reshape(-1, 2), alpha=2),
        lambda x: mx.nd.FullyConnected(x.reshape(1, -1), x.reshape(1, -1), mx.nd.zeros(1), num_hidden=1),
        lambda x: mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=1, name="a")).eval(
            x=x.reshape(1, -1), a_weight=x.reshape(1, -1), a_bias=mx.nd.zeros(1)
        )[0],
        lambda x: mx.nd.Convolution(*[x.reshape(1, -1, 1)] * 2, kernel=(1,), num_filter=1, no_bias=True),
    ],
)
def test_a_long_product_stays_accurate(product):
    count = 20_000_000
    np.testing.assert_allclose(product(mx.nd.full(count, 0.7)).asnumpy(), 0.49 * count, rtol=2e-5)


@pytest.mark.parametrize(("channels", "groups"), [(1, 1), (2, 2)])
def test_the_gradient_of_a_weight_stays_accurate_over_many_pixels(channels, groups):
    weight = mx.nd.ones((channels, 1, 1, 1))
    weight.attach_grad()
    with mx.autograd.record():
        images = mx.nd.full((2, channels, 3000, 3000), 0.7)
        y = mx.nd.Convolution(
            images, weight, kernel=(1, 1), num_filter=channels, num_group=groups, no_bias=True
        )
    y.backward()
    np.testing.assert_allclose(weight.grad.asnumpy(), 0.7 * 18_000_000, rtol=2e-5)


def test_gemm_of_integers_truncates_only_the_sum():
    one = mx.nd.ones((1, 1), dtype="int32")
    assert mx.nd.linalg.gemm(one, one, one, alpha=0.5, beta=0.5).item() == 1


def test_a_singular_matrix_gets_no_gradient_from_slogdet():
    matrices = mx.nd.array([[[1, 2], [2, 4]], [[1, 0], [0, 2]]])
    matrices.attach_grad()
    with mx.autograd.record():
        _, logarithms = mx.nd.linalg.slogdet(matrices)
    logarithms.backward()
    np.testing.assert_array_equal(matrices.grad, [[[0, 0], [0, 0]], [[1, 0], [0, 0.5]]])

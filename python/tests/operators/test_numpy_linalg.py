"""The operators behind `np.linalg` on odd shapes and dtypes, and with repeated eigenvalues."""

import numpy as np
import pytest

import mx
from mx._abi import as_list
from operator_cases import seeded

FUNCTIONS = {
    "inv": np.linalg.inv,
    "det": np.linalg.det,
    "slogdet": np.linalg.slogdet,
    "cholesky": np.linalg.cholesky,
    "eig": np.linalg.eig,
    "eigh": np.linalg.eigh,
    "pinv_scalar_rcond": np.linalg.pinv,
    "svd": np.linalg.svd,
}


@pytest.fixture(autouse=True)
def numpy_shapes():
    with mx.np_shape():
        yield


def results_of(name, values):
    outputs = getattr(mx.nd.op, f"_npi_{name}")(mx.nd.array(values, dtype=values.dtype))
    return [output.asnumpy() for output in as_list(outputs)]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shape", [(1, 1), (0, 0), (2, 0, 0), (0, 3, 3)])
@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_shapes_and_dtypes_are_numpys(name, shape, dtype):
    values = np.ones(shape, dtype)
    expected = FUNCTIONS[name](values)
    expected = expected if isinstance(expected, tuple) else [expected]
    for got, want in zip(results_of(name, values), expected, strict=True):
        # NumPy leaves an empty pseudo-inverse in the dtype of the input.
        want = np.asarray(want, "float32" if dtype == "float32" else "float64")
        np.testing.assert_array_equal(got, want, strict=True)


def test_a_singular_matrix_has_a_determinant():
    assert results_of("det", np.ones((3, 3))) == [0]
    assert results_of("slogdet", np.ones((3, 3))) == [0, -np.inf]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_repeated_eigenvalues_stay_real(dtype):
    random = seeded("repeated")
    vectors = random.uniform(-1, 1, (200, 5, 5)) + 4 * np.eye(5)
    matrices = (vectors * [1, 1, 1, 0, 0] @ np.linalg.inv(vectors)).astype(dtype)
    assert np.iscomplexobj(np.linalg.eigvals(matrices))
    values, found = results_of("eig", matrices)
    np.testing.assert_allclose(np.sort(values), np.tile([0, 0, 1, 1, 1], (200, 1)), atol=1e-5)
    np.testing.assert_allclose(matrices @ found, found * values[:, None], atol=1e-5)
    # In float64 some eigenvalues are exactly equal, and LAPACK itself may give those the same vector.
    if dtype == "float32":
        assert (np.linalg.matrix_rank(found) == 5).all()


def test_an_eigenvalue_with_too_few_vectors_stays_real():
    vectors = seeded("defective").uniform(-1, 1, (50, 2, 2)) + 3 * np.eye(2)
    matrices = vectors @ [[2, 1], [0, 2]] @ np.linalg.inv(vectors)
    assert np.iscomplexobj(np.linalg.eigvals(matrices))
    values, found = results_of("eig", matrices)
    np.testing.assert_allclose(values, 2, atol=1e-6)
    np.testing.assert_allclose(matrices @ found, found * values[:, None], atol=1e-12)


@pytest.mark.parametrize("order", [1, 1.5, 2, 3])
def test_the_norm_of_a_zero_vector_has_a_gradient_of_zero(order):
    rows = mx.nd.array([[0, 0], [0, -2]])
    rows.attach_grad()
    with mx.autograd.record():
        norms = mx.nd.op._npi_norm(rows, ord=order, axis=1)
    norms.backward()
    np.testing.assert_allclose(norms, [0, 2], rtol=1e-6)
    np.testing.assert_allclose(rows.grad, [[0, 0], [0, -1]], rtol=1e-6)

"""The operators behind `np.linalg`."""

import numpy as np

from . import Bad, Case, Input, distinct, given
from .factorizations import positive_definite, well_conditioned

SQUARES = well_conditioned(2, 3, 3)


def with_real_eigenvalues(*shape):
    def draw(random):
        vectors = random.uniform(-1, 1, shape) + 3 * np.eye(shape[-1])
        return vectors * np.arange(-1.0, shape[-1] - 1) @ np.linalg.inv(vectors)

    return Input(draw)


def signs_of_largest(vectors, axis):
    return np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(axis, keepdims=True), axis))


def svd(a):
    u, values, v = np.linalg.svd(a, full_matrices=False)
    signs = signs_of_largest(v, -1)
    return u * signs.swapaxes(-1, -2), values, v * signs


def eigh(a, triangle):
    values, vectors = np.linalg.eigh(a, triangle)
    return values, vectors * signs_of_largest(vectors, -2)


def norm(shape, order, axis=None, keepdims=False):
    """With the attributes that MXNet's frontend passes."""
    flag = {None: -2 if axis is None else 1, "fro": 1, "nuc": 2}.get(order, -1)
    attributes = {"ord": order if flag == -1 else 2, "axis": axis, "keepdims": keepdims, "flag": flag}
    return Case(
        "_npi_norm", [distinct(shape)], attributes, lambda x: np.linalg.norm(x, order, axis, keepdims)
    )


def of_triangle(op, attributes, reference):
    """Their gradients are symmetric; test_linalg.py checks them against finite differences."""
    return Case(op, [positive_definite(2, 3, 3)], attributes, reference, gradient=None)


RANK_ONE = given([[1, 2, 3], [2, 4, 6]])

CASES = [
    Case("_npi_inv", [SQUARES], {}, np.linalg.inv),
    Case("_npi_det", [SQUARES], {}, np.linalg.det),
    Case("_npi_slogdet", [SQUARES], {}, np.linalg.slogdet),
    of_triangle("_npi_cholesky", {}, np.linalg.cholesky),
    of_triangle("_npi_cholesky", {"lower": False}, lambda a: np.linalg.cholesky(a).swapaxes(1, 2)),
    of_triangle("_npi_eigh", {}, lambda a: eigh(a, "L")),
    Case("_npi_eigh", [given([[4, 2], [100, 5]])], {"UPLO": "U"}, lambda a: eigh(a, "U")),
    of_triangle("_npi_eigvalsh", {}, np.linalg.eigvalsh),
    *(Case("_npi_svd", [shape], {}, svd) for shape in [(2, 2, 4), (4, 3)]),
    Case("_npi_eig", [with_real_eigenvalues(2, 3, 3)], {}, np.linalg.eig),
    Case("_npi_eigvals", [with_real_eigenvalues(3, 3)], {}, np.linalg.eigvals),
    Case("_npi_pinv", [(2, 4, 2), given([1e-9, 1e-6])], {}, np.linalg.pinv),
    Case("_npi_pinv", [given([np.diag([4, 2, 1])]), given([0.3])], {}, np.linalg.pinv),
    Case("_npi_pinv_scalar_rcond", [(2, 4)], {}, np.linalg.pinv),
    Case("_npi_pinv_scalar_rcond", [given(np.eye(3), varies=True)], {}, np.linalg.pinv),
    Case("_npi_pinv_scalar_rcond", [RANK_ONE], {}, np.linalg.pinv),
    Case("_npi_solve", [SQUARES, (4, 1, 3, 2)], {}, np.linalg.solve),
    Case("_npi_solve", [SQUARES, (2, 3)], {}, lambda a, b: np.linalg.solve(a, b[..., None])[..., 0]),
    Case(
        "_npi_tensorinv",
        [Input(lambda random: well_conditioned(6, 6).draw(random).reshape(6, 2, 3))],
        {"ind": 1},
        lambda a: np.linalg.tensorinv(a, 1),
    ),
    Case(
        "_npi_tensorsolve",
        [Input(lambda random: well_conditioned(6, 6).draw(random).reshape(2, 3, 6)), (6,)],
        {"a_axes": (1, 0)},
        lambda a, b: np.linalg.tensorsolve(a, b, (1, 0)),
    ),
    norm((2, 3, 2), None),
    *(norm((3, 4), order, (0,)) for order in (0, 1, 2, -3.5, np.inf, -np.inf)),
    *(norm((3, 2, 4), order, (2, 0), True) for order in ("fro", "nuc", 1, -2, -np.inf)),
    norm((3, 4), 2, (0, 1), True),
]

BAD = [
    Bad("_npi_eig", [given([[0, -1], [1, 0]])], {}, r"complex eigenvalue 0 \+ 1i"),
    Bad("_npi_eigvals", [given([[0, -1e9], [1e-9, 0]])], {}, "complex eigenvalue"),
    Bad("_npi_eigvals", [(3,)], {}, "at least 2 axes"),
    Bad("_npi_eigh", [(2, 2)], {"UPLO": "X"}, "expected one of"),
    Bad("_npi_svd", [given([[1, np.inf]])], {}, "not finite"),
    Bad("_npi_solve", [given([[1, 2], [2, 4]]), (2,)], {}, "singular"),
    Bad("_npi_solve", [(2, 3), (2,)], {}, "must be square"),
    Bad("_npi_solve", [(2, 2), (3,)], {}, "matrices of 2 rows, or vectors"),
    Bad("_npi_tensorinv", [(2, 3, 5)], {}, "equally many elements"),
    Bad("_npi_tensorsolve", [(2, 3, 5), (2, 3)], {}, "must have that of b"),
    Bad("_npi_norm", [(2, 3)], {"ord": 3}, "no norm of order 3"),
    Bad("_npi_norm", [(2, 3, 2)], {"ord": 1}, "over 3 axes"),
]

import itertools

import numpy as np

from . import MXNET, Bad, Case, Input, given, positive


def well_conditioned(*shape):
    """Square matrices that need pivoting, with determinants of either sign."""
    return Input(lambda random: random.uniform(-1, 1, shape) + 3 * random.permutation(np.eye(shape[-1])))


def strong_diagonal(*shape):
    return Input(lambda random: random.uniform(-1, 1, shape) + 3 * np.eye(shape[-1]))


def positive_definite(*shape):
    def draw(random):
        root = random.uniform(-1, 1, shape)
        return root @ root.swapaxes(-1, -2) + np.diag(np.arange(1.0, 2 * shape[-1], 2))

    return Input(draw)


def triangular_cases():
    for op, transpose, rightside, lower in itertools.product(
        ("_linalg_trmm", "_linalg_trsm"), *[(False, True)] * 3
    ):
        attributes = {"transpose": transpose, "rightside": rightside, "lower": lower, "alpha": -1.5}
        yield Case(op, [strong_diagonal(2, 3, 3), (2, 4, 3) if rightside else (2, 3, 4)], attributes)


def part_cases():
    for offset, lower in [(0, True), (0, False), (1, True), (-2, False), (-1, True)]:
        yield Case("_linalg_extracttrian", [(2, 4, 4)], {"offset": offset, "lower": lower})
        yield Case("_linalg_maketrian", [(2, 6)], {"offset": offset, "lower": lower})
    for offset in (0, 2, -1):
        yield Case(
            "_linalg_extractdiag", [(2, 3, 3)], {"offset": offset}, lambda a, k=offset: a.diagonal(k, 1, 2)
        )
        yield Case("_linalg_makediag", [(3,)], {"offset": offset}, lambda a, k=offset: np.diag(a, k))


def cofactors(head, matrix):
    minors = [
        [
            (-1) ** (row + column) * np.linalg.det(np.delete(np.delete(matrix, row, 0), column, 1))
            for column in range(3)
        ]
        for row in range(3)
    ]
    return head * np.array(minors)


CASES = [
    *triangular_cases(),
    *part_cases(),
    Case("_linalg_makediag", [(2, 2, 3)], {"offset": 1}),
    Case("_linalg_sumlogdiag", [positive((3, 3))]),
    Case("_linalg_sumlogdiag", [positive((2, 2, 3, 3))]),
    Case("_linalg_syrk", [(2, 3, 4)], {"alpha": 2}, lambda a: 2 * a @ a.swapaxes(1, 2)),
    Case("_linalg_syrk", [(3, 4)], {"transpose": True}),
    Case("_linalg_potri", [strong_diagonal(2, 3, 3)]),
    Case("_linalg_potri", [strong_diagonal(2, 3, 3)], {"lower": False}),
    # These two have symmetric gradients; test_linalg.py checks them against finite differences.
    Case("_linalg_potrf", [positive_definite(2, 4, 4)], {}, np.linalg.cholesky, gradient=MXNET),
    Case("_linalg_potrf", [given([[4, 100], [2, 5]])]),
    Case("_linalg_potrf", [positive_definite(2, 4, 4)], {"lower": False}, gradient=MXNET),
    Case(
        "_linalg_potrf", [given([[4, 2], [100, 10]])], {"lower": False}, lambda _: np.array([[2, 1], [0, 3]])
    ),
    Case("_linalg_syevd", [positive_definite(2, 4, 4)], gradient=MXNET),
    Case("_linalg_syevd", [given([[4, 100], [2, 5]])]),
    Case("_linalg_gelqf", [(2, 3, 5)]),
    Case("_linalg_gelqf", [well_conditioned(3, 3)]),
    Case("_linalg_inverse", [well_conditioned(2, 4, 4)], {}, np.linalg.inv),
    Case("_linalg_inverse", [well_conditioned(1, 1)]),
    Case("_linalg_det", [well_conditioned(2, 3, 4, 4)], {}, np.linalg.det),
    Case("_linalg_det", [well_conditioned(3, 3)]),
    # MXNet has no gradient for singular matrices.
    Case(
        "_linalg_det", [given([[1, 2, 4], [2, 4, 8], [0, 1, 5]], True)], {}, lambda _: np.zeros(1), cofactors
    ),
    Case("_linalg_det", [given(np.diag([0, 2, 0]), True)], {}, lambda _: np.zeros(1), cofactors),
    Case("_linalg_slogdet", [well_conditioned(5, 3, 3)], {}, np.linalg.slogdet),
    Case("_linalg_slogdet", [given(np.ones((2, 2)))]),
]

BAD = [
    Bad("_linalg_extractdiag", [(2, 3)], {}, "must be square"),
    Bad("_linalg_extracttrian", [(3, 3)], {"offset": -3}, "outside the matrices"),
    Bad("_linalg_maketrian", [(5,)], {}, "a triangle has"),
    Bad("_linalg_syrk", [(5,)], {}, "at least 2 axes"),
    Bad("_linalg_trmm", [(3, 3), (4, 3)], {}, r"B has shape \(4, 3\)"),
    Bad("_linalg_trsm", [(3, 3), (3, 4)], {"rightside": True}, r"B has shape \(3, 4\)"),
    Bad("_linalg_potrf", [given([[1, 2], [2, 1]])], {}, "not positive definite"),
    Bad("_linalg_potrf", [given([[1]], dtype="int32")], {}, "floating-point dtype"),
    Bad("_linalg_gelqf", [(3, 2)], {}, "more rows than columns"),
    Bad("_linalg_syevd", [given([[1, 0], [np.nan, 1]])], {}, "not finite"),
    Bad("_linalg_inverse", [given([np.eye(2), np.ones((2, 2))])], {}, "matrix 1 of A is singular"),
    Bad("_linalg_det", [(2, 3)], {}, "must be square"),
]

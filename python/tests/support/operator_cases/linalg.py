import numpy as np

from . import Bad, Case

CASES = [
    Case("batch_dot", [(2, 3, 4), (2, 4, 5)], {}, lambda a, b: a @ b),
    Case("batch_dot", [(2, 4, 3), (2, 4, 5)], {"transpose_a": True}),
    Case("batch_dot", [(2, 3, 3, 4), (2, 3, 5, 4)], {"transpose_b": True}),
    Case("batch_dot", [(1, 90, 70), (1, 110, 90)], {"transpose_a": True, "transpose_b": True}),
    Case("dot", [(3, 4), (4, 5)], {}, lambda a, b: a @ b),
    Case("dot", [(4,), (4,)], {}, lambda a, b: np.array([a @ b])),
    Case("dot", [(4,), (4, 2)]),
    Case("dot", [(2, 3, 4), (4,)]),
    Case("dot", [(2, 3, 4), (4, 2, 3)], {}, lambda a, b: np.tensordot(a, b, 1)),
    Case("dot", [(4, 2, 3), (4, 5)], {"transpose_a": True}),
    Case("dot", [(2, 4), (3, 2, 4)], {"transpose_b": True}),
    Case("dot", [(3, 2, 4), (5, 2, 3)], {"transpose_a": True, "transpose_b": True}),
    Case(
        "_linalg_gemm", [(2, 3), (3, 4), (2, 4)], {"alpha": 2, "beta": -3}, lambda a, b, c: 2 * a @ b - 3 * c
    ),
    Case(
        "_linalg_gemm",
        [(3, 2, 2), (4, 2, 3), (2, 2, 4)],
        {"transpose_a": True, "transpose_b": True, "axis": 0},
    ),
    Case("_linalg_gemm2", [(2, 3, 4), (2, 4, 5)], {"alpha": 0.5}, lambda a, b: a @ b / 2),
    Case("_linalg_gemm2", [(2, 3, 2, 4), (2, 5, 2, 4)], {"transpose_b": True, "axis": 1}),
    Case("khatri_rao", [(2, 3), (4, 3)], {}, lambda a, b: np.einsum("ik,jk->ijk", a, b).reshape(8, 3)),
    Case("khatri_rao", [(2, 2), (3, 2), (2, 2)]),
]

BAD = [
    Bad(
        "batch_dot",
        [(2, 3, 4), (2, 5, 5)],
        {},
        r"rhs has shape \(2, 5, 5\), but lhs \(2, 3, 4\) needs \(2, 4, \?\)",
    ),
    Bad("dot", [(2, 3), (4, 5)], {}, r"rhs has shape \(4, 5\), but lhs \(2, 3\) needs \(3, 5\)"),
    Bad("_linalg_gemm", [(2, 3), (3, 4), (2, 5)], {}, r"C has shape \(2, 5\)"),
    Bad("_linalg_gemm2", [(2, 3), (4, 4)], {}, r"B has shape \(4, 4\)"),
    Bad("_linalg_gemm2", [(3,), (3,)], {}, "at least 2 axes"),
    Bad("_linalg_gemm2", [(3, 3), (3, 3)], {"axis": -1}, "holds the columns"),
    Bad("khatri_rao", [(2, 3), (2, 4)], {}, r"arg1 has shape \(2, 4\)"),
]

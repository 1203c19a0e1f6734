"""The sparse family on dense arrays. test_sparse_operators.py has the rest."""

import numpy as np

from . import ALL_DTYPES, Bad, Case, given, integers, positive

MATRIX = [[0, 2, 0], [3, 0, 4]]

CASES = [
    Case("cast_storage", [(2, 3)], {"stype": "default"}, lambda x: x, dtypes=ALL_DTYPES),
    Case("cast_storage", [(2, 3)], {"stype": "csr"}, lambda x: x, dtypes=ALL_DTYPES),
    Case("cast_storage", [(2, 3, 2)], {"stype": "row_sparse"}, lambda x: x, dtypes=ALL_DTYPES),
    Case("_sparse_retain", [(4, 2), given([2, 0, 2])], {}, lambda x, _: x * [[1], [0], [1], [0]]),
    Case("_square_sum", [(3, 4)], {"axis": 1, "keepdims": True}, lambda x: (x * x).sum(1, keepdims=True)),
    Case("_square_sum", [(3, 4)], {"axis": 0}, lambda x: (x * x).sum(0)),
    Case("_contrib_getnnz", [given(MATRIX)], {}, lambda _: np.array([3]), gradient=None),
    Case("_contrib_getnnz", [given(MATRIX)], {"axis": 1}, lambda _: np.array([1, 2]), gradient=None),
    Case(
        "_contrib_edge_id",
        [given(MATRIX), given([0, 1, 1]), given([1, 1, 2])],
        {},
        lambda *_: np.array([2, -1, 4]),
        gradient=None,
    ),
    Case("_scatter_plus_scalar", [(2, 3)], {"scalar": 2}, lambda x: x + 2),
    Case("_scatter_minus_scalar", [(2, 3)], {"scalar": 2}, lambda x: x - 2),
    Case("_scatter_elemwise_div", [(2, 3), positive((2, 3))], {}, np.divide),
    Case(
        "_contrib_SparseEmbedding",
        [integers((2, 3), 0, 5), (5, 4)],
        {"input_dim": 5, "output_dim": 4, "deterministic": True},
        lambda rows, table: table[rows.astype(int)],
    ),
]

BAD = [
    Bad("cast_storage", [(2, 3, 2)], {"stype": "csr"}, "must have 2 axes"),
    Bad("_sparse_retain", [(4, 2), given([4])], {}, "row 4 is out of range"),
    Bad("_contrib_edge_id", [(2, 2), given([0]), given([2])], {}, "out of range"),
]

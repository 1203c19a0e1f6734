"""NumPy's sums of products."""

import numpy as np

from . import ALL_DTYPES, Bad, Case


def product(op, shapes, attributes, reference):
    return Case(op, shapes, attributes, reference, dtypes=ALL_DTYPES)


def einsum(subscripts, *shapes):
    return product(
        "_npi_einsum", shapes, {"subscripts": subscripts}, lambda *arrays: np.einsum(subscripts, *arrays)
    )


def tensordot(a, b, *axes):
    attributes = {"a_axes_summed": axes[0], "b_axes_summed": axes[1]}
    return product("_npi_tensordot", [a, b], attributes, lambda a, b: np.tensordot(a, b, axes))


CASES = [
    product("_np_dot", [(2, 3), (3, 4)], {}, np.dot),
    product("_np_dot", [(2, 2, 3), (2, 3, 4)], {}, np.dot),
    product("_npi_matmul", [(2, 1, 2, 3), (3, 3, 4)], {}, np.matmul),
    product("_npi_matmul", [(3,), (2, 3, 4)], {}, np.matmul),
    tensordot((2, 3, 4), (4, 2, 2), (-1, 0), (0, 2)),
    tensordot((3, 2), (4, 3), (0,), (1,)),
    product("_npi_tensordot_int_axes", [(2, 3, 4), (3, 4, 2)], {"axes": 2}, np.tensordot),
    einsum("...ij,jk,lk->l...i", (2, 2, 3), (3, 4), (2, 4)),
    einsum("iij, jK", (3, 3, 2), (1, 4)),
]

BAD = [
    Bad("_np_dot", [(2, 3), (1, 4)], {}, r"b has shape \(1, 4\), but a \(2, 3\) needs \(3, 4\)"),
    Bad("_npi_matmul", [(2, 2, 3), (3, 3, 4)], {}, "size 3 does not broadcast with the size 2"),
    Bad("_npi_tensordot", [(2, 2), (2, 2)], {"a_axes_summed": (0, 1), "b_axes_summed": (0,)}, "as many"),
    Bad("_npi_tensordot", [(2, 2), (2, 2)], {"a_axes_summed": (0, 0), "b_axes_summed": (0, 1)}, "twice"),
    Bad("_npi_tensordot_int_axes", [(2,), (2, 2)], {"axes": 2}, "axes is 2, but a has 1"),
    *(
        Bad("_npi_einsum", [(2, 3)], {"subscripts": subscripts}, message)
        for subscripts, message in {
            "ij,j": "a term for each of the 1 operands",
            "ijk": "does not fit",
            "...ijk": "does not fit",
            "i.": "only letters",
            "ii": "must have one size",
            "ij->k": "in an operand",
            "ij->ii": "once",
            "i...->i": "needs '...'",
        }.items()
    ),
]

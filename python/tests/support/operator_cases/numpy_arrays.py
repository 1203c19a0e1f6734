"""NumPy's operators that make, reduce and rearrange arrays."""

import numpy as np

from . import Bad, Case, distinct, given, integers, positive

BLOCK = (2, 3, 4)
MATRIX = (3, 4)
MASK = given([[1, 0, 1], [0, 0, 1]], dtype="bool")
REPEATS = given([[2, 0, 1], [1, 3, 1], [2, 0, 1]], varies=False)


def places(*indices):
    return given(indices, dtype="int64")


def flat(op, inputs, attributes, reference):
    return Case(op, inputs, attributes, reference, gradient=None, dtypes=())


def same(op, inputs, function=None, make=Case, **attributes):
    """For an operator whose attributes are the keywords of NumPy's function."""
    function = function or getattr(np, op.split("_", 2)[2])
    return make(op, inputs, attributes, lambda *arrays: function(*arrays, **attributes))


def joining(name, shapes, **attributes):
    return Case(f"_npi_{name}", shapes, attributes, lambda *arrays: getattr(np, name)(arrays, **attributes))


def padding(mode, width=((1, 4), (2, 0))):
    return same("_npi_pad", [distinct((2, 3))], pad_width=width, mode=mode)


def assigned(data, key, value):
    data = data.copy()
    data[key] = value
    return data


CREATION = [
    flat("_npi_zeros", [], {"shape": (2, 0, 3)}, lambda: np.zeros((2, 0, 3))),
    same("_npi_ones", [], make=flat, shape=(2, 3), dtype="int8"),
    same("_npi_full_like", [MATRIX], make=flat, fill_value=2.5, dtype="int32"),
    flat("_npi_arange", [], {"start": 1, "stop": 4, "step": 0.5}, lambda: np.arange(1, 4, 0.5)),
    same("_npi_linspace", [], make=flat, start=-2, stop=1, num=5, dtype="int32"),
    same("_npi_eye", [], make=flat, N=2, M=4, k=1),
    flat("_npi_identity", [], {"shape": (3, 3)}, lambda: np.identity(3)),
    same("_npi_indices", [], make=flat, dimensions=(2, 3)),
    same("_npi_logspace", [], make=flat, start=-1, stop=2, num=4, endpoint=False, base=3),
    *(same(f"_npi_{name}", [], make=flat, M=5) for name in ("hanning", "hamming", "blackman")),
]

REDUCTIONS = [
    same("_np_sum", [BLOCK], axis=(0, -1), initial=2),
    same("_np_sum", [BLOCK], dtype="float64"),
    same("_np_prod", [positive(BLOCK)], axis=1, keepdims=True, dtype="float64"),
    same("_npi_mean", [BLOCK], axis=(0, 1), dtype="float64"),
    same("_npi_mean", [BLOCK], axis=()),
    same("_np_max", [distinct(BLOCK)], axis=(1,), initial=0.25),
    same("_np_min", [distinct(BLOCK)]),
    same("_np_all", [REPEATS], make=flat, axis=1),
    same("_np_any", [MASK], make=flat, axis=0, keepdims=True),
    same("_npi_var", [BLOCK], axis=(0, 2), ddof=1),
    same("_npi_std", [BLOCK], axis=1, keepdims=True),
    same("_npi_argmax", [distinct(BLOCK)], make=flat, axis=1),
    same("_npi_argmin", [distinct(BLOCK)], make=flat),
    Case(
        "_npi_average",
        [BLOCK, positive((3,))],
        {"axis": 1, "returned": True},
        lambda x, weights: np.average(x, 1, weights, True),
    ),
    Case("_npi_average", [BLOCK], {"weighted": False}, np.average),
    same("_npi_percentile", [distinct(BLOCK), given([10, 50, 100])], axis=(0, 2)),
    Case(
        "_npi_percentile",
        [distinct(MATRIX)],
        {"q_scalar": 40, "interpolation": "midpoint"},
        lambda x: np.percentile(x, 40, method="midpoint"),
    ),
]

SHAPES = [
    same("_np_copy", [MATRIX]),
    Case("_np_reshape", [BLOCK], {"newshape": (4, -1)}, lambda x: x.reshape(4, 6)),
    Case("_np_reshape", [BLOCK], {"newshape": (4, 6), "order": "F"}, lambda x: x.reshape(4, 6, order="F")),
    Case(
        "_npx_reshape",
        [(6, 1, 2, 3, 2)],
        {"newshape": (-6, 2, -1, -3, -5, -4)},
        lambda x: x.reshape(2, 3, 6, 2),
    ),
    Case("_npx_reshape", [BLOCK], {"newshape": (-1, -2), "reverse": True}, lambda x: x.reshape(6, 4)),
    same("_np_squeeze", [(1, 3, 1)], axis=-1),
    same("_np_transpose", [BLOCK], axes=(1, -1, 0)),
    same("_np_moveaxis", [BLOCK], source=(0, 1), destination=(-1, 0)),
    Case("_npi_broadcast_to", [(3, 1)], {"shape": (2, -2, 4)}, lambda x: np.broadcast_to(x, BLOCK)),
    same("_npi_flip", [BLOCK], axis=(0, 2)),
    same("_npi_rot90", [BLOCK], k=-1, axes=(2, 0)),
    same("_np_roll", [BLOCK], shift=(1, -5), axis=(1, 2)),
    *(same(f"_np_atleast_{rank}d", [(2,), MATRIX]) for rank in (1, 2, 3)),
    joining("concatenate", [MATRIX, (3, 2)], axis=-1),
    joining("concatenate", [MATRIX, (2,)], axis=None),
    joining("stack", [MATRIX, MATRIX], axis=-2),
    joining("vstack", [MATRIX, (4,)]),
    joining("hstack", [MATRIX, (3, 1)]),
    joining("dstack", [MATRIX, (3, 4, 2)]),
    joining("column_stack", [MATRIX, (3,)]),
    Case("_npi_split", [MATRIX], {"indices": (0, 1, 3)}, lambda x: np.split(x, (1, 3), 1)),
    Case("_npi_split", [MATRIX], {"indices": (0, -1, 1, 9), "axis": 0}, lambda x: np.split(x, (-1, 1, 9))),
    Case("_npi_hsplit", [(4,)], {"indices": (), "sections": 2}, lambda x: np.hsplit(x, 2)),
    Case("_npi_dsplit", [BLOCK], {"indices": (0, 1), "axis": 2}, lambda x: np.dsplit(x, (1,))),
    same("_np_diag", [MATRIX], k=1),
    same("_np_diagflat", [(2, 2)], k=-1),
    same("_np_diagonal", [BLOCK], offset=-1, axis1=2, axis2=1),
    same("_np_trace", [BLOCK], offset=1, axis1=1, axis2=2),
    same("_npi_tril", [BLOCK], k=1),
    same("_npi_diag_indices_from", [(3, 3)], lambda x: np.array(np.diag_indices_from(x)), make=flat),
    *map(padding, ("reflect", "symmetric", "edge", "maximum", "minimum")),
    padding("edge", ((1,), (2,))),
    Case(
        "_npi_pad",
        [MATRIX],
        {"pad_width": (1, 2), "constant_value": 3},
        lambda x: np.pad(x, (1, 2), constant_values=3),
    ),
    same("_npi_diff", [BLOCK], n=2, axis=1),
    Case(
        "_npi_ediff1d",
        [MATRIX, (2,)],
        {"to_begin_arr_given": True, "to_end_scalar": 2},
        lambda x, begin: np.ediff1d(x, 2, begin),
    ),
]

SELECTIONS = [
    same("_npi_take", [MATRIX, places(-1, 0, 3)], axis=1, mode="raise"),
    Case(
        "_npi_insert_scalar",
        [MATRIX, (2, 3)],
        {"int_ind": -1, "axis": 1},
        lambda x, new: np.insert(x, -1, new, 1),
    ),
    Case(
        "_npi_insert_slice",
        [MATRIX],
        {"val": 2, "start": 9, "stop": 0, "step": -4},
        lambda x: np.insert(x, slice(9, 0, -4), 2),
    ),
    Case(
        "_npi_insert_tensor",
        [MATRIX, (4,), places(3, 0, -1)],
        {"axis": 0},
        lambda x, new, at: np.insert(x, at, new, 0),
    ),
    same("_npi_delete", [MATRIX, places(-1, 1, 1)], axis=1),
    Case("_npi_delete", [MATRIX], {"start": 1, "step": 5}, lambda x: np.delete(x, slice(1, None, 5))),
    Case(
        "_npi_boolean_mask_assign_scalar",
        [BLOCK, MASK],
        {"value": 2, "start_axis": 0},
        lambda x, mask: assigned(x, mask, 2),
    ),
    Case(
        "_npi_boolean_mask_assign_tensor",
        [(2, 2, 3, 2), MASK, (3, 1)],
        {"start_axis": 1},
        lambda x, mask, value: assigned(x, (slice(None), mask), value),
    ),
    flat("_npx_nonzero", [REPEATS], {}, np.argwhere),
    Case("_npi_unique", [distinct(MATRIX)], {}, np.unique),
    same("_npi_unique", [REPEATS], make=flat, return_index=True, return_counts=True, axis=0),
    Case("_npi_bincount", [places(4, 0, 4), (3,)], {"has_weights": True}, np.bincount),
    same("_npi_bincount", [integers((9,), 0, 3, "uint8")], make=flat, minlength=5),
]

CASES = [*CREATION, *REDUCTIONS, *SHAPES, *SELECTIONS]

BAD = [
    Bad("_np_sum", [BLOCK], {"axis": (0, -3)}, "names an axis twice"),
    Bad("_np_sum", [given([2**30] * 2, dtype="int32")], {}, "int32"),
    Bad("_np_max", [(2, 0)], {"axis": 1}, "must not be empty"),
    Bad("_npi_argmax", [(2, 0)], {}, "no elements to choose from"),
    Bad("_npi_average", [BLOCK, (3,)], {}, "a vector along the one axis"),
    Bad("_npi_percentile", [BLOCK], {"q_scalar": 100.5}, r"range \[0, 100\]"),
    Bad("_np_reshape", [BLOCK], {"newshape": (0, 12)}, "cannot reshape"),
    Bad("_npx_reshape", [BLOCK], {"newshape": (-3, -4)}, "size is not 1"),
    Bad("_npi_broadcast_to", [MATRIX], {"shape": (4,)}, "fewer axes"),
    Bad("_npi_concatenate", [MATRIX, MATRIX], {"dim": 1}, "called axis, not dim"),
    Bad("_npi_pad", [BLOCK], {"pad_width": ((1, 1), (1, 1))}, "a pair for each axis"),
    Bad("_npi_take", [MATRIX, places(-4)], {"mode": "raise"}, "index -4 is out of range"),
    Bad("_npi_insert_tensor", [(3,), (2,), places(0, 4)], {}, "index 4 is out of range"),
    Bad("_npi_insert_tensor", [(2,), (1,), given([1, 0], dtype="bool")], {}, "not a mask"),
    Bad("_npi_delete", [(3,), places(3)], {}, "index 3 is out of range"),
    Bad("_npi_boolean_mask_assign_tensor", [(2, 3), MASK, (2,)], {}, "broadcast"),
    Bad("_npi_bincount", [places(1, -1)], {}, "no element may be negative"),
]

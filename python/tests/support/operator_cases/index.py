import numpy as np

from . import ALL_DTYPES, Bad, Case, given, integers, seeded

WILD = given([0, np.inf, -np.inf, 1e30, -1e30], dtype="float32")
WITH_LENGTHS = {"use_sequence_length": True}


def assigned(array, key, value):
    result = array.copy()
    result[key] = value
    return result


def points(indices):
    return tuple(indices.astype(int))


def random_cases_for_mxnet():
    random = seeded("index")
    for rank in (1, 2, 3, 4):
        for mode in ("clip", "wrap"):
            shape = tuple(random.integers(2, 5, rank).tolist())
            axis = int(random.integers(-rank, rank))
            yield Case("take", [shape, integers((2, 3), -6, 9)], {"axis": axis, "mode": mode})
            others = tuple(np.delete(shape, axis).tolist()) or (1,)
            settings = {"axis": axis, "mode": mode, "keepdims": bool(random.integers(2))}
            yield Case("pick", [shape, integers(others, -6, 9)], settings)
        yield Case("gather_nd", [shape, integers((int(random.integers(1, rank + 1)), 2, 3), -2, 2)])
    for rank in (2, 3, 4):
        shape = tuple(random.integers(2, 5, rank).tolist())
        first, second = random.permutation(rank)[:2].tolist()
        yield Case("diag", [shape], {"k": int(random.integers(-1, 2)), "axis1": first, "axis2": second})
        for axis in (0, 1):
            inputs = [shape, integers((shape[1 - axis],), 1, shape[axis] + 1)]
            yield Case("SequenceLast", inputs, {"axis": axis, **WITH_LENGTHS})
            yield Case("SequenceMask", inputs, {"axis": axis, "value": -2, **WITH_LENGTHS})


CASES = [
    *random_cases_for_mxnet(),
    Case(
        "take",
        [(4, 3), integers((5,), 0, 4, "int64")],
        {"mode": "raise"},
        lambda x, i: x[i],
        dtypes=ALL_DTYPES,
    ),
    Case("take", [(4, 3), WILD], {}, lambda x, _: x[[0, 3, 0, 3, 0]]),
    Case("take", [(4, 3), given(2, dtype="int32")], {"axis": 1}, lambda x, _: x[:, 2]),
    Case("take", [(4, 3), integers((0,), 0, 1)], {}, lambda x, _: x[:0]),
    # Large enough for threads.
    Case(
        "take", [(3, 50, 400), integers((90,), 0, 50, "int32")], {"axis": 1}, lambda x, i: x[:, i], dtypes=()
    ),
    Case("Embedding", [integers((2, 4), -1, 7), (5, 3)], {"input_dim": 5, "output_dim": 3}),
    Case(
        "Embedding",
        [integers((6,), 0, 5, "int32"), (5, 3)],
        {"input_dim": 5, "output_dim": 3},
        lambda i, table: table[i],
    ),
    Case("pick", [(3, 4), integers((3, 1), 0, 4)]),
    Case("pick", [(5, 4), WILD], {}, lambda x, _: x[range(5), [0, 3, 0, 3, 0]]),
    Case("batch_take", [(3, 4), integers((3,), -1, 6, "int32")]),
    Case(
        "gather_nd",
        [(3, 4, 2), integers((2, 5), 0, 3, "int32")],
        {},
        lambda x, i: x[points(i)],
        dtypes=ALL_DTYPES,
    ),
    Case("scatter_nd", [(3, 2), given([[0, 2, 1], [1, 0, 1]])], {"shape": (3, 2, 2)}),
    Case(
        "scatter_nd",
        [(4,), given([[0, 2, 0, -1]])],
        {"shape": (4,)},
        lambda x, i: assigned(np.zeros(4), points(i), x),
    ),
    Case(
        "_scatter_set_nd",
        [(3, 2, 2), (3, 2), given([[0, 2, 0], [1, 0, 1]])],
        {"shape": (3, 2, 2)},
        lambda x, y, i: assigned(x, points(i), y),
        dtypes=ALL_DTYPES,
    ),
    Case("_contrib_index_copy", [(5, 2), given([3, 0]), (2, 2)]),
    Case("_contrib_index_copy", [(5, 2), given([3, 0, 3], dtype="int64"), (3, 2)], {}, assigned),
    Case(
        "fill_element_0index",
        [(3, 4), (3,), integers((3,), 0, 4)],
        {},
        lambda x, y, i: assigned(x, (range(3), i.astype(int)), y),
    ),
    Case("_ravel_multi_index", [integers((3, 4), 0, 3)], {"shape": (3, 4, 5)}),
    Case("_ravel_multi_index", [integers((2, 4), 0, 3)], {"shape": (-1, 4)}),
    Case("_unravel_index", [integers((5,), 0, 60)], {"shape": (-1, 4, 5)}),
    Case(
        "_unravel_index",
        [integers((2, 3), 0, 12, "int64")],
        {"shape": (3, 4)},
        lambda i: np.array(np.unravel_index(i, (3, 4))),
    ),
    Case("_contrib_index_array", [(2, 3)]),
    Case("_contrib_index_array", [(2, 3, 2)], {"axes": (-1, 0)}),
    Case("one_hot", [integers((2, 3), -1, 5)], {"depth": 4}),
    Case(
        "one_hot",
        [integers((4,), 0, 3, "int32")],
        {"depth": 3, "on_value": 8, "off_value": -1, "dtype": "int32"},
    ),
    Case("one_hot", [WILD], {"depth": 1}, lambda _: np.eye(5, 1)),
    Case("_onehot_encode", [integers((3,), 0, 4), (3, 4)], {}, lambda i, _: np.eye(4)[i.astype(int)]),
    Case("where", [integers((2, 3), -1, 2), (2, 3), (2, 3)]),
    Case("where", [given([1, 0], dtype="int32"), (2, 3, 2), (2, 3, 2)]),
    Case("where", [given([0.5, 0, 1e-60], dtype="float64"), (3,), (3,)], {}, np.where, dtypes=ALL_DTYPES),
    Case("diag", [(3,)], {"k": -2}, lambda x: np.diag(x, -2), dtypes=ALL_DTYPES),
    Case("diag", [(3,)], {"k": 1}),
    Case("diag", [(1,)]),
    Case("SequenceMask", [(3, 2)]),
    Case("SequenceMask", [(3, 5), WILD], WITH_LENGTHS, lambda x, _: x * [0, 1, 0, 1, 0]),
    Case("SequenceLast", [(3, 2, 2)]),
    Case("SequenceReverse", [(3, 2, 2)]),
    Case("SequenceReverse", [(4, 3, 2), given([2, 4, 3])], WITH_LENGTHS),
    Case(
        "SequenceReverse",
        [(2, 3), given([0, 2], dtype="int32")],
        {"axis": 1, **WITH_LENGTHS},
        lambda x, _: np.stack([x[0], x[1, [1, 0, 2]]]),
    ),
]

BAD = [
    Bad("take", [(3, 2), given([3])], {"mode": "raise"}, "index 3 is out of range for an axis of size 3"),
    Bad("take", [(3, 2), given([-1])], {"mode": "raise"}, "index -1 is out of range"),
    Bad("take", [(0, 2), given([0])], {"mode": "wrap"}, "axis of size 0"),
    Bad("take", [(3, 2), given([0])], {"axis": 2}, "axis 2 is out of range"),
    Bad("Embedding", [(2,), (4, 3)], {"input_dim": 5, "output_dim": 3}, r"weight has shape \(4, 3\)"),
    Bad("pick", [(3, 2), (2,)], {}, r"index has shape \(2,\)"),
    Bad("pick", [(3, 2), (3,)], {"axis": None}, "not None"),
    Bad("batch_take", [(3, 2), (2,)], {}, r"indices has shape \(2,\)"),
    Bad("gather_nd", [(3, 2), given([[0], [2]])], {}, r"index 2 is out of range for axis 1"),
    Bad("gather_nd", [(3, 2), (3, 1)], {}, "at most the 2 axes"),
    Bad("scatter_nd", [(1,), given([[-4]])], {"shape": 3}, "index -4 is out of range"),
    Bad("scatter_nd", [(2,), given([[0]])], {"shape": 3}, r"data has shape \(2,\)"),
    Bad("_scatter_set_nd", [(2,), (1,), given([[0]])], {"shape": 3}, r"lhs has shape \(2,\)"),
    Bad("_contrib_index_copy", [(2, 2), given([2]), (1, 2)], {}, "index 2 is out of range"),
    Bad("_contrib_index_copy", [(2, 2), given([0]), (2, 2)], {}, r"new_tensor has shape \(2, 2\)"),
    Bad("fill_element_0index", [(1, 2), (1,), given([2])], {}, "index 2 is out of range"),
    Bad("_ravel_multi_index", [given([[0], [4]])], {"shape": (3, 4)}, "index 4 is out of range"),
    Bad("_ravel_multi_index", [(3, 1)], {"shape": (3, 4)}, "one coordinate for each axis"),
    Bad("_unravel_index", [given([12])], {"shape": (3, 4)}, "index 12 is out of range"),
    Bad("_unravel_index", [given([0])], {"shape": (3, 0)}, "index 0 is out of range"),
    Bad("_unravel_index", [given([0])], {"shape": (3, -1)}, "only the first size"),
    Bad("_contrib_index_array", [(2,)], {"axes": 1}, "axis 1 is out of range"),
    Bad("one_hot", [(2,)], {"depth": -1}, "at least 0"),
    Bad("_onehot_encode", [(2,), (3, 4)], {}, r"lhs has shape \(2,\)"),
    Bad("where", [(3,), (2, 3), (2, 3)], {}, "one entry for each row"),
    Bad("where", [(2,), (2,), (3,)], {}, r"y has shape \(3,\)"),
    Bad("diag", [(2, 3)], {"k": 4}, "has no diagonal 4"),
    Bad("diag", [(2, 3)], {"axis1": -1}, "must differ"),
    Bad("SequenceMask", [(3,)], {}, "an axis of steps and one of sequences"),
    Bad("SequenceMask", [(3, 2), (3,)], WITH_LENGTHS, r"sequence_length has shape \(3,\)"),
    Bad("SequenceLast", [(3, 2), given([1, 0])], WITH_LENGTHS, "length 0, but .* allows 1 to 3"),
    Bad("SequenceReverse", [(3, 2), given([1, 4])], WITH_LENGTHS, "length 4, but .* allows 0 to 3"),
]

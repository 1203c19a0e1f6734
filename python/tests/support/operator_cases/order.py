import numpy as np

from . import ALL_DTYPES, Bad, Case, distinct, given, seeded, uniform

SPECIAL = given([1, np.nan, -np.inf, 0.0, -0.0, np.inf, 1, -2])


def random_cases_for_mxnet():
    random = seeded("order")
    for rank, kind in enumerate(("value", "indices", "mask", "both") * 2):
        shape = tuple(random.integers(2, 5, rank % 3 + 1).tolist())
        axis = int(random.integers(-len(shape), len(shape)))
        settings = {"axis": axis, "is_ascend": bool(random.integers(2))}
        k = int(random.integers(0, shape[axis] + 1))
        yield Case("topk", [distinct(shape)], {"k": k, "ret_typ": kind, **settings})
        yield Case("sort" if rank % 2 else "argsort", [distinct(shape)], settings)


CASES = [
    *random_cases_for_mxnet(),
    Case("sort", [distinct((3, 4))], {"axis": None}, lambda x: np.sort(x, None), dtypes=ALL_DTYPES),
    Case("sort", [SPECIAL], {}, np.sort),
    Case("argsort", [SPECIAL], {}, lambda x: np.argsort(x, kind="stable")),
    Case("argsort", [given([1, 1, 0, 1])], {"is_ascend": False, "dtype": "int32"}),
    Case("argsort", [given([2**60 + 1, 2**60], dtype="int64")], {}, np.argsort, dtypes=()),
    Case("topk", [distinct((2, 3))], {"axis": None, "k": 2, "ret_typ": "mask"}),
    Case("topk", [distinct((2, 3))], {"axis": None, "k": 2, "ret_typ": "both", "dtype": "int64"}),
    Case("topk", [distinct((40, 300), varies=False)], {"k": 3}, lambda x: np.argsort(-x)[:, :3], dtypes=()),
    Case("_histogram", [(6, 7)], {"bin_cnt": 4, "range": (-0.5, 1)}),
    Case("_histogram", [given([2, 2, 3])], {"bin_cnt": 3, "range": (2, 2)}),
    Case("_histogram", [(20,), given([-0.5, 0, 0.25, 2])]),
    Case("_histogram", [SPECIAL, given([-2, 0, 1])], {}, lambda _, edges: (np.array([1, 4]), edges)),
    Case("_contrib_allclose", [given([1, 2]), given([1, 2.1])], {"rtol": 0.05}),
    Case("_contrib_allclose", [uniform((2, 3)), uniform((2, 3))], {"atol": 0.01}),
    Case("_contrib_allclose", [SPECIAL, SPECIAL], {}, lambda *_: 1),
    Case("_contrib_allclose", [SPECIAL, SPECIAL], {"equal_nan": False}, lambda *_: 0),
    Case("_contrib_allclose", [given([1]), given([np.inf])], {}, lambda *_: 0),
]

BAD = [
    Bad("sort", [(2, 3)], {"axis": 2}, "axis 2 is out of range"),
    Bad("argsort", [(300,)], {"dtype": "uint8"}, "cannot hold every index"),
    Bad("topk", [(2, 3)], {"k": 4}, "has only 3 entries"),
    Bad("_histogram", [(3,)], {"bin_cnt": 2}, "must be given together"),
    Bad("_histogram", [(3,)], {"bin_cnt": 2, "range": (1, 0)}, "must not fall"),
    Bad("_histogram", [(3,), given([0, np.nan, 1])], {}, "must not fall"),
    Bad("_histogram", [(3,), given([0])], {}, "at least 2 edges"),
    Bad("_contrib_allclose", [(3,), (2,)], {}, r"b has shape \(2,\)"),
]

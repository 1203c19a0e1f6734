import numpy as np

from . import ALL_DTYPES, MXNET, Bad, Case, distinct, given, integers, seeded, uniform

CASES = [
    row
    for name, function in {"sum": np.sum, "mean": np.mean}.items()
    for row in (
        Case(name, [(2, 3, 4)], {}, lambda x, f=function: f(x).reshape(1), dtypes=ALL_DTYPES),
        Case(
            name,
            [(2, 3, 4)],
            {"axis": (0, -1), "keepdims": True},
            lambda x, f=function: f(x, (0, 2), keepdims=True),
        ),
        Case(name, [(2, 3, 4)], {"axis": 1, "exclude": True}),
        Case(name, [(300, 1100)], {"axis": 0}, lambda x, f=function: f(x, 0)),
        Case(name, [(5, 9000)], {"axis": 1}, lambda x, f=function: f(x, 1)),
    )
]


def random_axes(random):
    shape = tuple(random.integers(1, 4, random.integers(1, 5)).tolist())
    axes = random.permutation(len(shape))[: random.integers(0, len(shape) + 1)]
    axis = tuple((axes - len(shape) * random.integers(0, 2, len(axes))).tolist())
    return shape, {"axis": axis, "keepdims": bool(random.integers(2)), "exclude": bool(random.integers(2))}


for name in ("sum", "mean", "max", "min", "prod", "nansum", "nanprod"):
    random = seeded(name)
    for _ in range(4):
        shape, attributes = random_axes(random)
        CASES.append(Case(name, [uniform(shape, 0.5, 1.5)], attributes))

for name, function in {"max": np.max, "min": np.min, "argmax": np.argmax, "argmin": np.argmin}.items():
    CASES += [
        Case(name, [distinct((3, 5, 4))], {"axis": 1}, lambda x, f=function: f(x, 1), dtypes=ALL_DTYPES),
        Case(name, [distinct((3, 40))], {"axis": -1, "keepdims": True}),
        Case(name, [distinct((3, 4))], {}),
        Case(name, [integers((4, 9), 0, 3)], {"axis": 1}),
        Case(
            name,
            [given([[1, np.nan, 3, np.nan], [np.nan, 1, 2, 0]])],
            {"axis": 1},
            lambda x, f=function: f(x, 1),
        ),
    ]

WITH_NAN = given([[2, np.nan, 3], [np.nan, np.nan, np.nan]], varies=True)

CASES += [
    Case("max", [given([1, 3, 3], varies=True)], gradient=MXNET),
    Case("argmax_channel", [distinct((2, 3, 4))]),
    Case("prod", [(3, 7, 2)], {"axis": (1, 2)}, lambda x: x.prod((1, 2)), dtypes=("int64",)),
    Case("prod", [given([3, 0, 5], varies=True)], gradient=lambda dy, _: dy * [0, 15, 0]),
    Case("prod", [given([[3, 0, 5], [0, 0, 2], [0, 0, 0]], varies=True)], {"axis": 1}),
    Case("nansum", [WITH_NAN], {"axis": 1}, lambda x: np.nansum(x, 1), MXNET),
    Case("nanprod", [WITH_NAN], {"axis": 1}, lambda x: np.nanprod(x, 1), MXNET),
    Case("norm", [(3, 4)]),
    Case("norm", [(2, 3, 4)], {"axis": (0, 2), "keepdims": True}),
    Case("norm", [distinct((2, 3, 4))], {"axis": -1, "ord": 1}),
    Case("norm", [(3, 4)], {"axis": 0, "out_dtype": "float64"}, lambda x: np.linalg.norm(x, axis=0)),
    Case("norm", [given([0, 0], varies=True)], gradient=lambda _, x: 0 * x),
    Case("norm", [given([3e30, 4e30])], {}, lambda _: np.array([5e30]), dtypes=()),
    Case("moments", [(2, 3, 4)], {"axes": (0, 2)}),
    Case("moments", [(2, 3, 4)], {"axes": (1,), "keepdims": True}),
    Case("moments", [(3, 4)], {}, lambda x: [x.mean().reshape(1), x.var().reshape(1)]),
]

BAD = [
    Bad("sum", [(2, 3)], {"axis": 2}, r"axis 2 is out of range for shape \(2, 3\)"),
    Bad("max", [(2, 3)], {"axis": (1, -1)}, "names an axis twice"),
    Bad("argmax", [(2, 3)], {"axis": -3}, "axis -3 is out of range"),
    Bad("argmax_channel", [(2,)], {}, "axis 1 is out of range"),
    Bad("norm", [(2, 3)], {"ord": 3}, "at most 2, not 3"),
]

CASES += [
    Case("_np_cumsum", [(2, 3, 4)], {"axis": -2}, lambda x: x.cumsum(-2), dtypes=ALL_DTYPES),
    Case("_np_cumsum", [(2, 3)], {}, np.cumsum),
    Case(
        "_np_cumsum",
        [uniform((2, 3), -5, 5)],
        {"axis": 1, "dtype": "int32"},
        lambda x: x.astype("int32").cumsum(1, "int32"),
        gradient=None,
    ),
]

"""NumPy's elementwise operators. The tests of the frontend try them on all dtypes and shapes."""

import numpy as np

from . import Bad, Case, distinct, given, integers, positive, uniform

SHAPE = (2, 3)
MASK = integers(SHAPE, 0, 2, "bool")
ODD = given([1.5, np.nan, np.inf, -np.inf, 0])
SMOOTH = {
    uniform(SHAPE, -0.9, 0.9): "arccos arcsin arcsinh arctan arctanh cos cosh degrees exp expm1 negative "
    "radians sin sinh square tan tanh",
    uniform(SHAPE, 1.1, 3): "arccosh cbrt log log10 log1p log2 reciprocal sqrt",
    distinct(SHAPE): "absolute",
}
PAIRS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "true_divide": np.true_divide,
    "power": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "hypot": np.hypot,
    "mod": np.mod,
    "copysign": np.copysign,
    "arctan2": np.arctan2,
    "ldexp": lambda x, exponent: x * 2**exponent,
}
REVERSED = ["subtract", "true_divide", "power", "mod", "copysign", "arctan2", "ldexp"]
COMPARISONS = ["equal", "not_equal", "greater", "greater_equal", "less", "less_equal"]
INTEGER_PAIRS = ["bitwise_and", "bitwise_or", "bitwise_xor", "lcm"]
WHOLE = integers(SHAPE, -9, 9, "int32")


def flat(op, inputs, attributes, reference):
    """A case without a gradient, whose values 16 bits may round to the other side of a step."""
    return Case(op, inputs, attributes, reference, gradient=None, dtypes=())


def with_second(function, number):
    return lambda x: function(x, number)


def with_first(function, number):
    return lambda x: function(number, x)


def pair_cases(name, function):
    options = {"dtypes": ()} if name == "mod" else {}
    yield Case(f"_npi_{name}", [positive(SHAPE), positive((3,))], {}, function, **options)
    yield Case(
        f"_npi_{name}_scalar", [positive(SHAPE)], {"scalar": 1.25}, with_second(function, 1.25), **options
    )
    if name in REVERSED:
        yield Case(
            f"_npi_r{name}_scalar", [positive(SHAPE)], {"scalar": 2.5}, with_first(function, 2.5), **options
        )


def stepped_cases(names, array, row):
    for name in names:
        yield flat(f"_npi_{name}", [array, row], {}, getattr(np, name))
        yield flat(f"_npi_{name}_scalar", [array], {"scalar": 2}, with_second(getattr(np, name), 2))


CASES = [
    *(
        Case(f"_npi_{name}", [values], {}, getattr(np, name))
        for values, names in SMOOTH.items()
        for name in names.split()
    ),
    *(
        flat(f"_npi_{name}", [given([-2.5, -0.5, 0, 0.5, 1.5, 2.75, np.nan])], {}, getattr(np, name))
        for name in ["ceil", "floor", "trunc", "rint", "sign", "logical_not"]
    ),
    flat("_npi_fix", [given([-2.5, 0.5, 2.75])], {}, np.trunc),
    *(
        flat(f"_npi_{name}", [ODD], {}, getattr(np, name))
        for name in ["isnan", "isinf", "isfinite", "isposinf", "isneginf"]
    ),
    Case("_npx_relu", [distinct(SHAPE)], {}, lambda x: np.maximum(x, 0)),
    Case("_npx_sigmoid", [SHAPE], {}, lambda x: 1 / (1 + np.exp(-x))),
    *(case for name, function in PAIRS.items() for case in pair_cases(name, function)),
    Case("_npi_copysign", [distinct(SHAPE), distinct((3,))], {}, np.copysign),
    Case("_npi_arctan2", [SHAPE, uniform((3,), dtype="float64")], {}, np.arctan2),
    flat(
        "_npi_ldexp",
        [given([0, 2.0**-1000, 2.0**1000], dtype="float64"), given([2000, 1100, -1000], dtype="int32")],
        {},
        lambda x, exponent: np.ldexp(x, exponent.astype("int32")),
    ),
    flat(
        "_npi_true_divide",
        [given([2**14], dtype="float16"), given([2**17], dtype="int64")],
        {},
        lambda _total, _count: np.array([0.125]),
    ),
    *stepped_cases(COMPARISONS, integers(SHAPE, 0, 4), integers((3,), 0, 4, "int8")),
    *stepped_cases(INTEGER_PAIRS, WHOLE, integers((3,), -9, 9, "int64")),
    flat("_npi_bitwise_not", [WHOLE], {}, np.invert),
    flat("_npi_around", [given([0.125, -0.375, 2.51])], {"decimals": 2}, lambda x: np.around(x, 2)),
    flat("_npi_around", [given([15, 25, -149], dtype="int32")], {"decimals": -1}, lambda x: np.around(x, -1)),
    Case("_npi_clip", [distinct(SHAPE)], {"a_min": -0.5, "a_max": 0.25}, lambda x: x.clip(-0.5, 0.25)),
    flat("_npi_clip", [SHAPE], {"a_min": np.nan, "a_max": 1}, lambda x: x.clip(np.nan, 1)),
    Case("_npi_nan_to_num", [SHAPE], {}, np.nan_to_num),
    flat(
        "_npi_nan_to_num", [ODD], {"nan": 1, "posinf": 2, "neginf": 3}, lambda _x: np.array([1.5, 1, 2, 3, 0])
    ),
    Case("_npi_polyval", [(4,), SHAPE], {}, np.polyval),
    Case("_npi_where", [MASK, (3,), (2, 1)], {}, np.where),
    Case("_npi_where_lscalar", [MASK, (3,)], {"scalar": 2}, lambda mask, x: np.where(mask, 2, x)),
    Case("_npi_where_rscalar", [MASK, (3,)], {"scalar": 2}, lambda mask, x: np.where(mask, x, 2)),
    flat("_npi_where_scalar2", [MASK], {"x": 2, "y": 0.5}, lambda mask: np.where(mask, 2, 0.5)),
    flat("_npx_constraint_check", [positive(SHAPE)], {"msg": "unused"}, np.all),
    flat("_npi_share_memory", [SHAPE, SHAPE], {}, np.shares_memory),
]

BAD = [
    Bad("_npi_add", [SHAPE, (2,)], {}, "broadcast"),
    Bad("_npi_subtract", [MASK, MASK], {}, "booleans have no sign"),
    Bad("_npi_bitwise_and", [SHAPE, WHOLE], {}, "takes integers or booleans, not float32"),
    Bad("_npi_bitwise_or_scalar", [WHOLE], {"scalar": 0.5}, "takes integers or booleans"),
    Bad("_npi_add_scalar", [integers(SHAPE, 0, 9, "uint8")], {"scalar": 300}, "uint8"),
    Bad("_npi_polyval", [SHAPE, SHAPE], {}, "must have one axis"),
    Bad("_npx_constraint_check", [given([1, 0])], {"msg": "not all set"}, "not all set"),
]

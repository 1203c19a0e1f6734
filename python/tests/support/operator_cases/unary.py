import math
from statistics import NormalDist

import numpy as np

from . import ALL_DTYPES, Case, distinct, given, positive, uniform

SHAPE = (3, 7)
ANY = uniform(SHAPE, -3, 3)
INSIDE_ONE = uniform(SHAPE, -0.9, 0.9)
GAMMA_POINTS = given([-3.4, -1.6, -0.5, 0.2, 1, 1.5, 4.2], varies=True)
HALVES = given([-2.5, -1.5, -0.7, -0.5, -0.2, 0, 0.49999997, 0.5, 1.5, 2.5, 2.7])

CASES = [
    Case(name, [data], {}, function)
    for name, data, function in [
        ("sin", ANY, np.sin),
        ("cos", ANY, np.cos),
        ("tan", INSIDE_ONE, np.tan),
        ("arcsin", INSIDE_ONE, np.arcsin),
        ("arccos", INSIDE_ONE, np.arccos),
        ("arctan", ANY, np.arctan),
        ("sinh", ANY, np.sinh),
        ("cosh", ANY, np.cosh),
        ("arcsinh", ANY, np.arcsinh),
        ("arccosh", uniform(SHAPE, 1.1, 5), np.arccosh),
        ("arctanh", INSIDE_ONE, np.arctanh),
        ("degrees", ANY, np.degrees),
        ("radians", ANY, np.radians),
        ("expm1", ANY, np.expm1),
        ("log1p", INSIDE_ONE, np.log1p),
        ("log2", positive(SHAPE), np.log2),
        ("log10", positive(SHAPE), np.log10),
        ("cbrt", distinct(SHAPE), np.cbrt),
        ("rcbrt", distinct(SHAPE), lambda x: 1 / np.cbrt(x)),
        ("reciprocal", distinct(SHAPE), np.reciprocal),
        ("softsign", distinct(SHAPE), lambda x: x / (1 + np.abs(x))),
        ("erf", ANY, np.vectorize(math.erf)),
        ("erfinv", INSIDE_ONE, np.vectorize(lambda y: NormalDist().inv_cdf((y + 1) / 2) / math.sqrt(2))),
        ("gamma", GAMMA_POINTS, np.vectorize(math.gamma)),
        ("gammaln", GAMMA_POINTS, np.vectorize(math.lgamma)),
        ("gammaln", uniform(SHAPE, 5, 50), np.vectorize(math.lgamma)),
    ]
]

CASES += [
    Case(name, [distinct(SHAPE)], {}, function, dtypes=ALL_DTYPES)
    for name, function in {"abs": np.abs, "sign": np.sign, "floor": np.floor, "ceil": np.ceil}.items()
]
CASES += [
    Case(name, [HALVES]) for name in ("round", "rint", "fix", "trunc", "floor", "ceil", "sign", "logical_not")
]
CASES += [
    Case("erfinv", [given([-1, 0, 1, 1.5, np.nan])]),
    Case("rint", [given([2**60 + 1], dtype="int64")], {}, lambda x: x, dtypes=("int64",)),
]

BAD = []

"""The operators behind `np.random` and `npx.random`."""

import numpy as np
from scipy import stats

from . import Bad, given
from .random_draws import DRAWS, assert_follows, drawn, follows

#: The names of the parameters, the same distribution in SciPy, and two sets of parameters.
LAWS = {
    "uniform": (("low", "high"), lambda a, b: stats.uniform(min(a, b), abs(b - a)), [(-3, 5), (2, 1)]),
    "normal": (("loc", "scale"), stats.norm, [(1, 3), (-2, 0.5)]),
    "gamma": (("shape", "scale"), lambda a, b: stats.gamma(a, scale=b), [(0.25, 2), (40, 0.5)]),
    "gumbel": (("loc", "scale"), stats.gumbel_r, [(1, 3), (-2, 0.5)]),
    "logistic": (("loc", "scale"), stats.logistic, [(1, 3), (-2, 0.5)]),
    "exponential": (("scale",), lambda scale: stats.expon(scale=scale), [(3,), (0.5,)]),
    "rayleigh": (("scale",), lambda scale: stats.rayleigh(scale=scale), [(3,), (0.5,)]),
    "weibull": (("a",), stats.weibull_min, [(3,), (0.5,)]),
    "pareto": (("a",), stats.lomax, [(3,), (0.5,)]),
    "powerd": (("a",), stats.powerlaw, [(3,), (0.5,)]),
}


def cases_of(name, parameters, in_scipy, settings):
    laws = [in_scipy(*values) for values in settings]
    columns = [given(np.reshape(column, (2, 1))) for column in zip(*settings, strict=True)]
    as_arrays = dict.fromkeys(parameters, "None")
    yield drawn(f"_npi_{name}", columns, {**as_arrays, "size": (2, DRAWS)}, follows(*laws))
    numbers = dict(zip(parameters, settings[1], strict=True))
    yield drawn(f"_npi_{name}", [], {**numbers, "size": DRAWS}, follows(laws[1]))
    if name in ("uniform", "normal"):
        check = follows(*laws)
        yield drawn(
            f"_npi_{name}_n",
            columns,
            {**as_arrays, "size": DRAWS},
            lambda values, *_: check(values[..., 0].T),
        )


def bernoulli(inputs, chance, **attributes):
    attributes = {"prob": "None", "logit": "None", "is_logit": False, "size": DRAWS, **attributes}
    return drawn("_npi_bernoulli", inputs, attributes, follows(stats.bernoulli(chance)))


def is_a_permutation_of(expected):
    def check(chosen, *_inputs):
        assert chosen.dtype == "int64"
        assert sorted(chosen.ravel()) == list(expected) != list(chosen.ravel())

    return check


def counts_follow(trials, chances):
    def check(counts, *_inputs):
        assert counts.dtype == "int64"
        assert (counts.sum(-1) == trials).all()
        for column, chance in zip(counts.T, chances, strict=True):
            if chance == 0:
                assert not column.any()
            else:
                assert_follows(column, stats.binom(trials, chance))

    return check


WEIGHTS = [0.125, 0, 0.5, 0.375]
WEIGHTED = stats.rv_discrete(values=(range(4), WEIGHTS))()
NO_REPEATS = {"replace": False, "weighted": True}

CASES = [
    *(case for name, law in LAWS.items() for case in cases_of(name, *law)),
    drawn("_npi_normal", [given([3])], {"loc": 1, "scale": "None", "size": DRAWS}, follows(stats.norm(1, 3))),
    bernoulli([given([0.3])], 0.3),
    bernoulli([], 0.75, logit=np.log(3), is_logit=True, dtype="bool"),
    drawn("_npi_choice", [given(WEIGHTS)], {"a": 4, "size": DRAWS, "weighted": True}, follows(WEIGHTED)),
    drawn("_npi_choice", [(7, 2)], {"a": "None", "size": DRAWS}, follows(stats.randint(0, 7))),
    drawn("_npi_choice", [], {"a": 20, "size": (4, 5), "replace": False}, is_a_permutation_of(range(20))),
    drawn(
        "_npi_choice",
        [given([0.05, 0] * 20)],
        {"a": 40, "size": 20, **NO_REPEATS},
        is_a_permutation_of(range(0, 40, 2)),
    ),
    drawn("_npi_multinomial", [given(WEIGHTS)], {"n": 30, "size": DRAWS}, counts_follow(30, WEIGHTS)),
    drawn(
        "_npi_multinomial",
        [],
        {"n": 10**9, "pvals": (0.25, 0.1), "size": DRAWS},
        counts_follow(10**9, [0.25, 0.75]),
    ),
]

BAD = [
    Bad("_npi_normal", [], {"loc": 0, "scale": -1}, "scale must not be below 0"),
    Bad("_npi_normal", [(3,)], {"loc": "None", "scale": 1, "size": (2, 1)}, "do not broadcast to size"),
    Bad("_npi_uniform", [], {"low": 0, "high": 1, "dtype": "int32"}, "floating-point dtype"),
    Bad("_npi_gamma", [given([1, 0])], {"shape": "None", "scale": 1}, "shape must be above 0"),
    Bad("_npi_bernoulli", [given([1.5])], {"prob": "None", "logit": "None", "is_logit": False}, "range"),
    Bad("_npi_choice", [], {"a": 3, "size": 4, "replace": False}, "cannot choose 4 out of 3"),
    Bad("_npi_choice", [given([1, 0])], {"a": 2, "size": 2, **NO_REPEATS}, "one above 0 for each"),
    Bad("_npi_choice", [given([1, 0])], {"a": 3, "size": 2, "weighted": True}, r"p must have shape \(3,\)"),
    Bad("_npi_multinomial", [], {"n": 5, "pvals": (0.9, 0.3, 0.1)}, "more than 1"),
    Bad("_npi_multinomial", [given([-0.5, 1])], {"n": 5}, "range"),
]

import numpy as np
from scipy import stats

from . import Bad, Case, given, uniform

DRAWS = 20000


def assert_follows(values, distribution):
    """A chi-squared test over about 20 equally likely bins."""
    values = values.ravel().astype("float64")
    low, high = distribution.support()
    assert low <= values.min() <= values.max() <= high
    if isinstance(distribution.dist, stats.rv_discrete):
        np.testing.assert_array_equal(values, np.rint(values))
    edges = np.unique(distribution.ppf(np.linspace(0.05, 0.95, 19)))
    edges = edges[edges < high]
    observed = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    expected = np.diff([0, *distribution.cdf(edges), 1]) * values.size
    assert stats.chisquare(observed, expected).pvalue > 1e-6
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 6 / np.sqrt(values.size)


def follows(*distributions):
    """Checks one row of the result against each distribution."""

    def check(values, *_inputs):
        for row, distribution in zip(values.reshape(len(distributions), DRAWS), distributions, strict=True):
            assert_follows(row, distribution)

    return check


def drawn(op, inputs, attributes, reference, **options):
    return Case(
        op, inputs, attributes, reference, is_random=True, **{"gradient": None, "dtypes": (), **options}
    )


#: The names of the settings, the same distribution in SciPy, and parameters that reach every method.
FAMILIES = {
    "uniform": (("low", "high"), lambda low, high: stats.uniform(low, high - low), [(0, 1), (-3, 5)]),
    "normal": (("loc", "scale"), stats.norm, [(0, 1), (-2, 0.5)]),
    "gamma": (("alpha", "beta"), lambda a, b: stats.gamma(a, scale=b), [(0.25, 2), (1, 1), (40, 0.5)]),
    "exponential": (("lam",), lambda rate: stats.expon(scale=1 / rate), [(1,), (8,)]),
    "poisson": (("lam",), stats.poisson, [(0.5,), (9.5,), (10,), (300,), (1e6,)]),
    "negative_binomial": (("k", "p"), stats.nbinom, [(1, 0.5), (20, 0.25)]),
    "generalized_negative_binomial": (
        ("mu", "alpha"),
        lambda mu, alpha: stats.nbinom(1 / alpha, 1 / (1 + mu * alpha)) if alpha else stats.poisson(mu),
        [(3, 0.5), (25, 2), (4, 0)],
    ),
}


def cases_of(name, settings, in_scipy, parameters):
    for values in parameters:
        attributes = dict(zip(settings, values, strict=True))
        yield drawn(
            f"_random_{name}", [], {**attributes, "shape": (4, DRAWS // 4)}, follows(in_scipy(*values))
        )
    yield drawn(f"_random_{name}_like", [(DRAWS // 2, 2)], attributes, follows(in_scipy(*values)))
    yield drawn(
        f"_sample_{name}",
        [given(column) for column in zip(*parameters, strict=True)],
        {"shape": DRAWS},
        follows(*(in_scipy(*values) for values in parameters)),
    )


def stays_below_one(values):
    assert values.dtype == "float16"
    assert 0.99 < values.max() < 1


def spans_int64(values):
    assert values.dtype == "int64"
    assert_follows(values / 2.0**62, stats.uniform(-2, 3))
    assert_follows(values % 4, stats.randint(0, 4))


def is_shuffled(shuffled, rows):
    assert not np.array_equal(shuffled, rows)
    assert sorted(shuffled.tolist()) == sorted(rows.tolist())


def follows_weights(classes, weights):
    assert classes.dtype == "int32"
    for row, weight in zip(classes, weights.astype("float64"), strict=True):
        assert weight[row].all()
        counts = np.bincount(row, minlength=len(weight))[weight > 0]
        assert stats.chisquare(counts, weight[weight > 0] / weight.sum() * DRAWS).pvalue > 1e-6


def has_log_probabilities(classes, logarithms, weights):
    assert classes.shape == logarithms.shape == (3, 2, 4)
    expected = np.log(np.take_along_axis(weights, classes.reshape(3, 8), 1))
    np.testing.assert_allclose(logarithms.reshape(3, 8), expected, rtol=1e-5)


def is_unique_zipfian(classes, trials):
    assert all(len(set(row)) == 6 for row in classes)
    assert trials.min() == 6 < trials.max()
    first = stats.rv_discrete(values=(range(30), np.diff(np.log1p(range(31))) / np.log(31)))
    assert_follows(classes[:, 0], first())


CASES = [
    *(case for name, family in FAMILIES.items() for case in cases_of(name, *family)),
    drawn("_random_uniform", [], {"shape": 50000, "dtype": "float16"}, stays_below_one),
    drawn("_random_normal", [], {"shape": DRAWS, "dtype": "float64"}, follows(stats.norm())),
    drawn("_random_randint", [], {"low": -3, "high": 8, "shape": DRAWS}, follows(stats.randint(-3, 8))),
    drawn(
        "_random_randint", [], {"low": -(2**63), "high": 2**62, "shape": DRAWS, "dtype": "int64"}, spans_int64
    ),
    Case("_shuffle", [(30,)], {}, is_shuffled, is_random=True),
    Case("_shuffle", [(20, 2, 3)], {}, is_shuffled, is_random=True),
    drawn(
        "_sample_multinomial", [given([[0.1, 0, 0.6, 0.3], [0, 5, 2, 0]])], {"shape": DRAWS}, follows_weights
    ),
    Case(
        "_sample_multinomial",
        [uniform((3, 5), 0.1, 0.3)],
        {"shape": (2, 4), "get_prob": True},
        has_log_probabilities,
        is_random=True,
        dtypes=(),
    ),
    drawn("_sample_unique_zipfian", [], {"range_max": 30, "shape": (3000, 6)}, is_unique_zipfian),
]

BAD = [
    Bad("_random_uniform", [], {"low": 2, "shape": 1}, "must not be above high"),
    Bad("_random_uniform", [], {"high": np.inf, "shape": 1}, "high must be finite"),
    Bad("_random_uniform", [], {"shape": 1, "dtype": "int32"}, "floating-point dtype"),
    Bad("_random_uniform", [], {}, "cannot infer"),
    Bad("_random_normal", [], {"scale": -1, "shape": 1}, "standard deviation must be finite and at least 0"),
    Bad("_random_gamma", [], {"alpha": 0, "shape": 1}, "alpha must be positive"),
    Bad("_random_exponential", [], {"lam": 0, "shape": 1}, "lam must be positive"),
    Bad("_random_poisson_like", [(2,)], {"lam": np.nan}, "lam must be finite"),
    Bad("_random_negative_binomial", [], {"p": 0, "shape": 1}, "p must be above 0"),
    Bad("_random_generalized_negative_binomial", [], {"alpha": -1, "shape": 1}, "alpha must be"),
    Bad("_random_randint", [], {"low": 3, "high": 3, "shape": 1}, "must be below high"),
    Bad("_random_randint", [], {"low": 0, "high": 2**40, "shape": 1}, "does not fit int32"),
    Bad("_sample_normal", [(2,), given([1, -1])], {}, "standard deviation"),
    Bad("_sample_gamma", [given([np.nan]), given([1])], {}, "alpha must be positive"),
    Bad("_sample_uniform", [(2,), (3,)], {}, r"high has shape \(3,?\)"),
    Bad("_sample_multinomial", [given([0.5, -0.5])], {}, "none may be below 0"),
    Bad("_sample_multinomial", [given([0, 0])], {}, "sum must be positive"),
    Bad("_sample_multinomial", [(300,)], {"dtype": "uint8"}, "cannot number 300 classes"),
    Bad("_sample_unique_zipfian", [], {"range_max": 3, "shape": (1, 4)}, "cannot draw 4 different"),
    Bad("_sample_unique_zipfian", [], {"range_max": 3, "shape": 2}, r"must be \(batch, draws\)"),
]

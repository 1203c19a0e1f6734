import numpy as np
from scipy import stats

from . import Bad, Case, Input, given, integers, positive, uniform

COUNTS = integers((2, 3, 4), 0, 9)
REALS = positive((2, 3, 4))

#: The sample, the parameters, and the logarithm of the density in SciPy.
FAMILIES = {
    "uniform": (REALS, [(2, 3), uniform((2, 3), 1.5, 3)], lambda x, a, b: stats.uniform.logpdf(x, a, b - a)),
    "normal": ((2, 3, 4), [(2, 3), positive((2, 3))], stats.norm.logpdf),
    "gamma": (REALS, [positive((2, 3))] * 2, lambda x, a, rate: stats.gamma.logpdf(x, a, scale=1 / rate)),
    "exponential": (REALS, [positive((2, 3))], lambda x, rate: stats.expon.logpdf(x, scale=1 / rate)),
    "poisson": (COUNTS, [positive((2, 3))], stats.poisson.logpmf),
    "negative_binomial": (COUNTS, [positive((2, 3)), uniform((2, 3), 0.2, 0.8)], stats.nbinom.logpmf),
    "generalized_negative_binomial": (
        COUNTS,
        [positive((2, 3))] * 2,
        lambda x, mu, alpha: stats.nbinom.logpmf(x, 1 / alpha, 1 / (1 + mu * alpha)),
    ),
}


def cases_of(name, sample, parameters, logarithm):
    def density(x, *values):
        return np.exp(logarithm(x, *(value[..., None] for value in values)))

    yield Case(f"_random_pdf_{name}", [sample, *parameters], {}, density)
    if name != "uniform":
        yield Case(f"_random_pdf_{name}", [sample, *parameters], {"is_log": True})


def simplex(*shape):
    return Input(lambda random: random.dirichlet([4] * shape[-1], shape[:-1]))


def exactly(name, sample, parameters, expected):
    inputs = [given([sample]), *(given([value]) for value in parameters)]
    return Case(f"_random_pdf_{name}", inputs, {}, lambda *_: np.array([expected]))


CASES = [
    *(case for name, family in FAMILIES.items() for case in cases_of(name, *family)),
    Case("_random_pdf_uniform", [REALS, uniform((2,), -1, 0), uniform((2,), 2, 3)], {"is_log": True}),
    Case("_random_pdf_normal", [(3,), (3,), positive((3,))]),
    Case("_random_pdf_dirichlet", [simplex(2, 4, 3), positive((2, 3))]),
    Case("_random_pdf_dirichlet", [simplex(3), positive((3,))], {"is_log": True}),
    # At and beyond the edge of the support, where MXNet gives NaN or goes on with the formula.
    exactly("uniform", [-1, 0, 5], [0, 2], [0, 0.5, 0]),
    exactly("exponential", [-1, 0], [2], [0, 2]),
    exactly("gamma", [-1, 0], [1, 2], [0, 2]),
    exactly("poisson", [-1, 0, 1], [0], [0, 1, 0]),
    exactly("negative_binomial", [0, 1], [2, 1], [1, 0]),
    exactly("generalized_negative_binomial", [0, 3], [2, 0], stats.poisson.pmf([0, 3], 2)),
    exactly("dirichlet", [[0, 1], [-1, 2]], [[1, 2]], [2, 0]),
]

BAD = [
    Bad("_random_pdf_normal", [(2, 5), (3,), (3,)], {}, r"mu has shape \(3,?\)"),
    Bad("_random_pdf_gamma", [(2, 5), (2,), (2, 5)], {}, r"beta has shape \(2, 5\)"),
    Bad("_random_pdf_poisson", [(2,), (2, 2)], {}, "0 to 1 axes"),
    Bad("_random_pdf_dirichlet", [(2, 5, 3), (2, 4)], {}, r"needs \(2, 3\)"),
]

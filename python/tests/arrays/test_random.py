"""`mx.nd.random` and `mx.sym.random`. The table of operator cases tests the distributions themselves."""

import inspect
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import mx
from scripts import run

#: Parameters, and the mean that they give.
DISTRIBUTIONS = {
    "uniform": ((2, 6), 4),
    "normal": ((3, 0.5), 3),
    "poisson": ((7,), 7),
    "exponential": ((5,), 5),
    "gamma": ((3, 2), 6),
    "negative_binomial": ((4, 0.25), 12),
    "generalized_negative_binomial": ((8, 0.1), 8),
}


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(1)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_numbers_and_arrays_give_one_distribution(name):
    parameters, mean = DISTRIBUTIONS[name]
    arrays = {f"parameter{index}": mx.nd.full((2,), value) for index, value in enumerate(parameters)}
    eager, symbolic = getattr(mx.nd.random, name), getattr(mx.sym.random, name)
    results = [
        eager(*parameters, (2, 9000)),
        eager(*arrays.values(), 9000),
        mx.bind(symbolic(*parameters, (2, 9000)), args={}).forward()[0],
        mx.bind(symbolic(*map(mx.sym.var, arrays), 9000), args=arrays).forward()[0],
    ]
    for result in results:
        assert (result.shape, result.dtype) == ((2, 9000), np.float32)
        assert result.asnumpy().mean() == pytest.approx(mean, rel=0.04)


def describe_calls(mx):
    random, weights = mx.nd.random, mx.nd.array([[0.25, 0.75], [1, 0]])
    results = [
        random.uniform(),
        random.normal(shape=3, dtype="float64"),
        random.gamma(out=mx.nd.zeros((2, 3))),
        random.randn(2, 3, loc=1, scale=2, dtype=np.float16),
        random.randint(0, 5),
        random.randint(0, 5, (2, 2), "int64", mx.cpu(1)),
        random.poisson(weights),
        random.exponential(weights + 1, (3, 1)),
        random.multinomial(weights),
        random.multinomial(weights[0]),
        *random.multinomial(weights, 3, True, dtype="uint8"),
        random.shuffle(weights),
        random.normal_like(weights, scale=2),
        mx.random.uniform(-1, 1, (4,)),
    ]
    outputs = mx.sym.random.multinomial(mx.sym.var("weights"), name="draw").list_outputs()
    return [(array.shape, np.dtype(array.dtype).name, str(array.context)) for array in results], outputs


def test_shapes_and_dtypes_match_mxnet(mxnet):
    assert describe_calls(mx) == mxnet(describe_calls)


def describe_signatures(mx, names):
    import inspect

    return [
        [
            (key, parameter.default if isinstance(parameter.default, (int, str)) else None)
            for key, parameter in inspect.signature(getattr(module, name)).parameters.items()
            if parameter.kind != parameter.VAR_KEYWORD
            and not (module is mx.sym.random and key in ("ctx", "out"))
        ]
        for module in (mx.nd.random, mx.sym.random)
        for name in names
    ]


def test_signatures_match_mxnet(mxnet):
    names = [*DISTRIBUTIONS, "randn", "randint", "multinomial", "shuffle"]
    assert describe_signatures(mx, names) == mxnet(describe_signatures, names)


def test_the_modules_list_their_functions():
    for module in (mx.nd.random, mx.sym.random):
        assert inspect.ismodule(module)
        assert {"randn", "uniform", "uniform_like", "pdf_normal"} <= set(dir(module))


def test_out_gives_the_shape_and_dtype():
    out = mx.nd.zeros((50,), dtype="float64")
    assert mx.nd.random.uniform(1, 2, out=out) is out
    assert len(set(out.asnumpy())) == 50
    before = out.asnumpy()
    mx.nd.random.shuffle(out, out=out)
    assert out.asnumpy().tolist() != before.tolist()
    assert sorted(out.asnumpy()) == sorted(before)


def test_a_symbol_takes_its_shape_from_its_use():
    noisy = mx.sym.var("data") + mx.sym.random.normal()
    assert noisy.infer_shape(data=(2, 3))[1] == [(2, 3)]


def test_scalars_and_empty_arrays():
    assert mx.nd.random.randn().shape == (1,)
    with mx.np_shape():
        assert mx.nd.random.randn().shape == ()
        assert mx.nd.random.poisson(shape=(0, 3)).asnumpy().shape == (0, 3)
        assert mx.nd.random.shuffle(mx.nd.zeros((0, 3))).asnumpy().shape == (0, 3)


def test_distributions_of_one_value():
    for values in (
        mx.nd.random.uniform(2, 2, 5),
        mx.nd.random.normal(2, 0, 5),
        mx.nd.random.randint(2, 3, 5),
    ):
        assert values.asnumpy().tolist() == [2] * 5
    for values in (mx.nd.random.poisson(0, 5), mx.nd.random.negative_binomial(3, 1, 5)):
        assert values.asnumpy().tolist() == [0] * 5


def test_extreme_parameters_finish():
    for values in (mx.nd.random.poisson(1e300, 200, "float64"), mx.nd.random.gamma(1e300, 1, 200, "float64")):
        np.testing.assert_allclose(values.asnumpy(), 1e300)
    assert mx.nd.random.gamma(1e-300, 1, 200).asnumpy().max() == 0


def test_the_normal_distribution_is_right_far_into_its_tails():
    edges = [-np.inf, *np.linspace(-4.2, 4.2, 85), np.inf]
    counts, _ = np.histogram(mx.nd.random.normal(shape=4_000_000).asnumpy(), edges)
    assert stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * 4_000_000).pvalue > 1e-4


def test_all_orders_are_equally_likely():
    values = mx.nd.arange(3)
    counts = Counter(tuple(mx.nd.random.shuffle(values).asnumpy()) for _ in range(1200))
    assert len(counts) == 6
    assert stats.chisquare(list(counts.values())).pvalue > 1e-6


def test_bad_parameters_are_refused():
    with pytest.raises(TypeError, match="both be numbers or both be arrays"):
        mx.nd.random.normal(mx.nd.zeros((2,)), 1)
    with pytest.raises(mx.MXNetError, match="scale must be positive, not 0"):
        mx.nd.random.exponential(0)
    with pytest.raises(mx.MXNetError, match="standard deviation must be"):
        mx.sym.random.normal(0, -1)


def test_seeds_repeat_and_calls_differ():
    def two_draws(seed):
        mx.random.seed(seed)
        return [tuple(mx.nd.random.uniform(shape=4).asnumpy()) for _ in range(2)]

    assert two_draws(5) == two_draws(5)
    assert len({*two_draws(5), *two_draws(6)}) == 4


DIGEST_OF_DRAWS = """
import hashlib
import mx

mx.random.seed(11)
random, size = mx.nd.random, 200_000
weights = random.uniform(0.1, 1, (500, 400))
draws = [
    weights, random.normal(shape=size), random.gamma(0.5, 1, size), random.poisson(weights * 30),
    random.randint(0, 1000, size), random.multinomial(weights, 100), random.shuffle(weights),
]
print(hashlib.sha256(b"".join(array.asnumpy().tobytes() for array in draws)).hexdigest())
"""


def test_a_seed_gives_the_same_values_with_any_threads_and_engine():
    settings = [{"OMP_NUM_THREADS": "1"}, {"OMP_NUM_THREADS": "2"}, {"MXNET_ENGINE_TYPE": "NaiveEngine"}]
    command = [sys.executable, "-c", DIGEST_OF_DRAWS]
    digests = [subprocess.check_output(command, env=os.environ | setting).strip() for setting in settings]
    assert len(digests[0]) == 64
    assert digests == digests[:1] * 3


FORKED_DRAWS = """
import multiprocessing, random

def seed(number):
    for generator in (mx.random, np.random, random):
        generator.seed(number)

def draw(own_seed=None):
    if own_seed is not None:
        seed(own_seed)
    pixel = mx.nd.ones((1, 1, 3))
    return (
        mx.nd.random.uniform().item(),
        mx.image.BrightnessJitterAug(0.5)(pixel).sum().item(),
        mx.image.LightingAug(1, np.ones(3), np.eye(3))(pixel).sum().item(),
        tuple(mx.io.NDArrayIter(np.arange(20), None, 20, shuffle=True).next().data[0].tolist()),
    )

def in_a_child(*arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(draw, arguments)

def family(number):
    seed(number)
    return [in_a_child() for _ in range(3)] + [draw()]

alone = draw(1)
first = family(1)
assert first == family(1) and first[-1] == alone
print([len(set(draws)) for draws in zip(*first, *family(2))])
seed(1)
assert in_a_child(1) == alone
"""


def test_forked_children_draw_their_own_numbers_which_a_seed_fixes():
    assert run(FORKED_DRAWS) == "[8, 8, 8, 8]\n"

import numpy as np

from . import MXNET, Bad, Case, distinct, given, integers, seeded, uniform

CASES = [
    Case("Activation", [distinct((2, 3, 7))], {"act_type": kind})
    for kind in ("relu", "sigmoid", "softrelu", "softsign", "tanh")
]
CASES += [
    Case("LeakyReLU", [distinct((2, 3, 7))], {"act_type": kind, "slope": slope})
    for kind, slope in [("leaky", 0.1), ("leaky", -2), ("elu", 0.7), ("selu", 0.25), ("gelu", 0.25)]
]
CASES += [
    Case("LeakyReLU", [distinct(data), gamma], {"act_type": "prelu"})
    for data, gamma in [
        ((2, 3, 4), (3,)),
        ((2, 3, 4), (1,)),
        ((5,), (5,)),
        ((2, 3, 4), (2, 3)),
        ((2, 3), (2, 3)),
    ]
]
CASES += [
    Case("LeakyReLU", [given([-1, 0, 2], varies=True)], {"act_type": kind}, gradient=MXNET)
    for kind in ("leaky", "elu")
]


def mean_rrelu(x):
    slopes = np.where(x > 0, 1, 0.3)
    return x * slopes, slopes


def check_rrelu(y, slopes, x):
    np.testing.assert_allclose(y, x * slopes, rtol=1e-6)
    assert np.all(slopes[x > 0] == 1)
    assert 0.125 <= slopes[x < 0].min() < 0.135
    assert 0.324 < slopes[x < 0].max() <= 0.334


def check_dropout(p, axes=()):
    def check(y, x):
        is_kept = y != 0
        np.testing.assert_allclose(y[is_kept], x[is_kept] / (1 - p), rtol=1e-6)
        assert np.all(is_kept.all(axes) == is_kept.any(axes))
        draws = is_kept.all(axes)
        assert abs(draws.mean() - (1 - p)) < 4 * np.sqrt(p * (1 - p) / draws.size)

    return check


CASES += [
    Case(
        "Activation",
        [given([-200, -20, 20, 200], varies=True)],
        {"act_type": "softrelu"},
        lambda x: np.logaddexp(0, x),
    ),
    Case(
        "LeakyReLU",
        [distinct((3, 4))],
        {"act_type": "rrelu", "lower_bound": 0.2, "upper_bound": 0.4},
        mean_rrelu,
    ),
    Case(
        "LeakyReLU",
        [distinct((20, 30))],
        {"act_type": "rrelu"},
        check_rrelu,
        is_training=True,
        is_random=True,
    ),
    Case("Dropout", [(3, 4)], {}, lambda x: x),
    Case("Dropout", [(3, 4)], {"p": 0}, lambda x: x, is_training=True),
    Case("Dropout", [(3, 4)], {"p": 1}, lambda x: 0 * x, is_training=True),
    Case("Dropout", [(90, 111)], {"p": 0.3}, check_dropout(0.3), is_training=True, is_random=True),
    Case(
        "Dropout", [(20, 3, 30)], {"mode": "always", "axes": (1,)}, check_dropout(0.5, (1,)), is_random=True
    ),
]


def log_softmax(x, axis=-1):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


for name, function in {
    "softmax": lambda x, axis: np.exp(log_softmax(x, axis)),
    "softmin": lambda x, axis: np.exp(log_softmax(-x, axis)),
    "log_softmax": log_softmax,
}.items():
    CASES += [
        Case(name, [uniform(shape, -4, 4)], {"axis": axis}, lambda x, f=function, axis=axis: f(x, axis))
        for shape, axis in [((5,), 0), ((3, 37), -1), ((2, 3, 150), 1), ((2, 9000), 1)]
    ]
    CASES.append(
        Case(
            name,
            [given([[1e30, -1e30, 0], [900, 901, 902]])],
            {"temperature": 3},
            lambda x, f=function: f(x / 3, 1),
            dtypes=(),
        )
    )
    random = seeded(name)
    for _ in range(3):
        shape = tuple(random.integers(1, 6, random.integers(1, 5)).tolist())
        attributes = {
            "axis": int(random.integers(-len(shape), len(shape))),
            "temperature": random.uniform(0.3, 3),
        }
        CASES.append(Case(name, [shape], attributes))

CASES += [
    Case("softmax", [(3, 4)], {"dtype": "float64"}),
    Case("softmax", [given([0, -np.inf, 1])]),
    Case("softmax", [(4, 5), given([5, 2, 0, 1], dtype="int32")], {"use_length": True}),
    Case(
        "softmax",
        [(2, 5, 3), integers((2, 3), 1, 6, "int32")],
        {"use_length": True, "axis": 1, "temperature": 2},
    ),
    Case(
        "softmax",
        [given([[0, 0]] * 3), given([9, -4, 0])],
        {"use_length": True},
        lambda *_: np.array([[0.5, 0.5], [0, 0], [0, 0]]),
    ),
    Case("SoftmaxActivation", [(3, 4)]),
    Case("SoftmaxActivation", [(2, 3, 4)]),
    Case("SoftmaxActivation", [(2, 3, 4, 2)], {"mode": "channel"}),
]

BAD = [
    Bad("Activation", [(2,)], {"act_type": "swish"}, "expected one of"),
    Bad("LeakyReLU", [(2, 3), (2,)], {"act_type": "prelu"}, r"gamma has shape \(2,\), but data \(2, 3\)"),
    Bad("LeakyReLU", [(2,)], {"act_type": "rrelu", "lower_bound": 1}, "must not be above upper_bound"),
    Bad("Dropout", [(2,)], {"p": 1.5}, "at most 1"),
    Bad("Dropout", [(2,)], {"axes": (1,)}, "axis 1 is out of range"),
    Bad("softmax", [(2, 3)], {"axis": 2}, "axis 2 is out of range"),
    Bad("softmax", [(2, 3)], {"temperature": 0}, "temperature must not be 0"),
    Bad("softmax", [given([1, 2], dtype="int32")], {}, "must have a floating-point dtype"),
    Bad("log_softmax", [(2, 3)], {"use_length": True}, "only softmax takes use_length"),
    Bad("softmax", [(2, 3), (3,)], {"use_length": True}, r"length has shape \(3,\)"),
]

import itertools

import numpy as np

from . import MXNET, Bad, Case, distinct, given, integers, positive, uniform


def head(op, inputs, attributes=None):
    return Case(op, inputs, attributes or {}, gradient=MXNET)


def target(shape):
    return uniform(shape, 0, 1, varies=False)


CASES = [
    head(
        "SoftmaxOutput",
        [data, integers(label, 0, 3)],
        {
            **layout,
            "normalization": normalization,
            "use_ignore": use_ignore,
            "ignore_label": 1,
            "grad_scale": 1.5,
        },
    )
    for (data, label, layout), normalization, use_ignore in itertools.product(
        [
            ((6, 3), (6,), {}),
            ((2, 3, 2, 4), (2, 2, 4), {"multi_output": True}),
            ((2, 4, 3), (2, 4), {"preserve_shape": True}),
        ],
        ("null", "batch", "valid"),
        (False, True),
    )
]

CASES += [
    head("SoftmaxOutput", [(4, 5), integers((4,), 0, 5)], {"smooth_alpha": 0.2}),
    head("SoftmaxOutput", [(4, 5), given([0, -1, 4, 2])], {"smooth_alpha": 0.2, "use_ignore": True}),
    # MXNet multiplies by the output in place of the gradient that flows in.
    Case(
        "SoftmaxOutput",
        [(4, 5), integers((4,), 0, 5)],
        {"out_grad": True},
        gradient=lambda dy, x, label: (
            dy * (np.exp(x) / np.exp(x).sum(1, keepdims=True) - np.eye(5)[label.astype(int)])
        ),
    ),
    head("SoftmaxOutput", [(4, 5), target((4, 5))], {"grad_scale": 2, "normalization": "batch"}),
    head("SoftmaxOutput", [(2, 3, 4), integers((2, 3), 0, 12)], {"normalization": "batch"}),
    head(
        "SoftmaxOutput", [(2, 3, 2, 2), integers((2, 4), 0, 3)], {"multi_output": True, "smooth_alpha": 0.2}
    ),
    head("SoftmaxOutput", [(2, 3, 4), integers((2, 1, 4), 0, 3)], {"multi_output": True}),
    head("SoftmaxOutput", [(2, 3), given([-1, -1])], {"use_ignore": True, "normalization": "valid"}),
    head("make_loss", [(3, 4)]),
    *(
        head(
            "MakeLoss",
            [distinct((3, 4))],
            {"normalization": kind, "grad_scale": 2, "valid_thresh": threshold},
        )
        for kind, threshold in [("null", 0), ("batch", 0), ("valid", 0.25), ("valid", 5)]
    ),
    # MXNet pushes a prediction away from a label that it equals.
    Case(
        "MAERegressionOutput",
        [given([1, 2, 3], varies=True), given([2, 2, 2])],
        gradient=lambda dy, x, label: np.sign(x - label),
    ),
]
for name in ("LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput"):
    CASES += [
        head(name, [(4, 1), target((4,))]),
        head(name, [(2, 3, 2), target((2, 6))], {"grad_scale": 3}),
        head(name, [(5,), target((5,))]),
    ]

CASES += [
    head("SVMOutput", [uniform((5, 4), -3, 3), integers((5,), 0, 4)], attributes)
    for attributes in (
        {},
        {"margin": 2, "regularization_coefficient": 3},
        {"use_linear": True, "margin": 0.5},
    )
]
CASES += [
    Case("smooth_l1", [uniform((3, 7), -2, 2)]),
    Case("smooth_l1", [(3, 7)], {"scalar": 1.5, "is_int": False}),
    Case("softmax_cross_entropy", [(5, 4), integers((5,), 0, 4)]),
    # MXNet stops at a probability of 1e-8.
    Case("softmax_cross_entropy", [given([[0, 200]]), given([0])], {}, lambda *_: np.array([200])),
    Case(
        "IdentityAttachKLSparseReg",
        [uniform((5, 3), 0, 1), uniform((3,), 0.2, 0.8, varies=False)],
        {"penalty": 0.5, "momentum": 0.75, "sparseness_target": 0.2},
        lambda x, _: x,
        lambda dy, x, old: (
            dy + 0.5 * (0.8 / (1 - (average := 0.75 * old + 0.25 * x.mean(0))) - 0.2 / average)
        ),
    ),
]


def ctc(inputs, attributes, *checks):
    return Case("CTCLoss", inputs, attributes, *checks, has_second_derivative=False)


def ctc_by_listing(x, labels):
    """Sums over every path, with class 0 as the blank."""
    chances = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    totals = np.zeros(len(labels))
    for path in itertools.product(range(x.shape[2]), repeat=len(x)):
        spelled = [symbol for symbol, _ in itertools.groupby(path) if symbol]
        for sample, label in enumerate(labels):
            if spelled == [symbol for symbol in label if symbol]:
                totals[sample] += chances[range(len(x)), sample, path].prod()
    return -np.log(totals)


CASES += [
    ctc([(4, 4, 3), given([[1, 1, 0, 0, 0], [2, 1, 2, 1, 0], [2, 0, 0, 0, 0], [0] * 5])], {}, ctc_by_listing),
    ctc([(30, 3, 6), integers((3, 7), 1, 6)], {}),
    ctc([(6, 2, 4), given([[0, 0, 2], [1, -1, -1]], dtype="int32")], {"blank_label": "last"}),
    ctc([(6, 2, 4), given([[1, 3], [2, 0]]), given([4, 6])], {"use_data_lengths": True}),
    ctc([(6, 2, 4), integers((2, 3), 1, 4), given([1, 3])], {"use_label_lengths": True}),
    ctc(
        [(7, 2, 4), integers((2, 3), 0, 3), given([7, 3]), given([3, 2])],
        {"use_data_lengths": True, "use_label_lengths": True, "blank_label": "last"},
    ),
    # A repeated label needs a blank in between. MXNet gives whatever was in memory.
    ctc([(2, 1, 3), given([[1, 1]])], {}, lambda *_: np.array([np.inf]), lambda dy, x, _: 0 * x),
]


def hawkes(marks, lengths):
    batch, events = np.shape(marks)
    rates = [positive((batch, 3)), uniform((3,), 0.1, 0.9), positive((3,)), positive((batch, 3))]
    return [
        *rates,
        uniform((batch, events), 0.1, 1),
        given(marks, dtype="int32"),
        given(lengths),
        uniform((batch,), 4, 5),
    ]


CASES += [
    Case("_contrib_hawkesll", hawkes([[0, 2, 0, 0], [1, 1, 2, 0], [2, 1, 0, 1]], [4, 2, 0])),
    Case("_contrib_hawkesll", hawkes([[1]], [1])),
]

BAD = [
    Bad("SVMOutput", [(2, 3), (3,)], {}, r"label has shape \(3,\)"),
    Bad("softmax_cross_entropy", [(2, 3, 4), (2,)], {}, "must have 2 axes"),
    Bad("IdentityAttachKLSparseReg", [(2, 3), (2,)], {}, r"moving_avg has shape \(2,\)"),
    Bad("CTCLoss", [(4, 2, 3), (3, 2)], {}, r"label has shape \(3, 2\)"),
    *(
        Bad("CTCLoss", [(4, 1, 3), given([[label]])], {}, "labels must be 1 to 2")
        for label in (3, -1, 1e30, np.nan)
    ),
    Bad("CTCLoss", [(4, 1, 3), given([[2]])], {"blank_label": "last"}, "labels must be 0 to 1"),
    Bad("CTCLoss", [(4, 1, 3), given([[1]]), given([5])], {"use_data_lengths": True}, "data_lengths holds 5"),
    Bad(
        "CTCLoss",
        [(4, 1, 3), given([[1]]), given([-1])],
        {"use_label_lengths": True},
        "label_lengths holds -1",
    ),
    Bad("_contrib_hawkesll", hawkes([[1]], [1, 1]), {}, r"valid_length has shape \(2,\)"),
    Bad("SoftmaxOutput", [(2, 3), (3,)], {}, r"label has shape \(3,\), but data \(2, 3\) needs \(2,\)"),
    Bad("SoftmaxOutput", [(2, 3, 4), (2,)], {"multi_output": True}, r"needs \(2, 4\)"),
    Bad("SoftmaxOutput", [(2,), (2,)], {"multi_output": True}, "at least 2 axes"),
    Bad("LinearRegressionOutput", [(2, 3), (6,)], {}, r"label has shape \(6,\)"),
    Bad("MakeLoss", [(2,)], {"normalization": "mean"}, "expected one of"),
]

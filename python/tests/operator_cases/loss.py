import itertools

import numpy as np

from . import MXNET, Bad, Case, distinct, given, integers, uniform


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
    head("SoftmaxOutput", [(3, 3), given([-5, 3, 6e4])]),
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

BAD = [
    Bad("SoftmaxOutput", [(2, 3), (3,)], {}, r"label has shape \(3,\), but data \(2, 3\) needs \(2,\)"),
    Bad("SoftmaxOutput", [(2, 3, 4), (2,)], {"multi_output": True}, r"needs \(2, 4\)"),
    Bad("SoftmaxOutput", [(2,), (2,)], {"multi_output": True}, "at least 2 axes"),
    Bad("LinearRegressionOutput", [(2, 3), (6,)], {}, r"label has shape \(6,\)"),
    Bad("MakeLoss", [(2,)], {"normalization": "mean"}, "expected one of"),
]

"""Checks the example operators, with their gradients, in float32 and float64.

mx build-op custom_sqrt.cc product_sum.cc conditional_op.cc numpy_like_*.cc custom_aggregation.cc \\
    softplus.cc -o examples.so -- $(pkg-config --cflags eigen3)
mx build-op plain_sqrt.c
python check_examples.py examples.so plain_sqrt.so
"""

import sys

import numpy as np

import mx

_random = np.random.default_rng(0)
_A, _B = _random.uniform(0.5, 2, (2, 3, 4))

#: The operator, its inputs, what it should give, and its attributes.
CASES = [
    ("CustomSqrt", [_A], np.sqrt, {}),
    ("PlainSqrt", [_A], np.sqrt, {}),
    ("Softplus", [_A - _B], lambda a: np.logaddexp(a, 0), {}),
    ("ProductSum", [_A, _B], lambda a, b: (a * b, a + b), {}),
    ("ConditionalOp", [_A], np.square, {}),
    ("ConditionalOp", [-_A], np.sin, {}),
    ("ConditionalOp", [_A], np.sin, {"threshold": 100}),
    ("NumPyLikeAdd", [_A, _B], np.add, {}),
    ("NumPyLikeMatMul", [_A, _B.T[:, :2]], np.matmul, {}),
    ("CustomAggregation", [_A], lambda a: a.mean(0, keepdims=True), {}),
    ("CustomAggregation", [_A], lambda a: a.sum(1, keepdims=True), {"reduction_type": "sum", "axis": 1}),
    (
        "CustomAggregation",
        [np.stack([_A, _B])],
        lambda a: a.max(1, keepdims=True),
        {"reduction_type": "max", "axis": 1},
    ),
]

if __name__ == "__main__":
    for path in sys.argv[1:]:
        mx.library.load(path, verbose=False)
    for case in CASES:
        mx.test_utils.check_operator(*case)
    print(f"{len(CASES)} cases pass")

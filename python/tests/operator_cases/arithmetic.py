import numpy as np

from . import ALL_DTYPES, FLOATS, Bad, Case, distinct, given, positive

CASES = []


def binary(
    function,
    same_shape=None,
    broadcast=None,
    scalar=None,
    reversed_scalar=None,
    draw=positive,
    dtypes=ALL_DTYPES,
):
    """Rows for each form of one function of two arguments."""
    options = {"dtypes": dtypes}
    if same_shape:
        CASES.append(Case(same_shape, [draw((3, 4)), draw((3, 4))], {}, function, **options))
    if broadcast:
        CASES.append(Case(broadcast, [draw((2, 1, 4)), draw((3, 1))], {}, function, **options))
    if scalar:
        CASES.append(Case(scalar, [draw((3, 4))], {"scalar": 3}, lambda x: function(x, 3), **options))
    if reversed_scalar:
        CASES.append(
            Case(reversed_scalar, [draw((3, 4))], {"scalar": 3}, lambda x: function(3, x), **options)
        )


binary(np.add, "elemwise_add", "broadcast_add", "_plus_scalar")
binary(np.subtract, "elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar")
binary(np.multiply, "elemwise_mul", "broadcast_mul", "_mul_scalar")
binary(np.divide, "elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar")
for name, function in {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "lesser": np.less,
    "lesser_equal": np.less_equal,
}.items():
    binary(function, f"_{name}", f"broadcast_{name}", f"_{name}_scalar")

CASES += [
    # Large enough for several tiles and threads.
    Case("broadcast_mul", [(37, 1, 61), (41, 61)], {}, np.multiply),
    Case("broadcast_add", [(3, 700, 1), (3, 1, 50)], {}, np.add),
    Case(
        "elemwise_div",
        [given([7, -7, 0], dtype="int32"), given([0, 2, 0], dtype="int32")],
        {},
        lambda *_: [np.array([0, -3, 0])],
        dtypes=(),
    ),
    Case("negative", [(3, 4)], {}, np.negative, dtypes=ALL_DTYPES),
    Case("square", [(3, 4)], {}, np.square, dtypes=ALL_DTYPES),
    Case("sqrt", [positive((3, 4))], {}, np.sqrt, dtypes=ALL_DTYPES),
    Case("rsqrt", [positive((3, 4))], {}, lambda x: x**-0.5),
    Case("exp", [(3, 40)], {}, np.exp),
    Case("log", [positive((3, 40))], {}, np.log),
    Case("relu", [distinct((3, 40))], {}, lambda x: np.maximum(x, 0), dtypes=ALL_DTYPES),
    Case("sigmoid", [(3, 40)], {}, lambda x: 1 / (1 + np.exp(-x))),
    Case("tanh", [(3, 40)], {}, np.tanh),
    Case("_copy", [(3, 4)], {}, lambda x: x, dtypes=ALL_DTYPES),
    Case("_copyto", [(3, 4)], {}, lambda x: x, dtypes=ALL_DTYPES),
    Case("BlockGrad", [(3, 4)], {}, lambda x: x, gradient=lambda dy, x: 0 * x),
    Case("Cast", [(3, 4)], {"dtype": "float64"}, lambda x: x, dtypes=(*FLOATS, "int32")),
    Case("Cast", [given([-2.7, 2.7, 300])], {"dtype": "int32"}),
]

BAD = [
    Bad("elemwise_add", [(2, 3), (3,)], {}, r"rhs has shape \(3,\), but lhs \(2, 3\) needs \(2, 3\)"),
    Bad("broadcast_add", [(2, 3), (2,)], {}, "cannot be broadcast"),
    Bad(
        "elemwise_add",
        [(2,), given([1, 2], dtype="int32")],
        {},
        "rhs has dtype int32, but must have dtype float32",
    ),
    Bad("_plus_scalar", [(2,)], {"scalar": "three"}, "attribute scalar: expected a number, not 'three'"),
    Bad("Cast", [(2,)], {"dtype": "complex64"}, "expected one of"),
]

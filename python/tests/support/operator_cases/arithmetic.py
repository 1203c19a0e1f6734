import numpy as np

from . import ALL_DTYPES, FLOATS, MXNET, Bad, Case, distinct, given, integers, positive, uniform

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
    CASES.append(Case(f"broadcast_{name}", [integers((4, 1), -1, 2), integers((5,), -1, 2)], {}, function))
for name, function in {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}.items():
    names = (f"_logical_{name}", f"broadcast_logical_{name}", f"_logical_{name}_scalar")
    binary(function, *names, draw=lambda shape: integers(shape, 0, 3))
binary(np.add, "_grad_add")
binary(
    np.maximum, "_maximum", "broadcast_maximum", "_maximum_scalar", draw=lambda shape: uniform(shape, 1, 5)
)
binary(
    np.minimum, "_minimum", "broadcast_minimum", "_minimum_scalar", draw=lambda shape: uniform(shape, 1, 5)
)
binary(np.mod, "_mod", "broadcast_mod", "_mod_scalar", "_rmod_scalar")
binary(np.power, "_power", "broadcast_power", "_power_scalar", "_rpower_scalar")
binary(np.hypot, "_hypot", "broadcast_hypot", "_hypot_scalar")


def at(op, values, attributes, result, *gradients):
    """A row for exact points, whose result and derivatives are written out."""
    return Case(
        op,
        [given(value, varies=True) for value in values],
        attributes,
        lambda *_: np.array(result),
        lambda dy, *_: [dy * gradient for gradient in gradients],
    )


CASES += [
    at("_maximum", [[1, 2, 3], [2, 2, 2]], {}, [2, 2, 3], [0, 1, 1], [1, 0, 0]),
    at("_minimum", [[1, 2, 3], [2, 2, 2]], {}, [1, 2, 2], [1, 1, 0], [0, 0, 1]),
    at(
        "_mod",
        [[5, -5, 5, -5, 5], [3, 3, -3, -3, 0]],
        {},
        [2, 1, -1, -2, 0],
        [1, 1, 1, 1, 0],
        [-1, 2, 2, -1, 0],
    ),
    # MXNet gives NaN for the zeros among these derivatives.
    at("_power", [[0, 0, 0], [0, 1, 2]], {}, [1, 0, 0], [0, 1, 0], [0, 0, 0]),
    at("_power_scalar", [[0, -2]], {"scalar": 0}, [1, 1], [0, 0]),
    at("_hypot", [[0, 3], [0, 4]], {}, [0, 5], [0, 0.6], [0, 0.8]),
    at("abs", [[-2, 0, 2]], {}, [2, 0, 2], [-1, 0, 1]),
    at("clip", [[-1, 0, 1, 2]], {"a_min": 0, "a_max": 1}, [0, 0, 1, 1], [0, 1, 1, 0]),
    at("hard_sigmoid", [[-2, 0, 2]], {"alpha": 0.25}, [0, 0.5, 1], [0, 0.25, 0]),
    at("_contrib_round_ste", [[-1.5, 0.4, 0.5]], {}, [-2, 0, 1], 1),
    at("_contrib_sign_ste", [[-1.5, 0, 0.5]], {}, [-1, 0, 1], 1),
    at("_contrib_gradientmultiplier", [[1, 2]], {"scalar": -3}, [1, 2], -3),
    Case("_power_scalar", [(3, 4)], {"scalar": 2}, np.square),
    Case(
        "clip",
        [distinct((3, 40))],
        {"a_min": -0.5, "a_max": 2},
        lambda x: np.clip(x, -0.5, 2),
        dtypes=(*FLOATS, "int32"),
    ),
    Case("clip", [distinct((3, 4))], {"a_min": 0.5, "a_max": -0.5}, gradient=MXNET),
    Case("hard_sigmoid", [distinct((3, 4))], {"alpha": 0.9, "beta": 0.4}),
    Case("add_n", [(3, 4)], {}, lambda x: x),
    Case("add_n", [(3, 4)] * 5, {}, lambda *parts: sum(parts), dtypes=ALL_DTYPES),
    Case(
        "_contrib_quadratic",
        [(3, 4)],
        {"a": 0.5, "b": -2, "c": 3},
        lambda x: x * x / 2 - 2 * x + 3,
        dtypes=ALL_DTYPES,
    ),
    Case("_contrib_div_sqrt_dim", [(2, 3, 5)], {}, lambda x: x / np.sqrt(5)),
    Case("_identity_with_attr_like_rhs", [(3, 4), (3, 4)], {}, lambda x, _: x),
    Case("amp_cast", [(3, 4)], {"dtype": "float64"}, lambda x: x),
    Case("amp_cast", [integers((3,), 0, 9, "int32")], {"dtype": "float16"}),
    Case("amp_multicast", [(3, 4), (2,)], {"num_outputs": 2}),
]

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
    Bad("clip", [(2,)], {"a_min": 0}, "attribute a_max is required"),
    Bad("add_n", [(2,), (2,), (3,)], {}, r"arg2 has shape \(3,\)"),
    Bad("amp_multicast", [(2,)], {"num_outputs": 2}, "takes 2 inputs"),
]

"""Broadcasting, dtypes, and the accuracy of elementwise functions over their whole range."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import mx

BROADCASTING = {
    "broadcast_add": np.add,
    "broadcast_sub": np.subtract,
    "broadcast_mul": np.multiply,
    "broadcast_maximum": np.maximum,
    "broadcast_minimum": np.minimum,
    "broadcast_mod": lambda a, b: np.where(b == 0, 0, np.mod(a, np.where(b == 0, 1, b))),
    "broadcast_equal": np.equal,
    "broadcast_lesser": np.less,
    "broadcast_logical_xor": np.logical_xor,
}
DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]
SHAPE_PAIRS = arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=5, min_side=0, max_side=6)


def array(values):
    return mx.nd.array(values, dtype=values.dtype)


def apply(name, *values, **attributes):
    if name == "softrelu":
        return apply("Activation", *values, act_type=name)
    return getattr(mx.nd.op, name)(*map(array, values), **attributes).asnumpy()


def whole_numbers(shapes, dtype, seed):
    random = np.random.default_rng(seed)
    return [np.asarray(random.integers(-20, 20, shape)).astype(dtype) for shape in shapes]


@settings(max_examples=400)
@given(st.sampled_from(sorted(BROADCASTING)), SHAPE_PAIRS, st.sampled_from(DTYPES), st.integers(0, 99))
def test_broadcasting_matches_numpy(name, shapes, dtype, seed):
    a, b = whole_numbers(shapes.input_shapes, dtype, seed)
    with mx.util.np_shape():
        np.testing.assert_array_equal(
            apply(name, a, b), np.asarray(BROADCASTING[name](a, b)).astype(dtype), strict=True
        )


@given(st.lists(st.tuples(st.integers(2, 40), st.sampled_from("ab=")), min_size=2, max_size=3))
def test_broadcasting_across_tiles_and_threads(axes):
    shapes = [[1 if repeated == name else size for size, repeated in axes] for name in "ab"]
    a, b = whole_numbers(shapes, "float32", 0)
    np.testing.assert_array_equal(apply("broadcast_sub", a, b), a - b)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("length", [2, 7, 120, 511, 512, 513])
def test_each_image_repeats_a_row_of_its_own(length, dtype):
    random = np.random.default_rng(0)
    a, b = (random.integers(9, size=(3, rows, length)).astype(dtype) for rows in (301, 1))
    np.testing.assert_array_equal(apply("broadcast_mul", a, b), a * b)


@given(SHAPE_PAIRS, st.integers(0, 99))
def test_gradients_are_summed_over_broadcast_axes(shapes, seed):
    a, b, head = whole_numbers([*shapes.input_shapes, shapes.result_shape], "float32", seed)
    with mx.util.np_shape():
        variable = array(a)
        variable.attach_grad()
        with mx.autograd.record():
            product = mx.nd.broadcast_mul(variable, array(b))
        product.backward(array(head))
        expected = np.zeros(a.size, "float32")
        np.add.at(expected, np.broadcast_to(np.arange(a.size).reshape(a.shape), head.shape), head * b)
        np.testing.assert_array_equal(variable.grad.asnumpy(), expected.reshape(a.shape), strict=True)


def with_scalars(mx, names, dtype):
    values = mx.nd.array(np.array([1, 2, 3, 5]), dtype=dtype)
    return {
        (name, scalar, is_int): getattr(mx.nd._internal, name)(values, scalar=scalar, is_int=is_int).asnumpy()
        for name in names
        for scalar in (2, 2.5, 3)
        for is_int in (False, True)
        # MXNet would cut the fraction off the scalar, and not off the result.
        if not (is_int and scalar == 2.5 and "float" not in dtype)
    }


@pytest.mark.parametrize("dtype", [*DTYPES, "bool"])
def test_scalar_forms_match_mxnet(dtype, mxnet):
    functions = ["plus", "minus", "rminus", "mul", "div", "rdiv", "mod", "rmod", "power", "rpower", "hypot"]
    functions += ["maximum", "minimum", "logical_and", "logical_or", "logical_xor"]
    functions += ["equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"]
    names = [f"_{name}_scalar" for name in functions]
    expected = mxnet(with_scalars, names, dtype)
    for key, result in with_scalars(mx, names, dtype).items():
        tolerance = 3e-3 if dtype == "float16" else 1e-6
        np.testing.assert_allclose(result, expected[key], rtol=tolerance, strict=True, err_msg=str(key))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_comparisons_round_the_scalar_and_arithmetic_does_not(dtype):
    assert (mx.nd.array([0.1]).astype(dtype) == 0.1).astype("float32").asscalar() == 1
    assert (mx.nd.array([2**-10]).astype(dtype) * 2**20).astype("float32").asscalar() == 1024


@pytest.mark.parametrize(("name", "result"), [("sum", 0), ("prod", 1), ("norm", 0), ("mean", np.nan)])
def test_reducing_no_elements(name, result):
    with mx.util.np_shape():
        np.testing.assert_array_equal(apply(name, np.zeros((2, 0)), axis=1), [result, result])


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_picking_from_no_elements_is_refused(name):
    with mx.util.np_shape(), pytest.raises(mx.MXNetError, match="axis 1 must not be empty"):
        apply(name, np.zeros((2, 0)), axis=1)


def test_integer_arithmetic_is_exact_and_never_traps():
    lowest = np.iinfo("int64").min
    a, b = np.array([lowest, 7, 2**62 + 1]), np.array([-1, 0, 2])
    assert apply("broadcast_div", a, b).tolist() == [lowest, 0, 2**61]
    assert apply("broadcast_mod", a, b).tolist() == [0, 0, 1]
    bases, exponents = np.array([3, 2, -1, 0, 1]), np.array([39, -1, -3, -1, lowest])
    assert apply("broadcast_power", bases, exponents).tolist() == [3**39, 0, -1, 0, 1]


def test_multicast_converts_only_floats():
    inputs = [mx.nd.ones(2, dtype=dtype) for dtype in ("float16", "int64", "float32")]
    for cast_narrow, common in ((False, "float32"), (True, "float16")):
        outputs = mx.nd.amp_multicast(*inputs, num_outputs=3, cast_narrow=cast_narrow)
        assert [np.dtype(output.dtype).name for output in outputs] == [common, "int64", common]


def spread_over_float32():
    """A million floats from every binade, subnormals too, and as many where the formulas change over."""
    patterns = np.arange(0, 2**32, 4093, dtype="uint64").astype("uint32").view("float32")
    dense = [np.linspace(-limit, limit, 500_001, dtype="float32") for limit in (2, 110)]
    return np.concatenate([patterns[np.isfinite(patterns)], *dense])


# The function in float64, and the largest error of the float32 one in units in the last place.
ACCURACY = {
    "exp": (np.exp, 2),
    "expm1": (np.expm1, 3),
    "log": (np.log, 3),
    "log1p": (np.log1p, 4),
    "tanh": (np.tanh, 3),
    "erf": (np.vectorize(math.erf), 3),
    # It is 0 once exp(-x) overflows, where the exact value is a subnormal.
    "sigmoid": (lambda x: np.where(np.isinf(np.exp(-x).astype("float32")), 0, 1 / (1 + np.exp(-x))), 3),
    "softrelu": (lambda x: np.logaddexp(0, x), 5),
}


@pytest.mark.parametrize("name", ACCURACY)
def test_float32_functions_are_accurate_everywhere(name):
    function, most_units = ACCURACY[name]
    x = spread_over_float32()
    result = apply(name, x)
    with np.errstate(all="ignore"):
        exact = function(x.astype("float64"))
        rounded = exact.astype("float32")
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(result[~is_finite], rounded[~is_finite])
    units = np.abs(result[is_finite] - exact[is_finite]) / np.spacing(np.abs(rounded[is_finite]) / 2) / 2
    assert units.max() <= most_units, f"at {x[is_finite][units.argmax()]}"


@pytest.mark.parametrize("name", ACCURACY)
def test_float32_functions_at_special_values(name):
    limits = np.finfo("float32")
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 1, limits.max, np.inf, np.nan], "float32")
    # Repeated, so that each value meets both the vector loop and its remainder.
    x = np.tile(np.concatenate([sizes, -sizes]), 9)
    with np.errstate(all="ignore"):
        expected = ACCURACY[name][0](x.astype("float64")).astype("float32")
    result = apply(name, x)
    np.testing.assert_allclose(result, expected, rtol=3e-7)
    np.testing.assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


def test_erfinv_inverts_erf_into_the_tails():
    y = np.concatenate([np.geomspace(1e-300, 0.5, 300), 1 - np.geomspace(1e-15, 0.5, 300)])
    x = apply("erfinv", y)
    np.testing.assert_allclose(np.vectorize(math.erf)(x), y, rtol=1e-14)
    np.testing.assert_allclose(np.vectorize(math.erfc)(x), 1 - y, rtol=1e-13)


def test_derivatives_of_gammaln():
    x = array(np.array([1, -0.5]))
    x.attach_grad()
    euler, apery = 0.5772156649015329, 1.2020569031595942
    expected = [
        [-euler, 2 - euler - np.log(4)],
        [np.pi**2 / 6, np.pi**2 / 2 + 4],
        [-2 * apery, 16 - 14 * apery],
    ]
    with mx.autograd.record():
        derivative = mx.nd.gammaln(x)
        for values in expected:
            (derivative,) = mx.autograd.grad(derivative, [x], create_graph=True)
            np.testing.assert_allclose(derivative.asnumpy(), values, rtol=1e-12)


@np.errstate(invalid="ignore")  # on Arm, for signalling NaNs
def values_of(dtype):
    """All 65536 values of a 16-bit float, as float32 in the order of their bits."""
    bits = np.arange(2**16, dtype="uint32")
    return (
        bits.astype("uint16").view("float16").astype("float32")
        if dtype == "float16"
        else (bits << 16).view("float32")
    )


def rounded_to(values, dtype):
    return array(values).astype(dtype).astype("float32").asnumpy()


def test_every_float16_widens_exactly():
    halves = np.arange(2**16, dtype="uint16").view("float16")
    np.testing.assert_array_equal(apply("Cast", halves, dtype="float32"), values_of("float16"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_narrow_value_survives_a_round_trip(dtype):
    values = values_of(dtype)
    result = rounded_to(values, dtype)
    is_nan = np.isnan(values)
    np.testing.assert_array_equal(np.isnan(result), is_nan)
    np.testing.assert_array_equal(result[~is_nan].view("uint32"), values[~is_nan].view("uint32"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("sign", [1, -1])
def test_narrowing_rounds_to_nearest_and_ties_to_even(dtype, sign):
    ladder = values_of(dtype)[: 2**15]
    ladder = ladder[~np.isnan(ladder)]
    lower, upper = ladder[:-1], ladder[1:]
    gaps = upper - lower
    gaps[-1] = gaps[-2]  # infinity takes the place of the next power of two
    ties = lower + gaps / 2
    even = np.where(np.arange(len(ties)) % 2 == 0, lower, upper)
    for values, expected in (
        (ties, even),
        (np.nextafter(ties, lower), lower),
        (np.nextafter(ties, upper), upper),
    ):
        np.testing.assert_array_equal(rounded_to(sign * values, dtype), sign * expected)

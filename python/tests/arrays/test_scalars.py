"""Numbers that meet arrays keep their value, whatever the dtype."""

import numpy as np
import pytest

import mx

nd = mx.nd
BIG = 2**60 + 1


def array(values, dtype):
    return nd.array(np.array(values, dtype), dtype=dtype)


def eagerly(function, x):
    return function(x)


def in_a_symbol(function, x):
    return mx.sym.load_json(function(mx.sym.var("x")).tojson()).eval(x=x)[0]


@pytest.mark.parametrize("run", [eagerly, in_a_symbol])
@pytest.mark.parametrize(
    ("dtype", "values", "function", "expected"),
    [
        ("int64", [BIG - 1, BIG], lambda x: x == BIG, [0, 1]),
        ("int64", [BIG - 1, BIG], lambda x: x < np.int64(BIG), [1, 0]),
        ("int64", [BIG - 1, BIG], lambda x: x - BIG, [-1, 0]),
        ("int64", [0, 1], lambda x: BIG - x, [BIG, BIG - 1]),
        ("int64", [BIG - 1, BIG], lambda x: x % BIG, [BIG - 1, 0]),
        ("int64", [0, 2**62], lambda x: x.clip(-np.inf, BIG), [0, BIG]),
        ("int64", [2**63 - 2, 2**63 - 1], lambda x: x == 2**63 - 1, [0, 1]),
        ("int64", [2**63 - 1], lambda x: x < 2**63, [1]),
        ("int64", [-(2**63)], lambda x: x > -(2**63) - 1, [1]),
        ("int64", [1], lambda x: x.pad("constant", (1, 0), BIG), [BIG, 1]),
        ("int64", [1], lambda x: x.one_hot(2, BIG, -BIG, "int64"), [[-BIG, BIG]]),
        ("int32", [0, 1, 200], lambda x: x * 0.5, [0, 0, 100]),
        ("int32", [0, 1, 200], lambda x: x / 0.5, [0, 2, 400]),
        ("int32", [0, 1, 200], lambda x: x >= 0.5, [0, 1, 1]),
        ("int32", [0, 1, 200], lambda x: x == 1.5, [0, 0, 0]),
        ("int32", [0, 1, 100], lambda x: x**0.5, [0, 1, 10]),
        ("int32", [0, 1], lambda x: x != np.nan, [1, 1]),
        ("uint8", [0, 44, 255], lambda x: x < 300, [1, 1, 1]),
        ("uint8", [0, 44, 255], lambda x: x > -1, [1, 1, 1]),
        ("uint8", [50, 255], lambda x: 300 - x, [250, 45]),
        ("uint8", [0, 255], lambda x: x.clip(-5, 300), [0, 255]),
        ("bool", [0, 1], lambda x: x > 0.5, [0, 1]),
        ("float16", [1, np.inf], lambda x: x > 1e5, [0, 1]),
        ("float16", [0, 1], lambda x: x < 1e-10, [1, 0]),
        ("float32", [0, 2.0**-100], lambda x: x * 2.0**200, [0, 2.0**100]),
    ],
)
def test_a_scalar_keeps_its_value(run, dtype, values, function, expected):
    assert run(function, array(values, dtype)).tolist() == expected


@pytest.mark.parametrize("run", [eagerly, in_a_symbol])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_integer_arithmetic_wraps_as_in_numpy(run, dtype):
    values = np.array([np.iinfo(dtype).min, 5, np.iinfo(dtype).max], dtype)
    for function in (lambda x: -x, lambda x: x - 1, lambda x: 127 - x, lambda x: x * 31 + x, lambda x: x**3):
        assert run(function, array(values, dtype)).tolist() == function(values).tolist()


def test_arrays_are_filled_with_the_very_integer():
    x = nd.zeros((2, 1), dtype="int64")
    filled = [
        nd.full(1, BIG, dtype="int64"),
        mx.sym.full(1, BIG, dtype="int64").eval()[0],
        nd.op._full(shape=1, value=str(BIG), dtype="int64"),
        nd.op._set_value(src=BIG, out=x.copy()),
        nd.op._slice_assign_scalar(x, scalar=BIG, begin=(0,), end=(2,)),
        nd.SequenceMask(x, nd.zeros(1), True, BIG),
    ]
    assert [set(each.asnumpy().ravel().tolist()) for each in filled] == [{BIG}] * len(filled)
    assert nd.arange(BIG, BIG + 3, dtype="int64").tolist() == [BIG, BIG + 1, BIG + 2]
    assert nd.arange(BIG, BIG - 3, -2, dtype="int64").tolist() == [BIG, BIG - 2]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / 0.5,
        lambda x: x + 300,
        lambda x: x * np.nan,
        lambda x: nd.maximum(x, 300),
        lambda x: x.clip(300, 400),
        lambda x: x.pad("constant", (1, 1), -1),
        lambda x: x.one_hot(2, 256, dtype="uint8"),
        lambda x: nd.op._set_value(src=300, out=x),
        lambda _: nd.full(1, np.nan, dtype="int32"),
        lambda _: nd.linspace(0, 300, 2, dtype="uint8"),
        lambda _: array([BIG], "int64") * 0.5,
    ],
)
def test_a_number_that_the_dtype_cannot_hold_is_an_error(function):
    with pytest.raises(mx.MXNetError, match="cannot hold"):
        function(array([200], "uint8")).wait_to_read()

"""Reshape's codes mean what they do in MXNet."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

import mx


@st.composite
def fitting_codes(draw):
    """A shape, and codes that are built to fit it when read from the left."""
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 4, 6]), min_size=1, max_size=5))
    codes, rest = [], list(shape)
    while rest:
        code = draw(st.sampled_from([0, -1, -2, -3, -4, rest[0]]))
        if (code == -1 and -1 in codes) or (code == -3 and len(rest) < 2):
            code = 0
        codes.append(code)
        if code == -4:
            factor = draw(st.sampled_from([size for size in range(1, 7) if rest[0] % size == 0]))
            codes += draw(st.sampled_from([(factor, -1), (-1, factor), (factor, rest[0] // factor)]))
        del rest[: {-2: len(rest), -3: 2}.get(code, 1)]
    return shape, codes


def reshaped(mx, shape, codes, reverse):
    """The shape by inference, or None if the codes are refused."""
    try:
        return mx.sym.Reshape(mx.sym.var("x"), shape=codes, reverse=reverse).infer_shape(x=tuple(shape))[1][0]
    except mx.MXNetError:
        return None


@settings(max_examples=300)
@given(fitting_codes(), st.booleans())
def test_fitting_codes(mxnet, example, reverse):
    shape, codes = (part[::-1] if reverse else part for part in example)
    expected = mxnet(reshaped, shape, codes, reverse)
    assert math.prod(expected) == math.prod(shape)
    assert reshaped(mx, shape, codes, reverse) == expected
    assert mx.nd.empty(shape).reshape(codes, reverse=reverse).shape == expected


@settings(max_examples=500)
@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=4),
    st.lists(st.integers(-4, 4), min_size=1, max_size=4),
    st.booleans(),
)
def test_any_codes_are_refused_or_agree(mxnet, shape, codes, reverse):
    result = reshaped(mx, shape, codes, reverse)
    # MXNet divides by zero on some codes that make no sense, so it sees only those that do.
    if result is not None:
        assert math.prod(result) == math.prod(shape)
        assert result == mxnet(reshaped, shape, codes, reverse)

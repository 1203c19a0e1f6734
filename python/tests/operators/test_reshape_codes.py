"""Reshape's codes mean what they do in MXNet."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

import mx


@st.composite
def fitting_codes(draw):
    """A shape, codes that are built to fit it when read from the left, and their result."""
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 4, 6]), min_size=1, max_size=5))
    codes, result, rest = [], [], list(shape)
    while rest:
        code = draw(st.sampled_from([0, -1, -2, -3, -4, rest[0]]))
        if (code == -1 and -1 in codes) or (code == -3 and len(rest) < 2):
            code = 0
        codes.append(code)
        used = {-2: len(rest), -3: 2}.get(code, 1)
        if code == -4:
            factor = draw(st.sampled_from([size for size in range(1, 7) if rest[0] % size == 0]))
            result += [factor, rest[0] // factor]
            codes += draw(st.sampled_from([(factor, -1), (-1, result[-1]), result[-2:]]))
        else:
            result += rest if code == -2 else [math.prod(rest[:used])]
        del rest[:used]
    return shape, codes, result


def mxnet_is_right(codes, reverse):
    """MXNet puts an inferred size on the wrong axis once a -2 or a -4 has come before it."""
    remaining, has_shifted = list(codes[::-1] if reverse else codes), False
    while remaining:
        code = remaining.pop(0)
        if code == -1 and has_shifted:
            return False
        has_shifted |= code in (-2, -4)
        del remaining[: 2 * (code == -4)]
    return True


def reshaped(mx, shape, codes, reverse):
    """The shape by inference, or None if the codes are refused."""
    try:
        return mx.sym.Reshape(mx.sym.var("x"), shape=codes, reverse=reverse).infer_shape(x=tuple(shape))[1][0]
    except mx.MXNetError:
        return None


@settings(max_examples=300)
@given(fitting_codes(), st.booleans())
def test_fitting_codes(mxnet, example, reverse):
    shape, codes, expected = (tuple(part[::-1] if reverse else part) for part in example)
    if mxnet_is_right(codes, reverse):
        assert mxnet(reshaped, shape, codes, reverse) == expected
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
        assert not mxnet_is_right(codes, reverse) or result == mxnet(reshaped, shape, codes, reverse)

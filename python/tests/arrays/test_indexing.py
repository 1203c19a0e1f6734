"""Square brackets follow NumPy."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import mx

SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4) | hnp.array_shapes(
    min_dims=2, max_dims=5, min_side=2, max_side=3
)


def numbered(shape):
    return np.arange(np.prod(shape), dtype="float32").reshape(shape)


@st.composite
def keys(draw, shape):
    """Any mix of items that fits `shape`. Its arrays broadcast, unless masks spoil that."""
    points = draw(hnp.array_shapes(min_dims=1, max_dims=2, min_side=1, max_side=3))
    key, rest = [], list(shape)
    while rest and draw(st.integers(0, 7)):
        size, used = rest[0], 1
        kind = draw(st.sampled_from(["slice", "all", "integer", "array", "array", "mask", "new", "ellipsis"]))
        if kind == "integer" and size:
            key.append(draw(st.integers(-size, size - 1)))
        elif kind == "array" and size:
            own = draw(st.sampled_from([points, points[-1:], (*points[:-1], 1)]))
            key.append(draw(hnp.arrays("int64", own, elements=st.integers(-size, size - 1))))
        elif kind == "mask":
            used = draw(st.integers(0, min(2, len(rest))))
            key.append(draw(hnp.arrays("bool", tuple(rest[:used]))))
        elif kind == "new":
            used = 0
            key.append(None)
        elif kind == "ellipsis" and not any(item is Ellipsis for item in key):
            used = draw(st.integers(0, len(rest)))
            key.append(Ellipsis)
        else:
            key.append(slice(None) if kind == "all" else draw(st.slices(size + 2)))
        del rest[:used]
    has_ellipsis = any(item is Ellipsis for item in key)
    return (*key, *[slice(None)] * (len(rest) * has_ellipsis))


EXAMPLES = SHAPES.flatmap(lambda shape: st.tuples(st.just(numbered(shape)), keys(shape)))


def selected(values, key):
    """What NumPy selects; or None, once libmx has refused the key too."""
    try:
        return np.asarray(values[key])
    except IndexError:
        with pytest.raises(IndexError):
            mx.nd.array(values)[key]
        return None


def assert_same(array, expected):
    np.testing.assert_array_equal(array.asnumpy(), expected, strict=True)


@settings(max_examples=600)
@given(EXAMPLES)
def test_reading(example):
    values, key = example
    if (expected := selected(values, key)) is None:
        return
    array = mx.nd.array(values)
    assert_same(array[key], np.atleast_1d(expected))
    with mx.util.np_shape():
        on_device = tuple(
            mx.nd.array(item, dtype=item.dtype) if isinstance(item, np.ndarray) else item for item in key
        )
        assert_same(array[on_device], expected)


def draw_value(data, shape):
    """Values that broadcast to `shape`."""
    sizes = [data.draw(st.sampled_from([size, size, 1])) for size in shape]
    return np.asarray(-1 - numbered(tuple(sizes[data.draw(st.integers(0, len(sizes))) :])))


@settings(max_examples=600)
@given(EXAMPLES, st.data())
def test_assignment(example, data):
    values, key = example
    if (part := selected(values, key)) is None:
        return
    value = draw_value(data, part.shape)
    array, expected = mx.nd.array(values), values.copy()
    array[key] = data.draw(
        st.sampled_from([np.asarray, mx.nd.array, lambda x: mx.nd.array(x, dtype="int32")])
    )(value)
    expected[key] = np.broadcast_to(value, part.shape).copy()
    assert_same(array, expected)


@settings(max_examples=300)
@given(EXAMPLES)
def test_gradient_of_reading(example):
    values, key = example
    if (part := selected(values, key)) is None:
        return
    array = mx.nd.array(values)
    array.attach_grad()
    with mx.autograd.record():
        result = array[key]
    head = 1 + numbered(result.shape)
    result.backward(mx.nd.array(head))
    expected = np.bincount(part.ravel().astype(int), head.ravel(), values.size)
    assert_same(array.grad, expected.reshape(values.shape).astype("float32"))


@settings(max_examples=300)
@given(EXAMPLES, st.data())
def test_gradient_of_assignment(example, data):
    values, key = example
    if (part := selected(values, key)) is None:
        return
    array, value = mx.nd.array(values), mx.nd.array(draw_value(data, part.shape))
    array.attach_grad()
    value.attach_grad()
    with mx.autograd.record():
        result = array * 1
        result[key] = value
    head = np.asarray(1 + values)
    result.backward(mx.nd.array(head))
    # Each element of the result tells where it came from.
    origins = result.asnumpy().astype(int)
    is_new = origins < 0
    assert_same(array.grad, np.where(is_new, 0, head))
    expected = np.bincount(-1 - origins[is_new], head[is_new], value.size)
    assert_same(value.grad, expected.reshape(value.shape).astype("float32"))


@settings(max_examples=300)
@given(
    SHAPES.flatmap(
        lambda shape: st.tuples(st.just(numbered(shape)), hnp.basic_indices(shape, allow_newaxis=True))
    )
)
def test_adjacent_elements_are_a_view_and_others_a_copy(example):
    values, key = example
    array = mx.nd.array(values)
    array[key][:] = -1
    expected = values.copy()
    if np.all(np.diff(np.ravel(values[key])) == 1):
        expected[key] = -1
    assert_same(array, expected)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (2, r"index 2 is out of range for axis 0 of shape \(2, 3\)"),
        ((0, -4), "index -4 is out of range for axis 1"),
        (2**70, "out of range"),
        ([0, 2], "index 2 is out of range"),
        (np.array([2**64 - 1], "uint64"), "out of range"),
        ((0, 0, 0), "too many indices"),
        ((..., ...), "only one ellipsis"),
        ([True, False, True], r"mask of shape \(3,\)"),
        (([0, 1], [0, 1, 2]), "cannot be broadcast"),
        ((None,) * 40, "the limit is 32"),
        (1.5, "must be an integer"),
        ("a", "must be an integer"),
    ],
)
def test_a_key_that_does_not_fit_is_an_index_error(key, message):
    array = mx.nd.zeros((2, 3))
    with pytest.raises(IndexError, match=message):
        array[key]
    with pytest.raises(mx.MXNetError, match=message):
        array[key] = 1
    assert not array.asnumpy().any()


def test_a_value_or_a_step_that_does_not_fit_is_a_value_error():
    array = mx.nd.zeros((2, 3))
    with pytest.raises(ValueError, match=r"value of shape \(2,\) to a selection of shape \(2, 3\)"):
        array[:] = np.ones(2)
    with pytest.raises(ValueError, match="cannot be zero"):
        array[::0]


def test_lists_and_float_arrays_are_indices():
    array = mx.nd.array(numbered((3, 2)))
    assert_same(array[mx.nd.array([2, 0])], numbered((3, 2))[[2, 0]])
    assert_same(array[[[1], [-1]], range(2)], numbered((3, 2))[1:])
    assert array[[]].shape == (0, 2)


@pytest.mark.parametrize(
    ("target", "source"), [(np.s_[1:], np.s_[:-1]), (np.s_[::-1], np.s_[:]), ([3, 0, 1], np.s_[:3])]
)
def test_a_value_may_overlap_its_target(target, source):
    array, expected = mx.nd.arange(5), numbered((5,))
    array[target] = array[source]
    expected[target] = expected[source].copy()
    assert_same(array, expected)


def test_augmented_assignment_and_extra_leading_axes():
    array = mx.nd.zeros((2, 2))
    array[0] += 1
    array[:, 1] += 2
    array[1, 0] = [[5]]
    assert array.asnumpy().tolist() == [[1, 3], [5, 2]]


def test_large_integers_are_assigned_exactly():
    array = mx.nd.zeros(2, dtype="int64")
    array[:] = 2**60 + 1
    array[1] = 2**60 + 3
    assert array.asnumpy().tolist() == [2**60 + 1, 2**60 + 3]


@pytest.mark.parametrize("key", [np.s_[:], 0, np.s_[::2], [1], np.array([True, False, True])], ids=str)
@pytest.mark.parametrize("number", [float, np.float32])
def test_a_scalar_must_fit_the_dtype_with_any_key(key, number):
    array, expected = mx.nd.zeros(3, dtype="uint8"), np.zeros(3, "uint8")
    array[key] = expected[key] = number(255.5)
    for value in (np.nan, 1e10, -1):
        with pytest.raises(mx.MXNetError, match="uint8 cannot hold"):
            array[key] = number(value)
    assert array.tolist() == expected.tolist()


@pytest.mark.parametrize("value", [3.0, np.ones(2)])
def test_overwriting_while_recording_cuts_the_gradient(value):
    array = mx.nd.ones(2)
    array.attach_grad()
    with mx.autograd.record():
        doubled = array * 2
        doubled[:] = value
        total = doubled + array
        with pytest.raises(mx.MXNetError, match="cannot write to a variable"):
            array[0] = 1
    total.backward()
    assert array.grad.asnumpy().tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "int64", "uint8"])
@pytest.mark.parametrize(
    "zeros_of",
    [
        lambda x: x == 0,
        lambda x: x < mx.nd.ones_like(x),
        lambda x: ~(x > 0),
        lambda x: 1 - (x > 0),
        lambda x: (x < 1) & (x.astype("float64") < 6),
        lambda x: (x == 0) | (x > 9),
        lambda x: (x < 6) ^ (x == 5),
        lambda x: (x < 6) * (x != 5),
        lambda x: (x == 0) + (x == 9),
        lambda x: mx.nd.logical_and(x < 6, x != 5),
        lambda x: mx.nd.logical_not(x),
        lambda x: (x == 0).copy().detach().astype("float64"),
        lambda x: (x.tile(2) == 0)[4:],
        lambda x: (x.reshape(2, 2).T == 0).T.reshape(-1),
        lambda x: mx.nd.concat(x[:1] == 0, x[1:] == 0, dim=0),
        lambda x: (x < 6).__imul__(x != 5),
        lambda x: mx.nd.array(x.asnumpy() == 0),
        lambda x: copy.deepcopy(x == 0),
    ],
)
def test_a_comparison_is_a_mask(zeros_of, dtype):
    array = mx.nd.array([5, 0, 7, 0], dtype=dtype)
    assert array[zeros_of(array)].tolist() == [0, 0]
    array[zeros_of(array)] = 9
    assert array.tolist() == [5, 9, 7, 9]


def test_a_comparison_masks_the_axes_that_it_has_and_stays_a_number():
    values = numbered((3, 2))
    array = mx.nd.array(values)
    assert_same(array[array > 2], values[values > 2])
    assert_same(array[array[:, 0] > 0], values[1:])
    assert_same(array[..., array[0] > 0], values[:, 1:])
    assert_same(array * (array > 2), values * (values > 2))
    assert_same((array > 2).sum(), np.float32([3]))
    with pytest.raises(IndexError, match=r"mask of shape \(2,\) does not match"):
        array[array[0] > 0]


@pytest.mark.parametrize(
    "positions_of",
    [
        lambda x: x.argmax(axis=1),
        lambda x: x.argsort(axis=1)[:, -1],
        lambda x: x.topk(axis=1).reshape(-1),
        lambda x: 1 - mx.nd.arange(2),
        lambda x: x.topk(axis=1, ret_typ="both")[1].reshape(-1),
        lambda x: mx.nd.array([1, 0]),
        lambda x: mx.nd.array([5, 0]).clip(0, 1),
        lambda x: mx.nd.where(x[0] > 0, x.argmax(axis=1), mx.nd.arange(2)),
        lambda x: copy.deepcopy(x.argmax(axis=1)),
        lambda x: mx.nd.from_dlpack(np.array([1, 0])),
        lambda x: (x[0] < 0.15).astype("int32"),
    ],
)
def test_positions_of_0_and_1_are_no_mask(positions_of):
    scores = mx.nd.array([[0.1, 0.2], [0.4, 0.3]])
    assert mx.nd.array([5, 7])[positions_of(scores)].tolist() == [7, 5]


def test_0_and_1_are_positions_where_no_mask_would_fit(tmp_path):
    scores, labels = mx.nd.array([[1, 2], [3, 4]]), mx.nd.array(np.float32([1, 0]))
    assert scores[mx.nd.arange(2), labels].tolist() == [2, 3]
    assert scores[mx.nd.zeros((2, 3))].shape == (2, 3, 2)
    mx.nd.save(tmp_path / "ids.params", labels.astype("int64"))
    assert scores[mx.nd.load(tmp_path / "ids.params")[0]].tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("index_of", "message"),
    [
        (lambda x: mx.nd.sign(mx.nd.array(x.asnumpy())), "could be a mask or positions"),
        (lambda x: (x > 0).asnumpy(), "could be a mask or positions"),
        (lambda x: (mx.sym.var("x") > 0).eval(x=x)[0], "could be a mask or positions"),
        (lambda x: (mx.sym.var("x") > 0).eval(x=x.astype("int32"))[0], "could be a mask or positions"),
        (lambda x: (x.astype("int64") > 0).reshape(4, 1).max(axis=1), "could be a mask or positions"),
        (lambda x: 1 - (x.astype("int32") > 0).reshape(4, 1).max(axis=1), "could be a mask or positions"),
        (lambda x: (x > 0).tolist(), "could be a mask or positions"),
        (lambda x: (x > 0) + (x > 6), "only 0 and 1, not 2"),
        (lambda x: mx.nd.array([np.nan]), "whole number, not nan"),
        (lambda x: np.array([np.inf]), "whole number, not inf"),
        (lambda x: [1.5], r"whole number, not 1\.5"),
        (lambda x: mx.nd.array([1e30]), "out of range"),
    ],
)
def test_an_index_that_is_in_doubt_is_refused(index_of, message):
    array = mx.nd.array([5, 0, 7, 0])
    with pytest.raises(IndexError, match=message):
        array[index_of(array)] = 1
    assert array.tolist() == [5, 0, 7, 0]


def test_the_meaning_of_an_index_follows_writes_through_its_views():
    array, index = mx.nd.array([5, 7]), mx.nd.array([1, 0])
    view = index.reshape(2)
    assert array[view].tolist() == [7, 5]
    mx.nd.broadcast_greater(array, mx.nd.array([6]), out=index)
    assert array[view].tolist() == [7]
    view[0] = 1
    with pytest.raises(IndexError, match="could be a mask or positions"):
        array[index]


def test_logical_signs_are_not_for_integers():
    with pytest.raises(TypeError, match="results of comparisons"):
        mx.nd.array([6], dtype="int32") & 1

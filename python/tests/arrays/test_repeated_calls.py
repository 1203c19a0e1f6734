"""Parsed attributes and expansions are kept between eager calls. None may serve a call that differs."""

import numpy as np
import pytest

import mx


def test_attributes_that_python_finds_equal_are_told_apart():
    ones = mx.nd.ones(1)
    assert [(ones / zero).item() for zero in (0.0, -0.0, 0)] == [np.inf, -np.inf, np.inf]
    assert mx.nd.tile(ones, reps=(1, 2)).shape == (1, 2)
    with pytest.raises(mx.MXNetError, match="reps"):
        mx.nd.tile(ones, reps=(True, 2))


def test_the_shape_mode_of_each_call_counts():
    matrix = mx.nd.ones((2, 2))
    for is_on in (False, True, False):
        with mx.np_shape(is_on):
            assert mx.nd.linalg.det(matrix).shape == (() if is_on else (1,))


def test_an_expansion_follows_shapes_dtypes_and_the_training_mode():
    for shape, dtype in [((2, 3), "float32"), ((3, 2), "float32"), ((3, 2), "float64"), ((2, 3), "float32")]:
        values = np.arange(6, dtype=dtype).reshape(shape)
        mean = mx.nd.mean(mx.nd.array(values, dtype=dtype), axis=1).asnumpy()
        np.testing.assert_allclose(mean, values.mean(axis=1), rtol=1e-6, strict=True)
    ones = mx.nd.ones(1000)
    with mx.autograd.train_mode():
        first, second = (mx.nd.Dropout(ones).asnumpy() for _ in range(2))
    assert (first != second).any()
    assert (mx.nd.Dropout(ones).asnumpy() == 1).all()


def test_more_scalars_than_are_kept():
    total = mx.nd.zeros(1, dtype="float64")
    for number in range(3000):
        total = number + total
    assert total.item() == sum(range(3000))

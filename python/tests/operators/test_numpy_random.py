"""The gradients of NumPy's distributions, and that each call draws anew."""

import numpy as np
import pytest

import mx
from operator_cases.numpy_random import LAWS


@pytest.mark.parametrize("name", LAWS)
def test_gradients_are_those_of_draws_from_fixed_noise(name):
    names, _, (point, _) = LAWS[name]

    def draw(step):
        """A weighted sum of draws, and its first two derivatives as the parameters move."""
        distance = mx.nd.array([step], dtype="float64")
        distance.attach_grad()
        mx.random.seed(3)
        with mx.autograd.record():
            # The shape of a gamma distribution has no gradient.
            moved = [value + distance * (key != "shape") for key, value in zip(names, point, strict=True)]
            draws = getattr(mx.nd.op, f"_npi_{name}")(*moved, **dict.fromkeys(names, "None"), size=50)
            total = mx.nd.square(draws).sum()
            (slope,) = mx.autograd.grad(total, [distance], create_graph=True)
        slope.backward()
        return np.array([array.asscalar() for array in (total, slope, distance.grad)], "float64")

    differences = (draw(0.02) - draw(-0.02)) / 0.04
    np.testing.assert_allclose(draw(0)[1:], differences[:2], rtol=5e-3)


@pytest.mark.parametrize("name", ["_npi_normal", "_npi_gumbel"])
def test_equal_calls_draw_different_numbers(name):
    def draw(module):
        return getattr(module.op, name)(loc=0, scale=2, size=8)

    compiled = mx.bind(mx.sym.Group([draw(mx.sym) + 1, draw(mx.sym) + 1]), args={})
    draws = [output.asnumpy() for _ in range(2) for output in compiled.forward()]
    draws += [draw(mx.nd).asnumpy() + 1 for _ in range(2)]
    assert len(np.unique(draws)) == 6 * 8


def test_without_replacement_the_first_choice_follows_the_weights():
    weights = mx.nd.array([0.7, 0.2, 0.1])
    mx.random.seed(3)
    choices = [mx.nd.op._npi_choice(weights, a=3, size=2, replace=False, weighted=True) for _ in range(2000)]
    firsts = mx.nd.stack(*choices).asnumpy()[:, 0]
    np.testing.assert_allclose(np.bincount(firsts) / 2000, weights.asnumpy(), atol=0.04)

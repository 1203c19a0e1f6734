"""Quantised checkpoints with stored results. The tests of a wheel use this too, and have no onnx."""

from pathlib import Path

import numpy as np

import mx

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = ["calibrated", "dynamic"]


def assert_same_results(name):
    with np.load(FIXTURES / "int8-results.npz") as stored:
        (scores,) = mx.Model(FIXTURES / f"int8-{name}")(stored["data"])
        np.testing.assert_allclose(scores, stored[name], atol=1e-5)

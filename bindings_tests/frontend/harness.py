"""Scenarios for MXNet's own Python package, whose results must be the same on MXNet's library and on libmx.

    python harness.py RESULTS.json MODULE [PATTERN]

The libraries draw different random numbers, so everything that is compared starts from NumPy's.
"""

import importlib
import json
import os
import random
import re
import sys
import tempfile
import traceback
import warnings

import mxnet as mx
import numpy as np

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def for_each(cases):
    """A scenario for each of a list of names, or of a dictionary's values."""

    def register(function):
        for name, case in (cases if isinstance(cases, dict) else {case: case for case in cases}).items():
            SCENARIOS[f"{function.__name__}[{name}]"] = lambda case=case: function(case)

    return register


def noise(*shape):
    return mx.nd.array(np.random.randn(*shape))


def whole_numbers(below, *shape):
    return mx.nd.array(np.random.randint(0, below, shape))


class FromNumpy(mx.init.Initializer):
    def _init_weight(self, name, array):
        array[:] = np.random.randn(*array.shape) / np.sqrt(np.prod(array.shape[1:]))


def summary(array):
    """A few hundred values that stand for a large array."""
    values = array.asnumpy()
    return values.shape, values.ravel()[:: max(1, values.size // 300)]


def plain(value):
    if isinstance(value, mx.nd.NDArray):
        return {"storage": value.stype, **plain(value.asnumpy())}
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "dtype": str(value.dtype), "values": value.ravel().tolist()}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, (int, float, str, type(None))) else str(value)


def run(function):
    for seed in (random.seed, np.random.seed, mx.random.seed):
        seed(0)
    try:
        with mx.name.NameManager():
            result = function()
            return {"result": plain(list(result) if hasattr(result, "__next__") else result)}
    except Exception:
        return {"error": traceback.format_exc()}


def main(target, module, pattern=""):
    warnings.simplefilter("ignore")
    mx.init.register(FromNumpy)
    importlib.import_module(module)
    with open(target, "w") as stream, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        json.dump({name: run(each) for name, each in SCENARIOS.items() if re.search(pattern, name)}, stream)


if __name__ == "__main__":
    importlib.import_module("harness").main(*sys.argv[1:])  # the copy that scenarios register with

"""Published models give the outputs that MXNet 1.9.1 gave. MX_TEST_MODELS names their folder.

Each has an entry in manifest.json and an expected.npz with the shape and a sample of every output.
Inputs, and weights where none were published, are drawn as in `recorded_values`.
"""

import json
import os
import zlib
from pathlib import Path

import numpy as np
import pytest

import mx


def listed_models():
    folder = os.environ.get("MX_TEST_MODELS")
    manifest = json.loads(Path(folder, "manifest.json").read_text()) if folder else []
    return [pytest.param(model, id=model["name"]) for model in manifest if "symbol" in model]


def recorded_values(model, name, shape):
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if "label" in name:
        return np.zeros(shape)
    if name in model["inputs"]:
        return random.randint(1, 10, shape) if "Embedding" in model["operators"] else random.rand(*shape)
    if name.endswith(("gamma", "_var")):
        return random.uniform(0.8, 1.2, shape)
    return random.standard_normal(shape) * np.sqrt(1.3 / (np.prod(shape[1:]) if len(shape) > 1 else 400))


@pytest.mark.parametrize("model", listed_models())
def test_outputs_match_mxnet(model, models):
    folder = models / model["name"]
    network = mx.sym.load(folder / model["symbol"])
    probed = mx.sym.Group([network, *(network.get_internals()[name] for name in model["probes"])])
    executor = mx.simple_bind(probed, grad_req="null", **model["inputs"])
    saved = mx.nd.load(folder / model["params"]) if model.get("params") else {}
    weights = {key.split(":", 1)[-1]: array for key, array in saved.items()}
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        is_saved = name in weights and name not in model["inputs"]
        array[:] = (
            weights[name].reshape(array.shape) if is_saved else recorded_values(model, name, array.shape)
        )

    with np.load(folder / "expected.npz") as expected:
        assert len(executor.outputs) == sum(key.startswith("shape") for key in expected)
        for index, output in enumerate(executor.forward()):
            assert output.shape == tuple(expected[f"shape{index}"])
            if (want := expected.get(f"sample{index}")) is not None:
                sample = output.asnumpy().ravel()[:: max(1, output.size // 1500) | 1]
                np.testing.assert_allclose(sample, want, rtol=0, atol=1e-3 * np.abs(want).max())

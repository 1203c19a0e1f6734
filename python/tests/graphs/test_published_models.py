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
from allowed_skips import NO_MODELS


def listed_models():
    folder = os.environ.get("MX_TEST_MODELS")
    if not folder:
        return [pytest.param(None, marks=pytest.mark.skip(reason=NO_MODELS))]
    manifest = json.loads(Path(folder, "manifest.json").read_text())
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


def assert_as_recorded(outputs, folder):
    with np.load(folder / "expected.npz") as expected:
        assert len(outputs) == sum(key.startswith("shape") for key in expected)
        for index, output in enumerate(outputs):
            assert output.shape == tuple(expected[f"shape{index}"])
            if (want := expected.get(f"sample{index}")) is not None:
                sample = output.ravel()[:: max(1, output.size // 1500) | 1]
                np.testing.assert_allclose(sample, want, rtol=0, atol=1e-3 * np.abs(want).max())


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

    assert_as_recorded([output.asnumpy() for output in executor.forward()], folder)


@pytest.mark.parametrize("model", listed_models())
def test_a_model_needs_no_labels_and_is_saved_whole(model, models, tmp_path):
    folder = models / model["name"]
    network = mx.sym.load(folder / model["symbol"])
    layers = network.list_outputs() + model["probes"]
    inputs = {name: recorded_values(model, name, shape) for name, shape in model["inputs"].items()}
    if model.get("params"):
        mx.Model(folder).save(tmp_path)
        runnable = mx.Model(tmp_path, layers=layers)
    else:
        arguments, _, states = network.infer_shape(**model["inputs"])
        shapes = zip(
            network.list_arguments() + network.list_auxiliary_states(), arguments + states, strict=True
        )
        params = {name: recorded_values(model, name, shape) for name, shape in shapes if name not in inputs}
        runnable = mx.Model.from_symbol(network, params, layers=layers)
    assert_as_recorded(runnable(*(values for name, values in inputs.items() if "label" not in name)), folder)

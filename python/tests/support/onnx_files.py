"""Small ONNX files, written in ONNX's text form."""

import numpy as np
import onnx
import onnxruntime

import mx

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)


def onnx_model(text, opset=18, **weights):
    """`text` is a graph, and then perhaps functions of the domain `local`."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


def write_onnx(path, text, opset=18, **weights):
    onnx.save(onnx_model(text, opset, **weights), path)
    return path


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("f")


def run_in_onnxruntime(path, inputs, is_fused=True):
    options = onnxruntime.SessionOptions()
    if not is_fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def assert_same_outputs(found, expected, tolerance=1e-5):
    """To that share of each output's largest value."""
    assert [(array.shape, array.dtype) for array in found] == [
        (array.shape, array.dtype) for array in expected
    ]
    for got, want in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want, dtype="d").max(initial=0))


def steps_of(model, **shapes):
    """The lines of the plans that run it."""
    text = model.symbol.simple_bind(mx.cpu(), grad_req="null", **shapes).debug_str()
    return [line for line in text.splitlines() if " -> " in line or line.startswith("Host call")]

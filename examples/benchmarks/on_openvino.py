"""Inference on OpenVINO."""

import sys

import numpy as np
from case import Case, Work


def inference(case: Case, _variant: str) -> Work:
    # Importing its model converter would report the use over the network. OpenVINO does without it.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": case.threads,
        # Left alone, it takes bfloat16 on CPUs that have it.
        "INFERENCE_PRECISION_HINT": "bf16" if case.precision == "bfloat16" else "f32",
    }
    model = openvino.Core().compile_model(case.folder / "standard.onnx", "CPU", settings)
    request, inputs = model.create_infer_request(), case.inputs(np.int64)
    return Work(lambda: list(request.infer(inputs, share_inputs=True).values()))

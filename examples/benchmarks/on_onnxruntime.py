"""Inference on ONNX Runtime."""

import os

import numpy as np
from case import Case, Work

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the library is loaded
import onnxruntime

onnxruntime.disable_telemetry_events()


def inference(case: Case, variant: str) -> Work:
    options = onnxruntime.SessionOptions()
    if os.environ["BENCHMARK_CONTENDER"] == "onnxruntime-unfused":
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = case.threads
    session = onnxruntime.InferenceSession(case.folder / f"{variant}.onnx", options, ["CPUExecutionProvider"])
    inputs = case.inputs(np.int64)
    return Work(lambda: session.run(None, inputs))

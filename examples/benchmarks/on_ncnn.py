"""Inference on ncnn."""

import ncnn
import numpy as np
from case import Case, Work
from layers import Network

LOW_PRECISION = ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage")


def batch_first(values: np.ndarray) -> np.ndarray:
    """BERT's tokens have the shape (steps, 1), which ncnn would take for a batch of single tokens."""
    return values.reshape(1, -1) if values.shape[1:] == (1,) else values


def inference(case: Case, _variant: str) -> Work:
    net = ncnn.Net()
    net.opt.num_threads = case.threads
    for option in LOW_PRECISION:
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(f"{case.folder}/network.ncnn.param") or net.load_model(
        f"{case.folder}/network.ncnn.bin"
    ):
        raise RuntimeError("ncnn cannot load what pnnx wrote")
    inputs, network = list(map(batch_first, case.inputs(np.int32).values())), Network(case)
    shapes = {layer.outputs[0]: layer.shape for layer in network.layers}

    def run():
        results = []
        with net.create_extractor() as extractor:
            for index, values in enumerate(inputs):
                extractor.input(f"in{index}", ncnn.Mat(values, batch_index=0).clone())
            for index, name in enumerate(network.outputs):  # it computes only what is extracted
                status, output = extractor.extract(f"out{index}")
                if status != 0:
                    raise RuntimeError(f"ncnn cannot compute output {index}")
                results.append(output.numpy(batch_index=0).copy().reshape(shapes[name]))
        return results

    return Work(run)

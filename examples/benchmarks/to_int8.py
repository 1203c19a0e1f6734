"""Quantises a case's standard.onnx with ONNX Runtime's quantiser, to the QDQ form: to_int8.py FOLDER."""

import os
import sys
from pathlib import Path

import numpy as np
from case import Case

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the library is loaded
from onnxruntime import quantization

CALIBRATION_BATCHES = 8


class Inputs(quantization.CalibrationDataReader):
    """Drawn like the input that is timed, which is not among them."""

    def __init__(self, case: Case) -> None:
        random = np.random.default_rng(1)
        self.batches = (
            {name: random.uniform(-1, 1, case.shapes[name]).astype("f") for name in case.input_names}
            for _ in range(CALIBRATION_BATCHES)
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def main(folder: str) -> None:
    case = Case.load(folder)
    path, folded = Path(folder, "standard.onnx"), Path(folder, "folded")
    quantization.quant_pre_process(path, folded, skip_symbolic_shape=True)
    kinds = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    quantization.quantize_static(folded, path, Inputs(case), per_channel=True, **kinds)


if __name__ == "__main__":
    main(*sys.argv[1:])

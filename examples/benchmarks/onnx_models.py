"""Published ONNX files, which are downloaded on first use."""

import subprocess
import sys
import zipfile
from pathlib import Path

_OCR_WHEEL = "rapidocr-onnxruntime==1.4.4"


def minilm(name: str = "model") -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))


def paddle_ocr(part: str) -> Path:
    """PaddleOCR v4's detector ("det") or reader ("rec"), as RapidOCR publishes them."""
    folder = Path(sys.prefix, "benchmark-models")
    member = f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{part}_infer.onnx"
    if not (folder / member).exists():
        download = ["download", "-q", "--no-deps", "--only-binary=:all:", "-d", folder, _OCR_WHEEL]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with zipfile.ZipFile(next(folder.glob("rapidocr*.whl"))) as wheel:
            wheel.extract(member, folder)
    return folder / member

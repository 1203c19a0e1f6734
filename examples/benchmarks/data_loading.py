"""Time ImageRecordIter beside MXNet's, and see whether memory grows with the size of the files.

Both libraries decode the same JPEGs of 341 x 256, shuffle, crop 224 x 224 at random, mirror and normalise,
with the same number of threads. They take turns, each in a new process. MX_REFERENCE_PYTHON names a Python
that has MXNet. MXNet decodes on at most half of the cores, whatever it is asked for, so to compare thread
for thread, pass no more than that to --threads.
"""

import argparse
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TARGET = 1.2
COLUMNS = 100


def measure(library: str, kind: str, settings: dict, epochs: int) -> None:
    """In a worker: print the examples a second after the first epoch, and the peak memory."""
    batches = getattr(importlib.import_module(library).io, kind)(**settings)
    for epoch in range(1 + epochs):
        if epoch <= 1:
            count, start = 0, time.perf_counter()
        for batch in batches:
            batch.data[0].wait_to_read()
            count += batch.data[0].shape[0]
        if epoch < epochs:
            batches.reset()
    rate = count / (time.perf_counter() - start)
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    print(json.dumps([rate, peak_kib / 1024]))


def run(library: str, kind: str, settings: dict, epochs: int) -> list[float]:
    python = sys.executable if library == "mx" else os.environ["MX_REFERENCE_PYTHON"]
    command = [python, __file__, "--worker", json.dumps([library, kind, settings, epochs])]
    return json.loads(subprocess.check_output(command))


def photo(random: np.random.Generator) -> np.ndarray:
    """Noise whose strength falls with its frequency, as in photographs, and mostly in brightness."""
    frequency = np.hypot(np.fft.fftfreq(256)[:, None], np.fft.rfftfreq(341)) + 0.003
    spectra = np.fft.rfft2(random.normal(size=(4, 256, 341))) / frequency**1.25
    grey, *tints = (layer / layer.std() for layer in np.fft.irfft2(spectra, (256, 341)))
    return 128 + 45 * grey[..., None] + 12 * np.dstack(tints)


def write_images(path: Path, count: int, options: argparse.Namespace) -> dict:
    import mx

    random = np.random.default_rng(0)
    records = [mx.recordio.pack_img((0, label, 0, 0), photo(random), 90) for label in range(min(count, 32))]
    with mx.recordio.MXIndexedRecordIO(path.with_suffix(".idx"), path, "w") as writer:
        for key in range(count):
            writer.write_idx(key, records[key % len(records)])
    return {
        "path_imgrec": str(path),
        "path_imgidx": str(path.with_suffix(".idx")),
        "data_shape": (3, 224, 224),
        "batch_size": options.batch,
        "preprocess_threads": options.threads,
        "verbose": False,
        **dict.fromkeys(("shuffle", "rand_crop", "rand_mirror"), True),
        **dict.fromkeys(("mean_r", "mean_g", "mean_b"), 120),
        **dict.fromkeys(("std_r", "std_g", "std_b"), 60),
    }


def write_text(path: Path, count: int, row: str, setting: str) -> dict:
    path.write_text(f"{row}\n" * count)
    return {setting: str(path), "data_shape": (COLUMNS,), "batch_size": 128}


def compare_speed(folder: Path, options: argparse.Namespace) -> None:
    settings = write_images(folder / "speed.rec", options.images, options)
    size = (folder / "speed.rec").stat().st_size / options.images / 1000
    print(f"ImageRecordIter: {options.threads} threads, batches of {options.batch}, {size:.0f} kB an image")
    rates = {
        library: [] for library in (("mx", "mxnet") if os.environ.get("MX_REFERENCE_PYTHON") else ("mx",))
    }
    for _ in range(options.turns):
        for library, own in rates.items():
            own.append(run(library, "ImageRecordIter", settings, 2)[0])
    for name, own in zip(("libmx", "MXNet"), rates.values(), strict=False):
        print(f"  {name} {statistics.median(own):6.0f} images/s ({min(own):.0f} to {max(own):.0f})")
    if "mxnet" in rates:
        ratio = statistics.median(rates["mx"]) / statistics.median(rates["mxnet"])
        print(f"  {ratio:.2f} times MXNet's speed; the target is {TARGET}")


def compare_memory(folder: Path, options: argparse.Namespace) -> None:
    dense = ",".join(["0.123456"] * COLUMNS)
    sparse = "1 " + " ".join(f"{column}:0.123456" for column in range(0, COLUMNS, 2))
    writers = {
        "ImageRecordIter": lambda count: write_images(folder / "memory.rec", count, options),
        "CSVIter": lambda count: write_text(folder / "memory.txt", 10 * count, dense, "data_csv"),
        "LibSVMIter": lambda count: write_text(folder / "memory.txt", 10 * count, sparse, "data_libsvm"),
    }
    print("Peak memory of libmx, and then at ten times the data:")
    for kind, write in writers.items():
        small, large = (run("mx", kind, write(factor * options.images), 0)[1] for factor in (1, 10))
        print(f"  {kind:16} {small:.0f} MiB, then {large:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--images", type=int, default=2048)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--worker", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        measure(*options.worker)
        return
    with tempfile.TemporaryDirectory() as folder:
        compare_speed(Path(folder), options)
        compare_memory(Path(folder), options)


if __name__ == "__main__":
    main()

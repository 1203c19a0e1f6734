"""`mx bench`."""

import argparse
import json
import math
import os
import time
from ctypes import c_int
from pathlib import Path
from typing import Any

import numpy as np

from .. import ndarray as nd
from .. import profiler, runtime
from .._abi import lib, result_of
from .._summary import Summary
from .._text import counted, rounded, shape_text, table
from ..executor import Executor
from ._model import Model, load_model
from ._options import add_json_argument, add_model_arguments, positive, whole_number
from ._output import print_json

EXAMPLES = """
mx bench resnet-18 --shape data=1,3,224,224
mx bench resnet-18 --shape 16,3,224,224 --threads 1 --runs 20 --json
"""

_SECONDS, _FEWEST_RUNS, _MOST_PROFILED_RUNS = 2, 5, 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Time a model's inference on random inputs. Missing parameters are random too."
    add_model_arguments(parser)
    add = parser.add_argument
    add("--runs", type=positive, metavar="N", help=f"to time (default: as many as fit in {_SECONDS} seconds)")
    add("--warmup", type=whole_number, default=2, metavar="N", help="runs before those (default: 2)")
    add("--threads", type=positive, metavar="N", help="default: all cores, or OMP_NUM_THREADS")
    add("--top", type=whole_number, default=10, metavar="N", help="slowest layers to show (default: 10)")
    add_json_argument(parser)


def _fill_randomly(executor: Executor, model: Model, summary: Summary) -> None:
    random, arrays = np.random.default_rng(0), executor.arg_dict | executor.aux_dict
    for node in summary.variables("input"):
        # Below 1, so that they are valid as indices too.
        arrays[node["name"]][:] = 0.99 * random.random(node["shape"], np.float32)
    for name in model.unsaved(summary):
        shape = arrays[name].shape
        values = random.random(shape, np.float32)
        # Values keep their size from layer to layer, since denormal numbers and NaN take other times.
        if len(shape) > 1:
            arrays[name][:] = (values - 0.5) * math.sqrt(12 / math.prod(shape[1:]))
        else:
            arrays[name][:] = values + 0.5 if name.endswith(("gamma", "var")) else (values - 0.5) / 10


def _milliseconds_of_one_run(executor: Executor) -> float:
    began = time.perf_counter()
    for output in executor.forward():
        output.wait_to_read()
    return 1000 * (time.perf_counter() - began)


def _time(executor: Executor, runs: int | None) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + (0 if runs else _SECONDS)
    while len(times) < (runs or _FEWEST_RUNS) or time.perf_counter() < deadline:
        times.append(_milliseconds_of_one_run(executor))
    return times


def _layer_times(executor: Executor, runs: int) -> list[dict[str, Any]]:
    """From runs of their own, since profiling takes time. The slowest comes first."""
    profiler.set_config(filename=os.devnull, continuous_dump=False, profile_api=False, profile_memory=False)
    profiler.dumps(reset=True)
    profiler.set_state("run")
    try:
        _time(executor, runs)
    finally:
        profiler.set_state("stop")
    rows = json.loads(profiler.dumps(reset=True, format="json"))["Time"].get("layer", {})
    total = sum(row["Total"] for row in rows.values()) or 1
    return [
        {"name": name, "ms": row["Total"] / runs, "share": row["Total"] / total} for name, row in rows.items()
    ]


def peak_resident_bytes() -> int:
    """Of this program. `getrusage` would count the peak of the one that started it too."""
    kibibytes = Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]
    return 1024 * int(kibibytes)


def _measure(model: Model, options: argparse.Namespace) -> dict[str, Any]:
    summary = model.summarize(model.shapes)
    model.check_loaded(summary)
    executor = model.bind(summary, given=[node["name"] for node in summary.variables("state")])
    _fill_randomly(executor, model, summary)
    nd.waitall()
    warmup = [_milliseconds_of_one_run(executor) for _ in range(options.warmup)]
    times = _time(executor, options.runs)
    memory = runtime.memory_statistics()
    resident = peak_resident_bytes()
    layers = _layer_times(executor, min(len(times), _MOST_PROFILED_RUNS)) if options.top else []

    inputs = {node["name"]: node["shape"] for node in summary.variables("input")}
    batch = next((shape[0] for shape in inputs.values() if shape), 1)
    percentiles = np.percentile(times, (0, 10, 50, 90, 100)).tolist()
    latency = dict(zip(("min", "p10", "median", "p90", "max"), percentiles, strict=True))
    multiply_adds, uncounted = summary.multiply_adds()
    return {
        "symbol": str(model.symbol_path),
        "params": model.params_path and str(model.params_path),
        "random_parameters": len(model.unsaved(summary)),
        "inputs": inputs,
        "threads": result_of(c_int, lib.MXGetNumThreads),
        "runs": len(times),
        "first_run_ms": (warmup or times)[0],
        "latency_ms": latency,
        "batch_size": batch,
        "samples_per_second": 1000 * batch / latency["median"],
        "multiply_adds_per_second": None if uncounted else 1000 * multiply_adds / latency["median"],
        "memory_bytes": {
            "arrays": memory.used_bytes,
            "arrays_peak": memory.peak_bytes,
            "process_peak": resident,
        },
        "slowest_layers": layers[: options.top],
    }


def _duration(milliseconds: float) -> str:
    return f"{milliseconds:.3g} ms" if milliseconds < 100 else f"{milliseconds:,.0f} ms"


def _print(result: dict[str, Any]) -> None:
    latency = {key: _duration(value) for key, value in result["latency_ms"].items()}
    memory = {key: rounded(value, "B") for key, value in result["memory_bytes"].items()}
    rate, random = result["multiply_adds_per_second"], result["random_parameters"]
    sources = [result["params"], random and f"{counted(random, 'array')} of random values"]
    rows = [
        ("Symbol file", result["symbol"]),
        ("Parameters", ", and ".join(filter(None, sources)) or "none"),
        *(("Input", f"{name}  {shape_text(shape)}") for name, shape in result["inputs"].items()),
        ("Threads", result["threads"]),
        ("Latency", f"{latency['median']}, the median of {counted(result['runs'], 'run')}"),
        ("Spread", "{p10} to {p90} for 80% of them, {min} to {max} for all".format(**latency)),
        ("First run", _duration(result["first_run_ms"])),
        (
            "Throughput",
            f"{result['samples_per_second']:,.1f} samples/s"
            + (f", {rounded(rate)} multiply-adds/s" if rate else ""),
        ),
        (
            "Memory",
            "{arrays} of arrays, {arrays_peak} at their peak; {process_peak} for the process".format(
                **memory
            ),
        ),
    ]
    print(table(rows))
    if layers := result["slowest_layers"]:
        cells = [(layer["name"], f"{layer['ms']:.3f}", f"{layer['share']:.1%}") for layer in layers]
        print(
            "",
            table([("Slowest layers (fused ones count as one)", "ms", "Share"), *cells], right=(1, 2)),
            sep="\n",
        )


def run(options: argparse.Namespace) -> None:
    if options.threads:
        lib.MXSetNumOMPThreads(min(options.threads, 2**31 - 1))
    (print_json if options.json else _print)(_measure(load_model(options), options))

"""`mx bench`."""

import argparse
import json
import math
import os
import time
from collections.abc import Callable
from ctypes import c_int
from pathlib import Path
from typing import Any

import numpy as np

from .. import ndarray as nd
from .. import profiler, runtime
from .._abi import lib, result_of
from .._summary import INPUT_ROLES, WEIGHT_ROLES, Node, Summary, is_known
from .._text import counted, name_list, rounded, shape_text, table
from ..base import ArgumentError
from ._model import SavedModel, load_model
from ._options import add_json_argument, add_model_arguments, positive, whole_number
from ._output import print_json

EXAMPLES = """
mx bench resnet-18 --shape data=1,3,224,224
mx bench resnet-18 --shape 16,3,224,224 --threads 1 --runs 20 --json
"""

_SECONDS, _FEWEST_RUNS, _MOST_PROFILED_RUNS = 2, 5, 10

#: Queues one run, and returns its outputs.
Pass = Callable[[], list[nd.NDArray]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Time a model's inference on random inputs. Missing parameters are random too."
    add_model_arguments(parser)
    add = parser.add_argument
    add("--runs", type=positive, metavar="N", help=f"to time (default: as many as fit in {_SECONDS} seconds)")
    add("--warmup", type=whole_number, default=2, metavar="N", help="runs before those (default: 2)")
    add("--threads", type=positive, metavar="N", help="default: all cores, or OMP_NUM_THREADS")
    add("--top", type=whole_number, default=10, metavar="N", help="slowest layers to show (default: 10)")
    add_json_argument(parser)


def _random_array(node: Node, random: np.random.Generator) -> nd.NDArray:
    values, shape = random.random(node["shape"], np.float32), node["shape"]
    if node["role"] in INPUT_ROLES:
        values *= 0.99 if node["role"] == "input" else 0  # below 1, so that they are valid as indices too
    elif len(shape) > 1:
        # Values keep their size from layer to layer, since denormal numbers and NaN take other times.
        values = (values - 0.5) * math.sqrt(12 / math.prod(shape[1:]))
    else:
        values = values + 0.5 if node["name"].endswith(("gamma", "var")) else (values - 0.5) / 10
    return nd.array(values, dtype=node["dtype"])


def _random_pass(model: SavedModel, summary: Summary) -> Pass:
    if summary.problem is not None:
        raise ArgumentError(summary.problem)
    unsaved = [node for node in summary.variables(*WEIGHT_ROLES) if node["name"] not in model.saved]
    given = summary.variables("input", "state")
    given += [node for node in summary.variables("label") if is_known(node["shape"])]
    if unknown := [node["name"] for node in given + unsaved if not is_known(node["shape"])]:
        unknown = summary.open_inputs() or unknown
        raise ArgumentError(
            f"the shape of {name_list(unknown)} is not known; give --shape {unknown[0]}=SIZES"
        )
    random = np.random.default_rng(0)
    inputs, params = (
        {node["name"]: _random_array(node, random) for node in nodes} for nodes in (given, unsaved)
    )
    runnable = model.runnable(inputs, params)
    return lambda: runnable._queue((), inputs)


def _milliseconds_of_one_run(one_pass: Pass) -> float:
    began = time.perf_counter()
    for output in one_pass():
        output.wait_to_read()
    return 1000 * (time.perf_counter() - began)


def _time(one_pass: Pass, runs: int | None) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + (0 if runs else _SECONDS)
    while len(times) < (runs or _FEWEST_RUNS) or time.perf_counter() < deadline:
        times.append(_milliseconds_of_one_run(one_pass))
    return times


def _layer_times(one_pass: Pass, runs: int) -> list[dict[str, Any]]:
    """From runs of their own, since profiling takes time. The slowest comes first."""
    profiler.set_config(filename=os.devnull, continuous_dump=False, profile_api=False, profile_memory=False)
    profiler.dumps(reset=True)
    profiler.set_state("run")
    try:
        _time(one_pass, runs)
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


def _measure(model: SavedModel, options: argparse.Namespace) -> dict[str, Any]:
    summary = model.summarize(model.shapes)
    model.check_loaded(summary)
    one_pass = _random_pass(model, summary)
    nd.waitall()
    warmup = [_milliseconds_of_one_run(one_pass) for _ in range(options.warmup)]
    times = _time(one_pass, options.runs)
    memory = runtime.memory_statistics()
    resident = peak_resident_bytes()
    layers = _layer_times(one_pass, min(len(times), _MOST_PROFILED_RUNS)) if options.top else []

    inputs = {node["name"]: node["shape"] for node in summary.variables("input")}
    batch = next((shape[0] for shape in inputs.values() if shape), 1)
    percentiles = np.percentile(times, (0, 10, 50, 90, 100)).tolist()
    latency = dict(zip(("min", "p10", "median", "p90", "max"), percentiles, strict=True))
    multiply_adds, uncounted = summary.multiply_adds()
    return {
        "symbol": str(model.symbol_path),
        "params": model.weights_path(),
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

"""The group `serving`: libmx against itself, when shapes vary, graphs are mixed or callers meet."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field

from contest import HERE, Rules
from report import duration, noise_warning, verdict


@dataclass(frozen=True)
class Row:
    name: str
    #: The function of serving_worker.py that measures it, and its arguments.
    call: tuple
    #: The most that libmx aims for: a ratio, or for a delay the milliseconds of the median call.
    target: float
    #: "time" or "delay", measured in turns in one process, or "memory", in a fresh process for each reading.
    kind: str = "time"
    environment: dict[str, str] = field(default_factory=dict)
    #: A C file whose functions take the place of the system's.
    preload: str | None = None
    group: str = "serving"


ROWS = [
    Row("new-shape-mobilenetv2", ("new_shapes", "model", "mobilenet_v2"), 1.15),
    Row("new-shape-squeezenet", ("new_shapes", "model", "squeezenet"), 1.25),
    *(
        Row(f"{way}-{network.replace('_', '')}", ("new_shapes", way, network), 1.3)
        for way in ("executor", "predictor", "module")
        for network in ("mobilenet_v2", "squeezenet")
    ),
    Row("custom-inference", ("custom_operator", False), 1.1),
    Row("custom-training", ("custom_operator", True), 1.1),
    Row("sparse-embedding", ("sparse_embedding",), 1.1),
    Row("long-loop", ("long_loop",), 1.1, "memory"),
    Row("many-shapes", ("many_shapes", 1), 2, "memory"),
    Row("many-shapes-64-threads", ("many_shapes", 1), 2, "memory", {"OMP_NUM_THREADS": "64"}),
    Row("many-shapes-64-cores", ("many_shapes", 1), 2, "memory", preload="many_cores.c"),
    Row("many-shapes-16-callers", ("many_shapes", 16), 2, "memory"),
    Row("beside-resnet50", ("beside_a_large_model",), 20, "delay"),
    Row("after-export", ("after_export",), 1.03),
]


def ask_worker(row: Row, rules: Rules, last_argument: object):
    environment = (
        os.environ | {"OMP_NUM_THREADS": str(rules.threads), "BENCHMARK_PACKAGE": "mx"} | row.environment
    )
    python = [sys.executable]
    if "module" in row.call:
        folders = filter(None, map(os.environ.get, ("PYTHONPATH", "MX_TEST_FRONTEND")))
        environment |= {"BENCHMARK_PACKAGE": "mxnet", "PYTHONPATH": os.pathsep.join(folders)}
        python += ["-m", "mx", "exec"]
    command = [*python, HERE / "serving_worker.py", json.dumps([*row.call, last_argument])]
    with tempfile.TemporaryDirectory() as folder:
        if row.preload:
            environment["LD_PRELOAD"] = f"{folder}/preload.so"
            subprocess.run(
                ["cc", "-shared", "-fPIC", HERE / row.preload, "-o", environment["LD_PRELOAD"]], check=True
            )
        done = subprocess.run(command, env=environment, capture_output=True, check=True, text=True)
    return json.loads(done.stdout)


def measure_row(row: Row, rules: Rules) -> dict:
    """Its record in the JSON file. Each of the `pairs` is a reading and its baseline, neighbours in time."""
    record = {"job": row.name, "group": row.group, "kind": row.kind, "target": row.target, "faults": []}
    try:
        if row.kind == "memory":
            # One turn, since memory varies little and each reading takes a process.
            pairs = [[ask_worker(row, rules, is_baseline) for is_baseline in (False, True)]]
        else:
            pairs = ask_worker(row, rules, rules.turns)
    except subprocess.CalledProcessError as error:
        last_words = (error.stderr or "").strip().splitlines()[-1:]
        return record | {"faults": [" ".join([f"exit status {error.returncode}", *last_words])]}
    figures = [1e3 * reading if row.kind == "delay" else reading / baseline for reading, baseline in pairs]
    return record | {"pairs": pairs, "median": statistics.median(figures), "worst": max(figures)}


def describe_row(record: dict) -> str:
    if record["faults"]:
        return f"{record['job']:24}failed: {record['faults'][0]}"
    show = (lambda size: f"{size / 2**20:.0f} MiB") if record["kind"] == "memory" else duration
    reading, baseline = (show(statistics.median(column)) for column in zip(*record["pairs"], strict=True))
    text = f"{record['median']:.2f}x: {reading} over {baseline}"
    if record["kind"] == "delay":
        text = f"{reading}, at worst {record['worst']:.2f} ms, alone {baseline}"
    line = f"{record['job']:24}{text} {verdict(record['target'], record['median'] <= record['target'])}"
    return "\n".join([line, *noise_warning(record)])

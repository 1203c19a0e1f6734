"""Runs one job on each library, in turns."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jobs import Job

import mx

HERE = Path(__file__).resolve().parent
#: Each library, with the environment variable that names its Python if that is not this one.
PYTHON_VARIABLES = {
    "mxnet": "MX_REFERENCE_PYTHON",
    **dict.fromkeys(("pytorch", "onnxruntime", "openvino"), "MX_PEERS_PYTHON"),
}
AVX2_ENVIRONMENT = {
    "MX_MAX_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "OPENBLAS_CORETYPE": "HASWELL",
    **dict.fromkeys(("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS"), "AVX2"),
}


@dataclass(frozen=True)
class Rules:
    peers: tuple[str, ...]
    threads: int
    turns: int
    seconds_per_turn: float
    isa: str | None


@dataclass
class Entry:
    """How one contender did."""

    variant: str = ""
    #: The median time of a run in each turn.
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    #: Its distance from the right results, as a share of their largest value. None if nobody gave those.
    error: float | None = None
    failure: str | None = None


class WorkerError(Exception):
    pass


def library_of(contender: str) -> str:
    """A contender is a library, or one with other settings, such as mxnet-unfused."""
    return contender.partition("-")[0]


def python_for(library: str) -> str | None:
    return os.environ.get(PYTHON_VARIABLES[library]) if library in PYTHON_VARIABLES else sys.executable


def environment_for(contender: str, job: Job, rules: Rules) -> dict[str, str]:
    environment = os.environ | (AVX2_ENVIRONMENT if rules.isa else {})
    environment["OMP_NUM_THREADS"] = str(rules.threads)
    environment["BENCHMARK_PACKAGE"] = "mxnet" if library_of(contender) == "mxnet" else "mx"
    environment["BENCHMARK_CONTENDER"] = contender
    environment["MX_INFERENCE_PRECISION"] = job.precision if contender == "libmx" else "float32"
    environment["MXNET_SUBGRAPH_BACKEND"] = "NONE" if contender == "mxnet-unfused" else "MKLDNN"
    return environment


def variants_of(library: str, job: Job, folder: Path) -> list[str]:
    """The ways in which a library may do a job. Each gets a trial, and the fastest takes part."""
    if library == "pytorch" and len(job.inputs.get("data", ())) == 4:
        return ["contiguous", "channels-last"]
    if library == "onnxruntime":
        return sorted(path.stem for path in folder.glob("*.onnx"))
    if library == "libmx" and job.work == "training":
        return ["one-update"]
    # MXNet's update of many weights at once is slow unless they are few and small.
    if library == "mxnet" and job.work == "training" and len(job.network(mx).list_arguments()) < 20:
        return ["one-update", "update-each"]
    return [""]


class Worker:
    """A process that is stopped except in its turn, so that its threads cannot spin during another's."""

    def __init__(self, library: str, variant: str, folder: Path, environment: dict[str, str]) -> None:
        self.variant, self.folder, self.log = variant, folder, folder / f"{library}-{variant}.log"
        command = [python_for(library), HERE / "worker.py", library, variant, folder]
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(command, env=environment, bufsize=0, **pipes)

    def take_turn(self, duration: float) -> tuple[float, int]:
        """The median time of a run, and the peak of memory so far."""
        self.process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{duration}\n".encode())
        answer = self.process.stdout.readline()
        if not answer:
            last_words = self.log.read_text().strip().splitlines()[-1:]
            raise WorkerError(" ".join([f"exit status {self.process.wait()}", *last_words]))
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(answer)

    def results(self) -> list[np.ndarray]:
        with np.load(self.folder / f"results-{self.process.pid}.npz") as arrays:
            return list(arrays.values())

    def close(self) -> None:
        with self.process:
            self.process.kill()


def write_case(job: Job, contenders: list[str], rules: Rules, folder: Path) -> None:
    """Write all that the workers load, so that no conversion counts towards their memory."""
    job.case(folder, rules.threads).save()
    if {"onnxruntime", "openvino"} & set(contenders):
        subprocess.run([python_for("onnxruntime"), HERE / "to_onnx.py", folder], check=True)
    if job.group == "plugin":
        sources = [
            HERE.parent / "custom_operators" / name for name in ("custom_sqrt.cc", "numpy_like_add.cc")
        ]
        subprocess.run(
            [sys.executable, "-m", "mx", "build-op", *sources, "-o", folder / "plugin.so"], check=True
        )
    if job.work == "add_from_c":
        prefix = Path(mx.__file__).parent
        flags = ["-O2", "-shared", "-fPIC", f"-I{prefix}/include", f"-L{prefix}/lib", "-lmx"]
        subprocess.run(["cc", HERE / "add.c", "-o", folder / "add.so", *flags], check=True)


def fastest_worker(contender: str, job: Job, rules: Rules, folder: Path, stack: contextlib.ExitStack):
    library, trials = library_of(contender), {}
    for variant in variants_of(library, job, folder):
        worker = Worker(library, variant, folder, environment_for(contender, job, rules))
        stack.callback(worker.close)
        trials[worker] = worker.take_turn(rules.seconds_per_turn)[0]
    fastest = min(trials, key=trials.get)
    for worker in trials.keys() - {fastest}:
        worker.close()
    return fastest


def distance(results: list[np.ndarray], expected: list[np.ndarray], unstable: tuple[int, ...] = ()) -> float:
    if [array.shape for array in results] != [array.shape for array in expected]:
        return float("inf")
    pairs = [pair for index, pair in enumerate(zip(results, expected, strict=True)) if index not in unstable]
    shares = [np.abs(got - want).max() / max(np.abs(want).max(), 1e-30) for got, want in pairs]
    return float(np.max(shares, initial=0))


def run_job(job: Job, rules: Rules) -> dict[str, Entry]:
    """An entry for libmx, for each peer that is at hand, and for the job's reference."""
    contenders = [
        contender
        for contender in ("libmx", *job.peers, *filter(None, [job.reference]))
        if library_of(contender) in (*rules.peers, "libmx", "numpy")
    ]
    entries, workers = {contender: Entry() for contender in contenders}, {}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_case(job, contenders, rules, folder)
        for contender, entry in entries.items():
            try:
                workers[contender] = fastest_worker(contender, job, rules, folder, stack)
                entry.variant = workers[contender].variant
            except WorkerError as error:
                entry.failure = str(error)
        reference = job.reference or next((peer for peer in job.peers if peer in workers), None)
        if reference in workers:
            expected = workers[reference].results()
            for contender, worker in workers.items():
                entries[contender].error = distance(worker.results(), expected, job.unstable_results)
        for _ in range(rules.turns):
            for contender, worker in workers.items():
                seconds, entries[contender].peak_bytes = worker.take_turn(rules.seconds_per_turn)
                entries[contender].seconds.append(seconds)
    return entries

"""Runs one job on each library, in turns."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jobs import ALL_PEERS, COMPILED, Job

import mx

HERE = Path(__file__).resolve().parent
#: Each library, with the environment variable that names its Python if that is not this one.
PYTHON_VARIABLES = {
    "mxnet": "MX_REFERENCE_PYTHON",
    **dict.fromkeys(("pytorch", "onnxruntime", "openvino", "ncnn"), "MX_PEERS_PYTHON"),
}
#: The script that writes a library's own form of a network, and a file that it leaves.
CONVERTERS = {
    **dict.fromkeys(("onnxruntime", "openvino"), ("to_onnx.py", "standard.onnx")),
    "ncnn": ("to_ncnn.py", "network.ncnn.bin"),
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


def python_for(contender: str) -> str | None:
    library = library_of(contender)
    return os.environ.get(PYTHON_VARIABLES[library]) if library in PYTHON_VARIABLES else sys.executable


def environment_for(contender: str, job: Job, rules: Rules) -> dict[str, str]:
    environment = os.environ | (AVX2_ENVIRONMENT if rules.isa else {})
    environment["OMP_NUM_THREADS"] = str(rules.threads)
    environment["BENCHMARK_PACKAGE"] = "mxnet" if library_of(contender) == "mxnet" else "mx"
    environment["BENCHMARK_CONTENDER"] = contender
    rounds = contender == "libmx" and job.precision == "bfloat16"
    environment["MX_INFERENCE_PRECISION"] = "bfloat16" if rounds else "float32"
    environment["MXNET_SUBGRAPH_BACKEND"] = "NONE" if contender == "mxnet-unfused" else "MKLDNN"
    return environment


def variants_of(contender: str, job: Job, folder: Path) -> list[str]:
    """The ways in which a contender may do a job. Each gets a trial, and the fastest takes part."""
    library = library_of(contender)
    if library == "pytorch" and len(job.inputs.get("data", ())) == 4:
        # The compiler chooses the layout of what is inside anyway.
        return ["channels-last"] if contender == COMPILED else ["contiguous", "channels-last"]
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
        self.variant, self.folder = variant, folder
        self.log = folder / f"{environment['BENCHMARK_CONTENDER']}-{variant}.log"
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


def write_case(job: Job, rules: Rules, folder: Path) -> None:
    job.case(folder, rules.threads).save()
    if job.precision == "int8" and job.network:
        for script in ("to_onnx.py", "to_int8.py"):
            subprocess.run([python_for("onnxruntime") or sys.executable, HERE / script, folder], check=True)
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
    if "peak" in job.peers:
        instructions = ["-mavx2", "-mfma"] if rules.isa else ["-march=native"]
        flags = ["-O2", "-shared", "-fPIC", "-ffp-contract=fast", *instructions]
        subprocess.run(["cc", HERE / "peak.c", "-o", folder / "peak.so", *flags], check=True)


def convert_for(library: str, folder: Path) -> None:
    """In a process of its own, so that the conversion does not count towards a worker's memory."""
    script, result = CONVERTERS[library]
    if not (folder / result).exists():
        done = subprocess.run([python_for(library), HERE / script, folder], capture_output=True, text=True)
        if done.returncode != 0:
            raise WorkerError(" ".join([f"{script}:", *done.stderr.strip().splitlines()[-1:]]))


def fastest_worker(contender: str, job: Job, rules: Rules, folder: Path, stack: contextlib.ExitStack):
    library, trials = library_of(contender), {}
    if library in CONVERTERS:
        convert_for(library, folder)
    for variant in variants_of(contender, job, folder):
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
    rules = replace(rules, threads=job.threads or rules.threads)
    absent = set(ALL_PEERS) - set(rules.peers)
    contenders = [
        contender
        for contender in ("libmx", *job.peers, *filter(None, [job.reference]))
        if (contender if contender in ALL_PEERS else library_of(contender)) not in absent
    ]
    entries, workers = {contender: Entry() for contender in contenders}, {}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_case(job, rules, folder)
        for contender, entry in entries.items():
            try:
                workers[contender] = fastest_worker(contender, job, rules, folder, stack)
                entry.variant = workers[contender].variant
            except WorkerError as error:
                entry.failure = str(error)
        checked = [contender for contender in workers if contender != "peak"]  # which computes nothing
        if reference := next((name for name in (job.reference, *job.peers) if name in checked), None):
            expected = workers[reference].results()
            for contender in checked:
                results = workers[contender].results()
                entries[contender].error = distance(results, expected, job.unstable_results)
        for _ in range(rules.turns):
            for contender, worker in workers.items():
                seconds, entries[contender].peak_bytes = worker.take_turn(rules.seconds_per_turn)
                entries[contender].seconds.append(seconds)
    return entries

"""One library at one job: worker.py LIBRARY VARIANT FOLDER. It imports no other library.

It saves its results in FOLDER. Then, for each number of seconds that it reads, it runs about that long, and
answers with the median time of a run and its peak of memory.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from case import Case, Work

MODULES = {"libmx": "on_mx", "mxnet": "on_mx", "pytorch": "on_torch"}


class Import(Work):
    """The import of a package in a new interpreter, whose own start is not counted."""

    def __init__(self, package: str, folder: Path) -> None:
        super().__init__(list)
        self.code = f"from time import perf_counter as now; t = now(); import {package}; print(now() - t)"
        # An installed package has its bytecode at hand, which a checkout may lack.
        self.environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
        self.seconds()

    def seconds(self) -> float:
        return float(subprocess.check_output([sys.executable, "-c", self.code], env=self.environment))


class FirstCall(Work):
    """Loading a model and running it once, in a new interpreter that has imported the library."""

    def __init__(self, library: str, variant: str, case: Case) -> None:
        super().__init__(lambda: module_of(library).inference(case, variant).run())
        self.command = [sys.executable, __file__, library, variant, case.folder, "first-call"]

    def seconds(self) -> float:
        return float(subprocess.check_output(self.command))


def module_of(library: str):
    return importlib.import_module(MODULES.get(library, f"on_{library}"))


def time_first_call(library: str, variant: str, folder: str) -> None:
    module, case = module_of(library), Case.load(folder)
    print(Work(lambda: module.inference(case, variant).run()).seconds())


def set_up(library: str, variant: str, case: Case) -> Work:
    if case.work == "first_call":
        return FirstCall(library, variant, case)
    if case.work == "import":
        return Import("mx" if library == "libmx" else library, case.folder)
    return getattr(module_of(library), case.work)(case, variant)


def first_results(work: Work, case: Case) -> list[np.ndarray]:
    results = [array.copy() for array in work.run()]
    if case.work == "training":
        # The outputs alone would agree even if the gradients or the updates were wrong.
        work.run()
        results.append(work.run()[0] - results[0])
    return results


def take_turn(work: Work, duration: float) -> float:
    end = time.perf_counter() + duration
    times = [work.seconds()]
    while time.perf_counter() < end:
        times.append(work.seconds())
    # The first run finds the caches full of another library's data.
    return statistics.median(times[1:] or times)


def peak_bytes() -> int:
    """Unlike getrusage, this leaves out what the parent held when it started this process."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main(library: str, variant: str, folder: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints is no answer
    case = Case.load(folder)
    work = set_up(library, variant, case)
    np.savez(case.folder / f"results-{os.getpid()}.npz", *first_results(work, case))
    for line in sys.stdin:
        print(json.dumps([take_turn(work, float(line)), peak_bytes()]), file=answers, flush=True)


if __name__ == "__main__":
    (time_first_call if sys.argv[4:] == ["first-call"] else main)(*sys.argv[1:4])

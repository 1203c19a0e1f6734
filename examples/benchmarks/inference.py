"""Time inference on libmx and on MXNet 1.9.1, side by side: `./dev bench`.

Each library runs in a process of its own, with the same graph, weights and threads and its default
optimisations. They take turns, so that both meet the same noise. A run goes from NumPy to NumPy.
"""

import argparse
import contextlib
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
import zlib

import numpy as np
from networks import resnet

RUNS_PER_TURN = 5
#: OpenMP threads spin for a while after their work, which would slow the other library's turn.
REST_SECONDS = 0.3


def seeded_values(name: str, shape: tuple[int, ...]) -> np.ndarray:
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if name.endswith(("gamma", "var")):
        return random.uniform(0.8, 1.2, shape).astype("f")
    scale = np.prod(shape[1:]) ** -0.5 if name.endswith("weight") else 0.1
    return (scale * random.standard_normal(shape)).astype("f")


def serve(package: str, depth: int, batch: int) -> None:
    """Print the output, then the times of one turn for each line that comes in."""
    mx = importlib.import_module(package)
    images = seeded_values("data", (batch, 3, 224, 224))
    executor = resnet(mx, depth).simple_bind(mx.cpu(), grad_req="null", data=images.shape)
    for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
        array[:] = seeded_values(name, array.shape)

    def run() -> np.ndarray:
        return executor.forward(is_train=False, data=images)[0].asnumpy()

    print(json.dumps(run().tolist()), flush=True)
    for _ in sys.stdin:
        run()
        seconds = []
        for _ in range(RUNS_PER_TURN):
            start = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - start)
        print(json.dumps(seconds), flush=True)


def compare(pythons: dict[str, str], options: argparse.Namespace) -> None:
    environment = {**os.environ, "OMP_NUM_THREADS": str(options.threads), "MXNET_SUBGRAPH_VERBOSE": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    with contextlib.ExitStack() as stack:
        workers, outputs = {}, {}
        for package, python in pythons.items():
            command = [
                python,
                __file__,
                f"--serve={package}",
                f"--depth={options.depth}",
                f"--batch={options.batch}",
            ]
            workers[package] = stack.enter_context(subprocess.Popen(command, **pipes))
            outputs[package] = np.array(json.loads(workers[package].stdout.readline()))
        difference = np.abs(outputs["mx"] - outputs["mxnet"]).max() / np.abs(outputs["mxnet"]).max()
        if not difference < 1e-4:
            sys.exit(f"The outputs differ by {difference:.1e} of their largest value")

        turns = {package: [] for package in workers}
        for _ in range(options.turns):
            for package, worker in workers.items():
                time.sleep(REST_SECONDS)
                print(file=worker.stdin, flush=True)
                turns[package].append(statistics.median(json.loads(worker.stdout.readline())))

    ratios = [theirs / ours for ours, theirs in zip(turns["mx"], turns["mxnet"], strict=True)]
    print(f"ResNet-{options.depth}, batch {options.batch}, {options.threads} threads, float32")
    print(f"  libmx        {1e3 * statistics.median(turns['mx']):8.1f} ms")
    print(f"  MXNet 1.9.1  {1e3 * statistics.median(turns['mxnet']):8.1f} ms")
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"  libmx runs at {statistics.median(ratios):.2f} times MXNet's speed (turns: {spread})")
    print(f"  The outputs differ by {difference:.1e} of their largest value")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--depth", type=int, choices=(18, 50), default=50, help="which ResNet")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve, options.depth, options.batch)
    elif reference := os.environ.get("MX_REFERENCE_PYTHON"):
        compare({"mx": sys.executable, "mxnet": reference}, options)
    else:
        sys.exit("Set MX_REFERENCE_PYTHON to a Python that has MXNet 1.9.1, or run ./dev bench")


if __name__ == "__main__":
    main()

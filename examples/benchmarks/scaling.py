"""How training scales from one process on one core to two MPI ranks on one core each.

Each rank has a batch of its own, so twice the speed is the ideal. "apart" is two processes that exchange
nothing: what the machine allows.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import networks

CASES = {
    "LeNet": (networks.lenet, (64, 1, 28, 28)),
    "ResNet-18": (lambda mx: networks.resnet(mx, 18), (8, 3, 224, 224)),
}


def work(name: str, kind: str, seconds: float) -> None:
    """Prints this rank's examples a second."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(os.environ["PMI_RANK"]) % len(cores)]})
    import mx  # after that, since it sizes its team by the cores

    build, shape = CASES[name]
    module = mx.mod.Module(mx.sym.SoftmaxOutput(build(mx), name="softmax"))
    module.bind([("data", shape)], [("softmax_label", shape[:1])])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(kind, optimizer_params={"learning_rate": 1e-4, "momentum": 0.9})
    batch = mx.io.DataBatch([mx.nd.random.normal(shape=shape)], [mx.nd.arange(shape[0]) % 10])

    def time_steps(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            module.forward_backward(batch)
            module.update()
            module.get_outputs()[0].wait_to_read()  # as a metric does
        mx.nd.waitall()
        return time.perf_counter() - began

    time_steps(3)
    steps = mx.nd.array([max(2, seconds * 2 / time_steps(2))])
    mx.kv.create("dist_sync").broadcast("steps", steps, out=steps)
    print(f"{int(steps) * shape[0] / time_steps(int(steps))}\n", end="")


def speed(name: str, kind: str, ranks: int, options: argparse.Namespace) -> float:
    launcher = [options.mpiexec, "-n", str(ranks)]
    command = [*launcher, sys.executable, __file__, name, f"--work={kind}", f"--seconds={options.seconds}"]
    return sum(map(float, subprocess.check_output(command, text=True).split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=3, help="length of one measurement")
    parser.add_argument("--rounds", type=int, default=3, help="measurements to take the median of")
    parser.add_argument("--mpiexec", default=Path(sys.prefix, "bin", "mpiexec"), help="the launcher")
    parser.add_argument("--work", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(options.names[0], options.work, options.seconds)
        return
    setups = {
        "alone": ("local", 1),
        "apart": ("local", 2),
        "dist_sync": ("dist_sync", 2),
        "dist_async": ("dist_async", 2),
    }
    for name in options.names:
        rounds = [[speed(name, *setup, options) for setup in setups.values()] for _ in range(options.rounds)]
        medians = list(map(statistics.median, zip(*rounds, strict=True)))
        for label, median in zip(setups, medians, strict=True):
            print(f"{name:10} {label:11} {median:8.1f} examples/s  {median / medians[0]:.2f}x", flush=True)


if __name__ == "__main__":
    main()

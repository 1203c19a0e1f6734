"""Trains five models of the book Dive into Deep Learning on made-up data, on libmx and on MXNet's library.

Run it with a Python that has `mx`, `mxnet==1.9.1` and `d2l`. Both sides run the same Python code.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

WORDS, STEPS = 200, 9


def linear_regression(d2l: Any) -> tuple[Any, Any]:
    data = d2l.SyntheticRegressionData(w=d2l.np.array([2, -3.4]), b=4.2)
    return d2l.LinearRegression(lr=0.03), data


def made_up(d2l: Any, tensors: tuple[Any, ...], batch_size: int) -> Any:
    data = d2l.DataModule()
    data.batch_size = batch_size
    data.get_dataloader = lambda train: data.get_tensorloader(tensors, train) if train else None
    return data


def pictures(d2l: Any, count: int, side: int, batch_size: int) -> Any:
    """Noise around one of ten patterns."""
    random = d2l.np.random
    labels = random.randint(0, 10, count, dtype="int32")
    images = random.normal(size=(10, 1, side, side))[labels] + random.normal(size=(count, 1, side, side))
    return made_up(d2l, (images, labels), batch_size)


def adam(d2l: Any, model: Any, rate: float) -> Any:
    return d2l.gluon.Trainer(model.parameters(), "adam", {"learning_rate": rate})


def lenet(d2l: Any) -> tuple[Any, Any]:
    """With the book's plain SGD, its sigmoids would learn nothing in so few steps."""
    model = d2l.LeNet()
    model.configure_optimizers = lambda: adam(d2l, model, 0.005)
    return model, pictures(d2l, 2560, 28, 128)


def resnet(d2l: Any) -> tuple[Any, Any]:
    model = d2l.Classifier()
    model.net, model.lr = d2l.resnet18(10), 0.01
    model.net.initialize(d2l.init.Xavier())
    return model, pictures(d2l, 32, 32, 32)


def counting(d2l: Any, count: int, words: int, steps: int) -> Any:
    """Rows in which each word follows from the one before."""
    return (d2l.np.random.randint(0, words, (count, 1)) + d2l.np.arange(steps + 1, dtype="int64")) % words


def gru(d2l: Any) -> tuple[Any, Any]:
    text = counting(d2l, 3072, 28, 32).astype("float32")
    return d2l.RNNLM(d2l.GRU(32, 1), 28, lr=4), made_up(d2l, (text[:, :-1], text[:, 1:]), 1024)


def transformer(d2l: Any) -> tuple[Any, Any]:
    """The package has the book's encoder, but not its decoder."""

    class Tagger(d2l.Classifier):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.encoder = d2l.TransformerEncoder(WORDS, 256, 64, num_heads=4, num_blks=2, dropout=0.2)
            self.head = d2l.nn.Dense(WORDS, flatten=False)
            self.head.initialize()

        def forward(self, words: Any, lengths: Any) -> Any:
            return self.head(self.encoder(words, lengths))

        def configure_optimizers(self) -> Any:
            return adam(d2l, self, 0.001)

    text = counting(d2l, 512, WORDS, STEPS).astype("float32")
    lengths = d2l.np.random.randint(1, STEPS + 1, 512).astype("float32")
    return Tagger(), made_up(d2l, (text[:, :-1], lengths, text[:, 1:]), 128)


JOBS: dict[str, Callable[[Any], tuple[Any, Any]]] = {
    job.__name__: job for job in (linear_regression, lenet, resnet, gru, transformer)
}


def serve(job: str) -> None:
    """Trains one epoch for each line of input, and prints its time and its mean loss."""
    d2l = importlib.import_module("d2l.mxnet")
    d2l.npx.set_np()
    points: list[float] = []
    d2l.ProgressBoard.draw = lambda _self, _x, y, _label, every_n: points.append(float(y))
    model, data = JOBS[job](d2l)
    trainer = d2l.Trainer(max_epochs=0, gradient_clip_val=1 if job in ("gru", "transformer") else 0)
    trainer.fit(model, data)
    for trainer.epoch, _ in enumerate(sys.stdin):
        began = time.perf_counter()
        trainer.fit_epoch()
        d2l.npx.waitall()
        print(time.perf_counter() - began, statistics.mean(points), flush=True)
        points.clear()


def compare(job: str, turns: int) -> str:
    environment = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0))), **os.environ}
    commands = ([sys.executable, "-m", "mx", "exec"], [sys.executable])
    workers = [
        subprocess.Popen(
            [*command, __file__, "--serve", job],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        for command in commands
    ]

    def epoch(worker: Any) -> tuple[float, float]:
        time.sleep(0.2)  # for the other's threads to stop spinning
        os.write(worker.stdin.fileno(), b"\n")
        seconds, loss = map(float, worker.stdout.readline().split())
        return seconds, loss

    first, *later = [[epoch(worker) for worker in workers] for _ in range(turns + 1)]
    for worker in workers:
        worker.communicate()
    times = "".join(f"{1000 * statistics.median(turn[side][0] for turn in later):9.0f}" for side in (0, 1))
    ratio = statistics.median(theirs[0] / ours[0] for ours, theirs in later)
    losses = "".join(f"{first[side][1]:10.3g} to {later[-1][side][1]:<8.3g}" for side in (0, 1))
    return f"{job:18}{times}{ratio:7.2f}{losses}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"some of {', '.join(JOBS)}")
    parser.add_argument("--turns", type=int, default=9, help="epochs to time, after a first one")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.jobs[0])
        return
    print(f"{'ms per epoch':18}{'libmx':>9}{'MXNet':>9}{'ratio':>7}{'loss on libmx':>19}{'on MXNet':>19}")
    for job in options.jobs:
        print(compare(job, options.turns), flush=True)


if __name__ == "__main__":
    main()

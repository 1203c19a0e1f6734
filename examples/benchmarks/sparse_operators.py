"""Times sparse operators, beside MXNet 1.9.1 if a Python that has it is the argument."""

import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

FEATURES, BATCH, PER_ROW = 1_000_000, 1024, 40


def jobs(mx: Any) -> dict[str, Callable[[], Any]]:
    nd, random = mx.nd, np.random.default_rng(0)
    columns = np.concatenate([np.sort(random.choice(FEATURES, PER_ROW, replace=False)) for _ in range(BATCH)])
    parts = (np.ones(len(columns), "float32"), columns, np.arange(BATCH + 1) * PER_ROW)
    data = nd.sparse.csr_matrix(parts, shape=(BATCH, FEATURES))
    weight, mean, variance = (nd.ones((FEATURES, 16)) for _ in range(3))
    head, ids = nd.ones((BATCH, 16)), nd.array(columns)
    gradient = nd.dot(data, head, transpose_a=True)
    other = nd.dot(data[: BATCH // 2], head[: BATCH // 2], transpose_a=True)
    table = weight.copy()
    table.attach_grad(stype="row_sparse")

    def embedding() -> None:
        with mx.autograd.record():
            rows = nd.Embedding(ids, table, input_dim=FEATURES, output_dim=16, sparse_grad=True)
        rows.backward()

    return {
        "csr x dense": lambda: nd.dot(data, weight),
        "csr.T x dense": lambda: nd.dot(data, head, transpose_a=True),
        "row_sparse + row_sparse": lambda: gradient + other,
        "Embedding and its gradient": embedding,
        "lazy SGD": lambda: nd.sgd_update(weight, gradient, lr=0.1, out=weight),
        "lazy Adam": lambda: nd.adam_update(weight, gradient, mean, variance, lr=0.1, out=weight),
    }


def measure(package: str) -> dict[str, float]:
    """The median time of each job, in ms."""
    mx = importlib.import_module(package)
    medians = {}
    for name, job in jobs(mx).items():
        times = []
        for _ in range(40):
            began = time.perf_counter()
            job()
            mx.nd.waitall()
            times.append(time.perf_counter() - began)
        medians[name] = 1000 * float(np.median(times))
    return medians


def main() -> None:
    if sys.argv[1:] == ["--as-peer"]:
        print(json.dumps(measure("mxnet")))
        return
    peer = sys.argv[1] if sys.argv[1:] else os.environ.get("MX_REFERENCE_PYTHON")
    theirs = json.loads(subprocess.check_output([peer, __file__, "--as-peer"])) if peer else {}
    print(f"{'ms':30}{'libmx':>8}{'MXNet':>8}")
    for name, ours in measure("mx").items():
        print(f"{name:30}{ours:8.2f}{theirs.get(name, np.nan):8.2f}")


if __name__ == "__main__":
    main()

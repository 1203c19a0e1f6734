"""What MXNet 1.9.1 gives for the operator cases, stored so that values are checked without it.

Run this file to renew them. Each is found by a digest of its call, so a changed case finds none.
"""

import functools
import hashlib
import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from operator_cases import MXNET, collect
from operator_runs import draw_heads, has_gradient, run
from peer import Peer

FIXTURE = Path(__file__).parents[1] / "fixtures" / "mxnet-results.npz"
RENEW = "MX_REFERENCE_PYTHON=.venv/mxnet/bin/python python python/tests/support/mxnet_results.py"


def needs_values(case):
    return case.reference == MXNET


def needs_gradients(case):
    return has_gradient(case) and case.gradient == MXNET


def needs_results(case):
    return needs_values(case) or needs_gradients(case)


def computed_results(case, mxnet):
    """Arrays by names such as `output 0`. Of the inputs, only those that the operator has changed."""
    values, results = case.draw(), {}
    if needs_values(case):
        outputs, inputs, _ = run(case, values, library=mxnet)
        results |= {f"output {index}": array for index, array in enumerate(outputs)}
        for index, (before, after) in enumerate(zip(values, inputs, strict=True)):
            if before.tobytes() != after.tobytes():
                results[f"input {index}"] = after
    if needs_gradients(case):
        gradients = run(case, values, draw_heads(case, values), mxnet)[2]
        results |= {f"gradient {index}": array for index, array in enumerate(gradients)}
    return results


def key_of(case):
    arrays = case.draw()
    digest = hashlib.sha256(f"{case.call()} {case.is_training} {needs_values(case)}".encode())
    if needs_gradients(case):
        digest.update(bytes(spec.varies for spec in case.inputs))
        arrays += draw_heads(case, arrays)
    for array in arrays:
        digest.update(f"{array.dtype.name} {array.shape}".encode() + array.tobytes())
    return f"{case.op}-{digest.hexdigest()[:12]}"


@functools.cache
def all_stored_results():
    results = defaultdict(dict)
    with np.load(FIXTURE) as archive:
        for path, array in archive.items():
            key, name = path.split("/")
            results[key][name] = array
    return dict(results)


def stored_results(case):
    results = all_stored_results().get(key_of(case))
    assert results, f"No results of MXNet are stored for {case.call()} with these inputs. Run: {RENEW}"
    return results


def renew(mxnet):
    arrays = {
        f"{key_of(case)}/{name}": array
        for case in filter(needs_results, collect("CASES"))
        for name, array in computed_results(case, mxnet).items()
    }
    np.savez_compressed(FIXTURE, **arrays)


if __name__ == "__main__":
    peer = Peer(os.environ.get("MX_REFERENCE_PYTHON") or sys.exit(f"This needs MXNet 1.9.1. Run: {RENEW}"))
    renew(peer)
    peer.close()

"""No shape, value or attribute makes an operator crash or hang: it gives a result or an MXNetError.

Each operator's first case is spoilt in many ways. That runs in a process of its own, with a cap on
memory, which prints each attempt before making it, so that its last line names a culprit.
"""

import contextlib
import resource
import signal
import subprocess
import sys

import numpy as np

import mx
from operator_cases import collect

ODD_VALUES = (np.nan, np.inf, -1.0, 0.0, 1e30, -(2.0**31))
ODD_INTEGERS = (0, -1, -7, 7, 2**31 - 1, -(2**63), 2**63 - 1)
SECONDS_PER_ATTEMPT = 60


def spoilt_inputs(values):
    for index, value in enumerate(values):
        variants = {"no axes": np.ones((), value.dtype), "extra axis": value[None], "flat": value.ravel()}
        for axis in range(value.ndim):
            for size in (0, 1):
                variants[f"size {size} on axis {axis}"] = value.take(
                    range(min(size, value.shape[axis])), axis
                )
        if value.dtype == "float32":
            variants |= {f"all {odd}": np.full_like(value, odd) for odd in ODD_VALUES}
        for name, variant in variants.items():
            yield f"input {index}: {name}", [*values[:index], variant, *values[index + 1 :]]
    for axis in range(max((value.ndim for value in values), default=0)):
        yield (
            f"all empty on axis {axis}",
            [value.take([], axis) if axis < value.ndim else value for value in values],
        )
    for dtype in ("int8", "bool"):
        yield f"all {dtype}", [np.nan_to_num(value).clip(-9, 9).astype(dtype) for value in values]


def spoilt_attributes(case):
    for name, kind, _ in mx._registry.find_operator(case.op).arguments:
        given = case.attributes.get(name)
        if kind.startswith(("int", "long")):
            variants = ODD_INTEGERS
        elif kind.startswith(("float", "double")):
            variants = ODD_VALUES
        elif kind.startswith(("Shape", "tuple")):
            length = len(given) if isinstance(given, (tuple, list)) else 2
            variants = [(), (1,) * 9, *((odd,) * length for odd in ODD_INTEGERS)]
        else:
            continue
        for variant in variants:
            yield f"{name}={variant}", {**case.attributes, name: variant}


def attempt(case, description, values, attributes):
    print(case.op, description, flush=True)
    signal.alarm(SECONDS_PER_ATTEMPT)
    inputs = [mx.nd.array(value, dtype=value.dtype) for value in values]
    for array, spec in zip(inputs, case.inputs, strict=True):
        if spec.varies:
            array.attach_grad()
    with contextlib.suppress(mx.MXNetError):
        with mx.autograd.record(train_mode=case.is_training):
            outputs = getattr(mx.nd.op, case.op)(*inputs, **attributes)
        mx.autograd.backward(outputs)
    with contextlib.suppress(mx.MXNetError):
        mx.nd.waitall()


def sweep(names):
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    for case in {
        case.op: case for case in reversed(collect("CASES")) if not names or case.op in names
    }.values():
        for description, values in spoilt_inputs(case.draw()):
            attempt(case, description, values, case.attributes)
        for description, attributes in spoilt_attributes(case):
            attempt(case, description, case.draw(), attributes)


def test_spoilt_cases_neither_crash_nor_hang():
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True, check=False)
    attempts = done.stdout.splitlines()
    assert done.returncode == 0, f"{attempts[-1:]} ended with status {done.returncode}: {done.stderr[-1000:]}"
    assert len(attempts) > 10_000


if __name__ == "__main__":
    sweep(sys.argv[1:])

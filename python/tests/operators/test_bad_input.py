"""No shape, value or attribute makes an operator crash or hang: it gives a whole result or an MXNetError.

The table's cases are spoilt in many ways; `./dev sanitize` also sees each slip that does not crash. That
runs in a process of its own, with a cap on memory, which prints each attempt before making it, so that its
last line names a culprit. Control flow and the decoders have no cases, and are left to the fuzzers.
"""

import contextlib
import os
import re
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import mx
from internal_cases import argument_kinds, function_of, internal_cases, is_internal, loadable_names, works
from mx._abi import as_list
from operator_cases import Case, collect
from scripts import environment_with

ODD_VALUES = (np.nan, np.inf, -np.inf, -1.0, 0.0, 1000.0, 1e30, 2.0**31, -(2.0**31))
ODD_INTEGERS = (0, -1, -7, 7, 2**31 - 1, 2**62, -(2**63), 2**63 - 1)
SECONDS_PER_ATTEMPT = 60
# All attempts take minutes under a sanitizer, so its short run makes only every nth.
STRIDE = int(os.environ.get("MX_TEST_SWEEP_STRIDE", 1))
# What the standard library says when one of its own checks stands in for ours.
UNEXPLAINED = re.compile(r"std::|vector::|basic_string|map::at|bad optional")
# The C library fills new blocks with this byte, and the pool hands out no used ones.
UNWRITTEN = 0x5A
MARKED_MEMORY = {"MALLOC_PERTURB_": str(UNWRITTEN ^ 0xFF), "MX_MEMORY_CACHE_MB": "0"}

CASES = [*collect("CASES"), Case("reset_arrays", [(2, 3), (2,)]), *internal_cases()]


def odd_shapes(value):
    yield from {"no axes": np.ones((), value.dtype), "extra axis": value[None], "flat": value.ravel()}.items()
    for axis, size in enumerate(value.shape):
        for other in {0, 1, size + 1} - {size} if size else ():
            yield f"size {other} on axis {axis}", value.take(range(other), axis, mode="wrap")


def odd_values(value, is_thorough):
    if value.dtype.kind == "f":
        numbers = np.array(ODD_VALUES, "float32")
    else:
        numbers = np.array(ODD_INTEGERS).astype(value.dtype)
    for name, order in (("in order", numbers), ("reversed", numbers[::-1])):
        yield f"odd values {name}", np.resize(order, value.shape)
    for odd in numbers if is_thorough else ():
        yield f"all {odd}", np.full_like(value, odd)
        yield f"last {odd}", np.append(value.ravel()[:-1], odd)[: value.size].reshape(value.shape)
    if is_thorough:
        yield "odd integers", np.resize(ODD_INTEGERS[::-1], value.shape)


def spoilt_inputs(values, is_thorough):
    for index, value in enumerate(values):
        for name, variant in (*odd_values(value, is_thorough), *(odd_shapes(value) if is_thorough else ())):
            yield f"input {index}: {name}", [*values[:index], variant, *values[index + 1 :]]
    for axis in range(max((value.ndim for value in values), default=0)):
        for size in (0, 1):
            cut = [
                value[(slice(None),) * axis + (slice(size),)] if axis < value.ndim else value
                for value in values
            ]
            yield f"all of size {size} on axis {axis}", cut
    for dtype in ("int8", "bool", "int64") if is_thorough else ():
        yield f"all {dtype}", [np.nan_to_num(value).clip(-9, 9).astype(dtype) for value in values]


def spoilt_attributes(case, is_thorough):
    for name, kind in argument_kinds(case).items():
        given = case.attributes.get(name)
        if not is_thorough and given is None:
            continue
        if kind.startswith(("int", "long")):
            variants = ODD_INTEGERS
        elif kind.startswith(("float", "double")):
            variants = ODD_VALUES
        elif kind.startswith(("Shape", "tuple")):
            length = len(given) if isinstance(given, (tuple, list)) else 2
            odds = ODD_VALUES if "float" in kind or "double" in kind else ODD_INTEGERS
            variants = [(), (1,) * 9, (1,) * 40, *((odd,) * length for odd in odds)]
        else:
            continue
        for variant in variants:
            yield f"{name}={variant}", {**case.attributes, name: variant}


def holds_unwritten_memory(array):
    return bytes([UNWRITTEN] * 4) in array.asnumpy().tobytes()


def check_written(results):
    for result in results:
        if result is not None and result.size < 100_000:
            assert not holds_unwritten_memory(result)


def eagerly(case, inputs, attributes):
    for array, spec in zip(inputs, case.inputs, strict=True):
        if spec.varies:
            array.attach_grad()
    with mx.autograd.record(train_mode=case.is_training):
        outputs = function_of(mx.nd, case.op)(*inputs, **attributes)
    check_written(as_list(outputs))
    mx.autograd.backward(outputs)
    check_written(array.grad for array in inputs)


def compiled(case, inputs, attributes):
    arrays = {f"input{index}": array for index, array in enumerate(inputs)}
    symbol = function_of(mx.sym, case.op)(*map(mx.sym.var, arrays), name="layer", **attributes)
    check_written(mx.bind(symbol, args=arrays, aux_states=arrays, grad_req="null").forward())


def as_sparse(storage):
    def run(case, inputs, attributes):
        eagerly(case, [inputs[0].tostype(storage), *inputs[1:]], attributes)

    return run


@contextlib.contextmanager
def explained_failure():
    try:
        yield
    except mx.MXNetError as error:
        if UNEXPLAINED.search(str(error)):
            raise


def sweep(case, number):
    """`number` counts the cases of one operator."""
    is_thorough = number == 0
    ways = {"eager": eagerly, "compiled": compiled}
    values = case.draw()
    if is_thorough and values and values[0].ndim == 2:
        ways |= {storage: as_sparse(storage) for storage in ("csr", "row_sparse")}
    attempts = [(name, spoilt, case.attributes) for name, spoilt in spoilt_inputs(values, is_thorough)]
    attempts += [(name, values, spoilt) for name, spoilt in spoilt_attributes(case, is_thorough)]
    for description, arrays, attributes in attempts[number % STRIDE :: STRIDE]:
        # A compiled operator has the same kernels, so only its shapes are news.
        for name, way in ways.items():
            if way is compiled and "size" not in description:
                continue
            print(case.op, case.attributes, name, description, flush=True)
            signal.alarm(SECONDS_PER_ATTEMPT)
            with explained_failure():
                way(case, [mx.nd.array(array, dtype=array.dtype) for array in arrays], attributes)
            with explained_failure():
                mx.nd.waitall()


def main(names):
    # A sanitizer reserves far more than this, and its runner caps single blocks instead.
    if "MX_TEST_LARGEST_BLOCK" not in os.environ:
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        assert holds_unwritten_memory(mx.nd.empty(3))
    for name in names:
        for number, case in enumerate(case for case in CASES if case.op == name):
            sweep(case, number)


def test_internal_operators_have_working_cases():
    internal = [case for case in CASES if is_internal(case.op)]
    assert [case.op for case in internal if not works(case)] == []
    # These take a subgraph or a file, and no arrays to spoil.
    covered = {case.op for case in internal} | {"_internal_call", "_internal_image_snapshot"}
    assert covered == loadable_names()


def sweep_in_a_child(names):
    """The attempts and the faults. After a fault, a new child goes on with the next operator."""
    attempts, faults = [], []
    environment = environment_with(**MARKED_MEMORY, MXNET_STORAGE_FALLBACK_LOG_VERBOSE="0")
    while names:
        done = subprocess.run(
            [sys.executable, __file__, *names], capture_output=True, text=True, env=environment
        )
        attempts += done.stdout.splitlines()
        if done.returncode == 0:
            break
        faults.append(f"{attempts[-1]} ended with status {done.returncode}:\n{done.stderr[:1500]}")
        names = names[names.index(attempts[-1].split()[0]) + 1 :]
    return attempts, faults


def test_spoilt_cases_neither_crash_nor_hang():
    names = sorted({case.op for case in CASES})
    with ThreadPoolExecutor(2) as pool:
        halves = list(pool.map(sweep_in_a_child, (names[::2], names[1::2])))
    faults = [fault for _, found in halves for fault in found]
    assert not faults, "\n".join(faults)
    assert sum(len(attempts) for attempts, _ in halves) > 50_000 / STRIDE


if __name__ == "__main__":
    main(sys.argv[1:])

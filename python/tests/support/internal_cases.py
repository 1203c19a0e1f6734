"""Cases for the operators that libmx's own gradients and passes use, since a file may name those too.

Most are read from the plans of executors for the table's cases.
"""

import re

import numpy as np

import mx
from mx._registry import is_internal
from operator_cases import Case, collect, given, integers, uniform
from pictures import encoded, picture

CASES_PER_OPERATOR = 3
STEP = re.compile(r"^\t.*?: (\w+)(?:\((.*)\))?((?: arena\+\d+| slot\d+)*) -> (.*)$", re.MULTILINE)
RESULT = re.compile(r"(\S+) (\w+) \(([\d, ]*)\)")
SETTING = re.compile(r"(\w+)=(\([^)]*\)|[^,]*)")

WINDOW = {
    "kernel": (2, 2),
    "stride": (1, 1),
    "dilate": (1, 1),
    "pad": (0, 0),
    "image": (4, 4),
    "positions": (3, 3),
}
CONVOLUTION = WINDOW | {"batch": 1, "channels": 2, "filters": 4, "groups": 2, "has_bias": 1}
CELL = [(3, 2, 4), (4, 4), (4,), (0, 4), (2, 4), (2, 0), given([3, 2])]
ROWS = {"whole": (1, 5, 3), "layout": (1, 2, 1), "shape": (5, 3)}
PNG = np.frombuffer(encoded(picture(4, 5)), "uint8")
# These do not show in a plan with the shapes of their inputs.
WRITTEN = [
    Case("_backward_recurrence", [*CELL, (3, 2, 8), (3, 2, 4), (2, 4), (2, 0)], {"mode": "rnn_tanh"}),
    Case("_backward_stored", [(2, 3)]),
    Case("_internal_add_rows", [(2, 3), integers((2,), 0, 5)], ROWS),
    Case("_internal_batch_norm", [(2, 4, 3), *[(3,)] * 4], is_training=True),
    Case("_internal_cast_result", [(2, 3)], {"dtype": "int8"}),
    Case("_internal_convolve", [(1, 4, 4, 2), (4, 1, 2, 2), (4,)], CONVOLUTION),
    Case("_internal_convolve_to_data", [(1, 3, 3, 4), (4, 1, 2, 2), (2,)], CONVOLUTION),
    Case("_internal_decode_image", [given(PNG, dtype="uint8")], {"shape": (4, 5, 3)}),
    Case("_internal_dense", [(2, 3), (4, 3), (4,), (2, 4)], {"has_bias": 1, "has_residual": 1}),
    Case("_internal_first", [(2, 3), (2,)]),
    Case("_internal_layer_norm", [(2, 3), (3,), (3,)]),
    Case("_internal_mixed_scale_shift", [(2, 3), (3,), (3,)]),
    Case("_internal_mixed_times_standardized", [(2, 3), (2, 3), (2, 1), (2, 1)]),
    Case("_internal_narrow_l2_normalization", [(2, 3, 4)], {"mode": "channel"}),
    Case("_internal_narrow_lrn", [(2, 3, 4)], {"nsize": 3}),
    Case("_internal_recurrence", CELL, {"mode": "rnn_tanh"}),
    Case("_internal_reshape", [(2, 3)], {"shape": (3, 2)}),
    Case("_internal_sample_points", [(1, 2, 3, 4), (1, 5), (1, 5)]),
    Case("_internal_spread_points", [(1, 2, 5), (1, 5), (1, 5)], {"plane": (3, 4)}),
    Case("_internal_take_at_maxima", [(1, 4, 4, 2), (1, 4, 4, 2), (1, 3, 3, 2)], WINDOW),
    Case("_internal_write_channels", [(2, 3), (2, 5)], {"target_first": 1}),
    Case("_internal_zeros_like", [(2, 3)]),
]


def parsed(text):
    numbers = re.findall(r"-?\d+", text)
    if re.fullmatch(r"\([-\d, ]*\)", text):
        return tuple(map(int, numbers))
    return int(text) if numbers == [text] else text


def spec_for(dtype, shape):
    return uniform(shape, 0, 1, dtype=dtype) if dtype.startswith("float") else integers(shape, 0, 1, dtype)


def steps_of(case):
    """The plan names only the types of results, so a step whose input is a view gets a wrong shape."""
    values = case.draw()
    variables = [mx.sym.var(f"x{n}", shape=each.shape, dtype=each.dtype) for n, each in enumerate(values)]
    symbol = getattr(mx.sym.op, case.op)(*variables, **case.attributes, name="y")
    requests = {f"x{n}": "write" for n, spec in enumerate(case.inputs) if spec.varies and case.gradient}
    executor = mx.simple_bind(symbol, grad_req=requests)
    slots = [*executor.arg_arrays, *executor.aux_arrays, *executor.outputs]
    types = {f"slot{n}": (np.dtype(each.dtype).name, each.shape) for n, each in enumerate(slots)}
    for op, settings, inputs, results in STEP.findall(executor.debug_str()):
        if is_internal(op) and set(inputs.split()) <= types.keys():
            attributes = {key: parsed(value) for key, value in SETTING.findall(settings)}
            yield Case(op, [spec_for(*types[place]) for place in inputs.split()], attributes)
        types |= {place: (dtype, parsed(f"({shape})")) for place, dtype, shape in RESULT.findall(results)}


def works(case):
    try:
        getattr(mx.nd.op, case.op)(*(mx.nd.array(a, dtype=a.dtype) for a in case.draw()), **case.attributes)
        mx.nd.waitall()
    except mx.MXNetError:
        return False
    return True


def internal_cases():
    found = {}
    for public in collect("CASES"):
        if any(value.size > 4096 for value in public.draw()):
            continue
        try:
            steps = list(steps_of(public))
        except mx.MXNetError:
            continue
        for case in steps:
            kept = found.setdefault(case.op, [])
            is_new = all(other.attributes != case.attributes for other in kept)
            if len(kept) < CASES_PER_OPERATOR and is_new and works(case):
                kept.append(case)
    return [case for cases in found.values() for case in cases] + WRITTEN

"""Runs an operator case eagerly, on libmx or on MXNet."""

import numpy as np

import mx


def varying(case):
    return [index for index, spec in enumerate(case.inputs) if spec.varies]


def has_gradient(case):
    return case.gradient is not None and bool(varying(case))


def run_eagerly(mx, op, values, attributes, is_training, heads=None, variables=()):
    """The outputs, the inputs afterwards and the gradients, on either library."""
    mx.random.seed(7)
    inputs = [mx.nd.array(value, dtype=value.dtype) for value in values]
    for index in variables:
        inputs[index].attach_grad()
    function = getattr(mx.nd._internal if op.startswith("_") else mx.nd.op, op, None)
    for prefix in ("contrib", "linalg", "image"):
        if function is None and op.startswith(f"_{prefix}_"):
            function = getattr(getattr(mx.nd, prefix), op[len(prefix) + 2 :])
    with (mx.autograd.record if variables else mx.autograd.pause)(train_mode=is_training):
        outputs = function(*inputs, **attributes)
    outputs = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
    if variables:
        mx.autograd.backward(
            outputs, [mx.nd.array(head, dtype=head.dtype) for head in heads], train_mode=is_training
        )
    gradients = [inputs[index].grad for index in variables]
    return [[array.asnumpy() for array in group] for group in (outputs, inputs, gradients)]


def run(case, values, heads=None, library=lambda function, *arguments: function(mx, *arguments)):
    variables = () if heads is None else varying(case)
    return library(run_eagerly, case.op, values, case.attributes, case.is_training, heads, variables)


def draw_like(case, purpose, arrays):
    random = case.random(purpose)
    drawn = []
    for array in arrays:
        values = random.uniform(0.5, 1.5, array.shape) * random.choice([-1, 1], array.shape)
        drawn.append(
            np.asarray(values if array.dtype.kind == "f" else np.abs(values), "float32").astype(array.dtype)
        )
    return drawn


def draw_heads(case, values):
    """A head gradient for each output."""
    return draw_like(case, "heads", run(case, values)[0])

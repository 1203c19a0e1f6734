"""Every check of every row in the table of operator cases."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import mx
from mxnet_results import (
    RENEW,
    all_stored_results,
    computed_results,
    key_of,
    needs_gradients,
    needs_results,
    needs_values,
    stored_results,
)
from operator_cases import FINITE_DIFFERENCES, FLOATS, Case, collect
from operator_runs import draw_heads, draw_like, has_gradient, run, run_eagerly, varying

CASES = collect("CASES")
BAD = collect("BAD")


def numbered(rows):
    counts = Counter()
    names = {}
    for row in rows:
        names[id(row)] = f"{row.op}-{counts[row.op]}"
        counts[row.op] += 1
    return names


NAMES = numbered(CASES) | numbered(BAD)


def each(rows, condition=lambda _row: True):
    return pytest.mark.parametrize(
        "case", [row for row in rows if condition(row)], ids=lambda row: NAMES[id(row)]
    )


def as_arrays(result):
    return [np.asarray(part) for part in (result if isinstance(result, (list, tuple)) else [result])]


def assert_all_close(actual, expected, tolerance):
    assert [array.shape for array in actual] == [array.shape for array in expected]
    for got, want in zip(actual, expected, strict=True):
        want = want.astype("float64")
        scale = np.abs(want[np.isfinite(want)]).max(initial=1e-2)
        np.testing.assert_allclose(got.astype("float64"), want, rtol=0, atol=tolerance * scale)


@each(CASES, lambda case: callable(case.reference) and not case.is_random)
def test_values_match_numpy(case):
    expected = as_arrays(case.reference(*case.draw("float64")))
    assert_all_close(run(case, case.draw("float32"))[0], expected, case.tolerance)
    assert_all_close(run(case, case.draw("float64"))[0], expected, case.tolerance / 10)


def stored(case, kind):
    return [array for name, array in stored_results(case).items() if name.startswith(kind)]


@each(CASES, needs_results)
def test_the_stored_results_are_mxnets(case, mxnet):
    kept, computed = stored_results(case), computed_results(case, mxnet)
    assert [(name, kept[name].dtype) for name in kept] == [(name, computed[name].dtype) for name in computed]
    # MXNet's rounding depends on the CPU.
    assert_all_close(kept.values(), computed.values(), case.tolerance)


def test_every_stored_result_has_its_case():
    keys = {key_of(case) for case in CASES if needs_results(case)}
    assert all_stored_results().keys() - keys == set(), f"Run: {RENEW}"


@pytest.mark.parametrize(
    "change", [{"inputs": [(7, 1)]}, {"attributes": {"a_min": 0, "a_max": 9}}, {"is_training": True}]
)
def test_a_changed_case_asks_for_new_results(change):
    case = next(case for case in CASES if case.op == "clip" and needs_results(case))
    assert stored_results(case)
    with pytest.raises(AssertionError, match=r"Run: .*mxnet_results\.py"):
        stored_results(replace(case, **change))


@each(CASES, needs_values)
def test_values_match_mxnet(case):
    expected_outputs, results = stored(case, "output"), stored_results(case)
    expected_inputs = [results.get(f"input {index}", value) for index, value in enumerate(case.draw())]
    outputs, inputs, _ = run(case, case.draw())
    assert [array.dtype for array in outputs] == [array.dtype for array in expected_outputs]
    assert_all_close(outputs, expected_outputs, case.tolerance)
    assert_all_close(run(case, case.draw("float64"))[0], expected_outputs, case.tolerance)
    # MXNet updates running statistics in its backward pass, and libmx in the forward pass.
    if not case.is_training:
        assert_all_close(inputs, expected_inputs, case.tolerance)


@each(CASES, lambda case: case.is_random)
def test_random_values(case):
    outputs = run(case, case.draw())[0]
    case.reference(*outputs, *case.draw())
    assert_all_close(run(case, case.draw())[0], outputs, 0)


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(case, dtype, id=f"{NAMES[id(case)]}-{dtype}")
        for case in CASES
        if case.inputs
        for dtype in case.dtypes
    ],
)
def test_other_dtypes(case, dtype):
    if dtype not in FLOATS:
        values = case.draw(dtype)
        outputs = run(case, values)[0]
        expected = as_arrays(
            case.reference(*(value.astype("int64") if value.dtype == dtype else value for value in values))
        )
        for got, want in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(got, np.trunc(want).astype("int64").astype(got.dtype))
        return
    # The same rounded inputs go through float32 and through the narrow type.
    narrow = [
        mx.nd.array(value, dtype=spec.dtype or dtype)
        for value, spec in zip(case.draw(), case.inputs, strict=True)
    ]
    expected = run(
        case,
        [np.asarray(array, spec.dtype or "float32") for array, spec in zip(narrow, case.inputs, strict=True)],
    )[0]
    outputs = run(case, [array.asnumpy() for array in narrow])[0]
    widened = [np.asarray(mx.nd.array(output, dtype=output.dtype), "float64") for output in outputs]
    assert_all_close(widened, expected, 1e-2 if dtype == "float16" else 8e-2)


def assert_is_derivative(case, function, values, gradients, purpose):
    """Along a random direction for each input, central differences of `function` match `gradients`."""
    step = 1e-6
    for index, gradient, direction in zip(
        varying(case), gradients, draw_like(case, purpose, gradients), strict=True
    ):
        ahead, behind = (
            [*values[:index], values[index] + sign * step * direction, *values[index + 1 :]]
            for sign in (1, -1)
        )
        slope = (function(ahead) - function(behind)) / (2 * step)
        size = np.abs(gradient * direction).sum()
        assert np.sum(gradient * direction) == pytest.approx(slope, abs=1e-6 * (1 + size)), f"input {index}"


def weighted_sum(arrays, weights):
    return sum(
        np.sum(array.astype("float64") * weight) for array, weight in zip(arrays, weights, strict=True)
    )


@each(CASES, lambda case: has_gradient(case) and case.gradient == FINITE_DIFFERENCES)
def test_first_derivative(case):
    values = case.draw("float64")
    heads = draw_heads(case, values)
    gradients = run(case, values, heads)[2]
    assert_is_derivative(
        case, lambda moved: weighted_sum(run(case, moved)[0], heads), values, gradients, "first"
    )
    # float32 may take other kernels.
    single = case.draw("float32")
    assert_all_close(run(case, single, draw_heads(case, single))[2], gradients, 10 * case.tolerance)


def second_derivatives(case, values, heads, weights):
    """The derivatives of the gradients' weighted sum, for the inputs and then for the head gradients."""
    mx.random.seed(7)
    inputs = [mx.nd.array(value, dtype=value.dtype) for value in values]
    variables = [inputs[index] for index in varying(case)]
    head_arrays = [mx.nd.array(head, dtype=head.dtype) for head in heads]
    for array in variables + head_arrays:
        array.attach_grad()
    with mx.autograd.record(train_mode=case.is_training):
        outputs = getattr(mx.nd.op, case.op)(*inputs, **case.attributes)
        gradients = mx.autograd.grad(outputs, variables, head_arrays, create_graph=True)
    mx.autograd.backward(gradients, [mx.nd.array(weight, dtype=weight.dtype) for weight in weights])
    return [array.grad.asnumpy() for array in variables], [array.grad.asnumpy() for array in head_arrays]


@each(CASES, lambda case: has_gradient(case) and case.gradient == FINITE_DIFFERENCES)
def test_second_derivative(case):
    values = case.draw("float64")
    heads = draw_heads(case, values)
    gradients = run(case, values, heads)[2]
    weights = draw_like(case, "weights", gradients)
    if not case.has_second_derivative:
        with pytest.raises(mx.MXNetError, match="has no gradient"):
            second_derivatives(case, values, heads, weights)
        return
    for_inputs, for_heads = second_derivatives(case, values, heads, weights)
    assert_is_derivative(
        case, lambda moved: weighted_sum(run(case, moved, heads)[2], weights), values, for_inputs, "second"
    )
    # Gradients are linear in the head gradients.
    assert weighted_sum(for_heads, heads) == pytest.approx(
        weighted_sum(gradients, weights), rel=1e-6, abs=1e-9
    )


@each(CASES, needs_gradients)
def test_gradient_matches_mxnet(case):
    values = case.draw()
    heads = draw_heads(case, values)
    assert_all_close(run(case, values, heads)[2], stored(case, "gradient"), case.tolerance)


@each(CASES, lambda case: has_gradient(case) and callable(case.gradient))
def test_gradient_matches_numpy(case):
    values = case.draw()
    heads = draw_heads(case, values)
    assert_all_close(run(case, values, heads)[2], as_arrays(case.gradient(*heads, *values)), case.tolerance)


def bind(case, values, request):
    names = [f"input{index}" for index in range(len(values))]
    symbol = getattr(mx.sym.op, case.op)(*map(mx.sym.var, names), name="layer", **case.attributes)
    symbol = mx.sym.load_json(symbol.tojson(remove_amp_cast=False))
    arrays = {name: mx.nd.array(value, dtype=value.dtype) for name, value in zip(names, values, strict=True)}
    wanted = [names[index] for index in varying(case)] if request != "null" else []
    gradients = {name: mx.nd.ones(arrays[name].shape, dtype=arrays[name].dtype) for name in wanted}
    return (
        mx.bind(symbol, args=arrays, args_grad=gradients, aux_states=arrays, grad_req=request),
        arrays,
        gradients,
    )


@each(CASES)
def test_compiled_matches_eager(case):
    outputs, inputs, _ = run(case, case.draw())
    executor, arrays, _ = bind(case, case.draw(), "null")
    compiled = [output.asnumpy() for output in executor.forward(case.is_training)]
    assert [(array.shape, array.dtype) for array in compiled] == [
        (array.shape, array.dtype) for array in outputs
    ]
    if case.is_random:
        case.reference(*compiled, *case.draw())
        return
    assert_all_close(compiled, outputs, case.tolerance)
    assert_all_close([array.asnumpy() for array in arrays.values()], inputs, case.tolerance)


@each(CASES, has_gradient)
def test_compiled_gradients_write_and_add(case):
    heads = draw_heads(case, case.draw())
    results = {}
    for request in ("write", "add"):
        executor, _, gradients = bind(case, case.draw(), request)
        mx.random.seed(7)
        executor.forward(case.is_training)
        for _ in range(2):
            executor.backward([mx.nd.array(head, dtype=head.dtype) for head in heads])
        results[request] = [gradient.asnumpy() for gradient in gradients.values()]
    assert_all_close(results["add"], [1 + 2 * gradient for gradient in results["write"]], case.tolerance)
    if not case.is_random:
        assert_all_close(results["write"], run(case, case.draw(), heads)[2], 10 * case.tolerance)


@each(BAD)
def test_bad_use_is_refused(case):
    values = Case(case.op, case.inputs, case.attributes).draw()
    with pytest.raises(mx.MXNetError, match=case.message) as caught:
        run_eagerly(mx, case.op, values, case.attributes, False)
    assert case.op in str(caught.value)


@each({case.op: case for case in CASES}.values())
def test_unknown_attribute_and_missing_input_are_refused(case):
    if mx._registry.find_operator(case.op).attributes:
        with pytest.raises(mx.MXNetError, match="no attribute 'colour'"):
            run_eagerly(mx, case.op, case.draw(), {**case.attributes, "colour": "red"}, False)
    if case.inputs:
        with pytest.raises(mx.MXNetError, match=case.op):
            run_eagerly(mx, case.op, [], case.attributes, False)

"""Each row of the table of operator cases is refused, or written as a valid file that means the same."""

import re

import numpy as np
import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

import mx
from onnx_files import run_in_onnxruntime
from operator_cases import Case, collect, given

CASES = [case for case in collect("CASES") if not case.is_random and not case.is_training]
TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "int32": 1e-4, "uint8": 1e-4, "bool": 1e-4}
#: Where libmx gives zeros, ONNX Runtime stops with these.
STRICTER = "Integer division by zero|roi_batch_id >= 0"


def inputs_for(case, dtype):
    values = case.draw("int32" if dtype == "bool" else dtype)
    if dtype == "bool":
        values = [
            value if spec.dtype else value % 2 > 0 for value, spec in zip(values, case.inputs, strict=True)
        ]
    return {f"x{index}": value for index, value in enumerate(values)}


def model_of(case, inputs):
    """Runtimes optimise only what lies inside a graph, so the layer gets neighbours."""
    operands = [mx.sym.var(name, dtype=value.dtype) for name, value in inputs.items()]
    function = getattr(mx.sym._internal if case.op.startswith("_") else mx.sym.op, case.op)
    layer = function(*(x.flip(0).flip(0) for x in operands), **case.attributes)
    return mx.Model.from_symbol(mx.sym.Group([mx.sym.stack(y, y) for y in layer]), inputs=list(inputs))


def assert_same(found, expected, tolerance):
    assert [(array.shape, array.dtype) for array in found] == [
        (array.shape, array.dtype) for array in expected
    ]
    for got, want in zip(found, expected, strict=True):
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
            continue
        scale = np.abs(want[np.isfinite(want)], dtype="d").max(initial=1e-2)
        np.testing.assert_allclose(got.astype("d"), want.astype("d"), rtol=0, atol=tolerance * scale)


def is_ordinary(values):
    """ONNX leaves open what reductions do with NaN, and what overflows on the way."""
    return bool((np.abs(values.astype("d")) < 80).all())


def check_in_onnxruntime(path, inputs, expected, tolerance):
    used = {value.name: inputs[value.name] for value in onnx.load(path).graph.input}
    try:
        found = run_in_onnxruntime(path, used)
    except runtime_errors.NotImplemented:
        return
    except (runtime_errors.Fail, runtime_errors.RuntimeException) as error:
        if not re.search(STRICTER, str(error)):
            raise
        return
    assert_same(found, expected, tolerance)


def check_case(case, dtype, path):
    """Returns whether it was written."""
    inputs = inputs_for(case, dtype)
    try:
        model = model_of(case, inputs)
        expected = model(**inputs)
        model.save(path, {name: value.shape for name, value in inputs.items()})
    except mx.MXNetError:
        return False
    onnx.checker.check_model(path, full_check=True)
    written = mx.Model(path)
    assert_same(written(**{name: inputs[name] for name in written.inputs}), expected, TOLERANCES[dtype])
    if not inputs or is_ordinary(inputs["x0"]):
        check_in_onnxruntime(path, inputs, expected, TOLERANCES[dtype])
    return True


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, where drawn values overflow a dtype
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_written_files_give_the_same_results(dtype, tmp_path):
    written = set()
    for case in CASES:
        try:
            if check_case(case, dtype, tmp_path / "case.onnx"):
                written.add(case.op)
        except Exception as error:
            raise AssertionError(case.call()) from error
    assert {"slice", "max", "floor", "argsort", "_np_reshape", "_npi_pad", "_rminus_scalar"} <= written


@pytest.mark.parametrize(
    ("dtype", "op", "attributes"),
    [
        ("int32", "_rminus_scalar", {"scalar": 2.5}),
        ("int32", "_div_scalar", {"scalar": 2, "is_int": False}),
        ("int32", "_lesser_scalar", {"scalar": np.inf}),
        ("int32", "clip", {"a_min": 2, "a_max": np.inf}),
        ("int64", "_plus_scalar", {"scalar": 2**60 + 1}),
        ("uint8", "_greater_scalar", {"scalar": -1}),
        ("uint8", "_minimum_scalar", {"scalar": 300}),
        ("uint8", "clip", {"a_min": -1, "a_max": 300}),
        ("float16", "_rdiv_scalar", {"scalar": 70000}),
        ("float32", "_hypot_scalar", {"scalar": 1e30}),
        ("float32", "slice", {"begin": (None,), "end": (None,), "step": (2,)}),
        ("float32", "slice", {"begin": (-9,), "end": (None,), "step": (-1,)}),
    ],
)
def test_attributes_keep_their_meaning(dtype, op, attributes, tmp_path):
    assert check_case(
        Case(op, [given([2, 3, 7, 70], dtype=dtype)], attributes), "float32", tmp_path / "a.onnx"
    )

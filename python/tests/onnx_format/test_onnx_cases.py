"""The standard's own cases for its operators."""

import contextlib
import copy
import os
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import mx

DTYPES = set(map(np.dtype, ("float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool")))
#: The starts of the names of the cases that may be refused. None may be wrong.
REFUSED = tuple(
    f"test_{start}"
    for start in [
        "adagrad",
        "adam",
        "affine_grid",
        "ai_onnx_ml",
        "basic_deform_conv",
        "bitcast",
        "bitshift",
        "causal_conv",
        "center_crop_pad",
        "col2im",
        "constant_pad_negative",
        "cumprod",
        "deform_conv",
        "dequantizepacked",
        "dft_irfft",
        "flexattention",
        "gridsample_bicubic",
        "gridsample_volumetric",
        "groupedmatmul",
        "image_decoder",
        "linear_attention",
        "logcumsumexp",
        "maxunpool",
        "melweightmatrix",
        "momentum",
        "nesterov_momentum",
        "not_",
        "optional",
        "pack_",
        "resize_tf_crop",
        "roialign_mode_max",
        "scan_sum",
        "scatter_elements_mean",
        "scatter_elements_with_reduction",
        "scatternd_m",
        "tfidfvectorizer",
        "unpack_",
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    ]
)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = collect_testcases(None)
    return [
        case
        for case in every
        if all(getattr(value, "dtype", None) in DTYPES for values in case.data_sets[0] for value in values)
        and not any(word in case.name for word in ("bernoulli", "training_dropout"))  # they are random
    ]


def is_right(model, case):
    inputs, expected = case.data_sets[0]
    found = model(*inputs)
    tolerances = max(case.rtol, 1e-3), max(case.atol, 1e-5)
    return len(found) == len(expected) and all(
        (got.shape, got.dtype) == (want.shape, want.dtype)
        and np.allclose(got, want, *tolerances, equal_nan=True)
        for got, want in zip(found, expected, strict=True)
    )


def test_each_case_is_right_or_known_to_be_refused(cases, tmp_path):
    faults = {}
    for case in cases:
        onnx.save(case.model, tmp_path / "case.onnx")
        try:
            if not is_right(mx.Model(tmp_path / "case.onnx"), case):
                faults[case.name] = "wrong"
        except mx.MXNetError as error:
            if not case.name.startswith(REFUSED):
                faults[case.name] = str(error)
    assert len(cases) > 1800
    assert faults == {}


@pytest.mark.parametrize("name", ["copy.onnx", "checkpoint"])
def test_a_case_is_still_right_after_saving(cases, tmp_path, name):
    chosen = [case for case in cases if not case.name.startswith(REFUSED)][
        :: 5 if name == "checkpoint" else 3
    ]
    for case in chosen:
        onnx.save(case.model, tmp_path / "case.onnx")
        mx.Model(tmp_path / "case.onnx").save(tmp_path / name)
        if name == "copy.onnx" and "group_normalization" not in case.name:  # whose opset 18 is withdrawn
            onnx.checker.check_model(tmp_path / name)
        assert is_right(mx.Model(tmp_path / name), case), case.name


#: Sizes in between would be valid, and take long.
ODD_NUMBERS = (-(2**63), -(2**31), -7, -1, 0, 1, 2, 5, 33, 2**62, 2**63 - 1)


def spoil(model, inputs, random):
    """Changes one attribute or one input, whose shape the model then no longer fixes."""
    node, number = model.graph.node[0], int(random.choice(ODD_NUMBERS))
    attributes = [each for each in node.attribute if each.type in (each.INT, each.INTS)]
    if attributes and random.random() < 0.35:
        attribute = attributes[random.integers(len(attributes))]
        attribute.i = number
        attribute.ints[:] = [number] * (len(attribute.ints) + random.integers(-1, 2) if attribute.ints else 0)
        return
    index = random.integers(len(inputs))
    value, info = np.array(inputs[index]), model.graph.input[index].type.tensor_type
    odd = value.copy()
    odd.flat[-1:] = np.array(number).astype(value.dtype)
    emptied = np.zeros([size * int(random.random() < 0.5) for size in value.shape], value.dtype)
    others = (
        value[None],
        value.ravel(),
        np.resize(value, ()),
        emptied,
        value.T,
        value.astype(random.choice(["f", "i8", "?"])),
    )
    inputs[index] = [odd, odd, odd, *others][random.integers(9)]
    info.ClearField("shape")
    info.elem_type = onnx.helper.np_dtype_to_tensor_dtype(inputs[index].dtype)


def test_no_attribute_or_input_makes_an_operator_crash(cases, tmp_path):
    random, results = np.random.default_rng(0), 0
    single = [case for case in cases if len(case.model.graph.node) == 1 and case.data_sets[0][0]]
    chosen = (2 * single)[:: int(os.environ.get("MX_TEST_SWEEP_STRIDE", "1"))]
    for case in chosen:
        model, inputs = copy.deepcopy(case.model), list(case.data_sets[0][0])
        with np.errstate(all="ignore"):
            spoil(model, inputs, random)
        onnx.save(model, tmp_path / "case.onnx")
        with contextlib.suppress(mx.MXNetError):
            results += len(mx.Model(tmp_path / "case.onnx")(*inputs)) > 0
    with contextlib.suppress(mx.MXNetError):
        mx.nd.waitall()
    assert len(chosen) / 5 < results < len(chosen)

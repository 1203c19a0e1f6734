"""The standard's own cases for its operators."""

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
    for start in """
    adagrad adam affine_grid ai_onnx_ml basic_deform_conv bitcast bitshift causal_conv center_crop_pad col2im
    constant_pad_negative cumprod deform_conv dequantizepacked dft_irfft flexattention gridsample_bicubic
    gridsample_volumetric groupedmatmul image_decoder linear_attention logcumsumexp maxunpool melweightmatrix momentum
    nesterov_momentum not_ optional pack_ resize_tf_crop roialign_mode_max scan_sum scatter_elements_mean
    scatter_elements_with_reduction scatternd_m tfidfvectorizer unpack_
    averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True
    """.split()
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
    assert len(cases) > 1800 and faults == {}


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

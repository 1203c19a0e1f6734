"""Resizing and pooling of regions, where the layout or the number of threads could change a result."""

import os
import subprocess
import sys

import numpy as np
import pytest

import mx
from operator_cases import collect
from operator_runs import run_eagerly


def test_resizing_between_convolutions_matches_eager():
    def network(library, data, weight):
        def convolve(x):
            return library.Convolution(x, weight, kernel=(3, 3), num_filter=8, no_bias=True)

        x = convolve(library.UpSampling(convolve(data), scale=2, sample_type="nearest"))
        x = convolve(library.contrib.BilinearResize2D(x, height=13, width=9))
        return convolve(library.contrib.AdaptiveAvgPooling2D(x, output_size=(4, 5)))

    random = np.random.default_rng(0)
    arrays = {
        "data": mx.nd.array(random.normal(size=(2, 8, 6, 7))),
        "weight": mx.nd.array(random.normal(0, 0.1, (8, 8, 3, 3))),
    }
    compiled = mx.bind(network(mx.sym, *map(mx.sym.var, arrays)), args=arrays).forward()[0]
    np.testing.assert_allclose(compiled.asnumpy(), network(mx.nd, *arrays.values()).asnumpy(), atol=1e-5)


DIGEST_OF_GRADIENTS = """
import hashlib
import mx

mx.random.seed(3)
data = mx.nd.random.normal(shape=(2, 75, 20, 30))
grid = mx.nd.random.uniform(-1, 1, (2, 2, 25, 25))
rois = mx.nd.random.uniform(0, 2, (60, 5)) * mx.nd.array([1, 5, 5, 15, 10])
data.attach_grad()
with mx.autograd.record():
    results = [
        mx.nd.contrib.ROIAlign(data, rois, (7, 7), 1),
        mx.nd.contrib.BilinearResize2D(data, height=33, width=47),
        mx.nd.BilinearSampler(data, grid),
    ]
mx.autograd.backward(results, results)
print(hashlib.sha256(b"".join(array.asnumpy().tobytes() for array in [*results, data.grad])).hexdigest())
"""


def test_results_do_not_depend_on_threads():
    command = [sys.executable, "-c", DIGEST_OF_GRADIENTS]
    digests = [subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": n}) for n in "123"]
    assert len(digests[0].strip()) == 64
    assert digests == digests[:1] * 3


@pytest.mark.parametrize(("dtype", "value"), [("float64", 1e300), ("float64", 1 / 3), ("int32", 2**31 - 1)])
def test_images_of_wide_dtypes_keep_their_digits(dtype, value):
    image = mx.nd.full((1, 1, 1), value, dtype=dtype)
    for larger in (
        mx.nd.image.resize(image, size=(2, 1), interp=0),
        mx.image.copyMakeBorder(image, 0, 0, 0, 1, value=value),
    ):
        assert larger.asnumpy().ravel().tolist() == [value, value]


def test_a_point_on_the_last_row_has_no_slope_towards_the_next_image():
    images = mx.nd.array([1, 100]).reshape(2, 1, 1, 1).broadcast_to((2, 1, 2, 2))
    shifts = mx.nd.zeros((1, 2, 1, 1))
    shifts.attach_grad()
    sizes = {"output_dim": 1, "group_size": 1, "pooled_size": 1}
    with mx.autograd.record():
        pooled = mx.nd.contrib.DeformablePSROIPooling(
            images, mx.nd.array([[0, 3, 3, 3, 3]]), shifts, spatial_scale=0.5, trans_std=1, **sizes
        )
    pooled.backward()
    assert pooled.asscalar() == 1
    np.testing.assert_array_equal(shifts.grad, np.zeros(shifts.shape))


@pytest.mark.parametrize(
    "name",
    [
        "BilinearSampler",
        "Correlation",
        "GridGenerator",
        "ROIPooling",
        "SpatialTransformer",
        "_contrib_AdaptiveAvgPooling2D",
        "_contrib_BilinearResize2D",
        "_contrib_DeformableConvolution",
        "_contrib_DeformablePSROIPooling",
        "_contrib_PSROIPooling",
        "_contrib_ROIAlign",
        "_contrib_RROIAlign",
        "_contrib_box_decode",
        "_contrib_box_encode",
        "_contrib_box_iou",
        "_contrib_box_nms",
    ],
)
def test_what_interpolates_or_measures_refuses_integers(name):
    case = next(case for case in collect("CASES") if case.op == name)
    with pytest.raises(mx.MXNetError, match="has dtype int32, but must have a floating-point dtype"):
        run_eagerly(mx, name, case.draw("int32"), case.attributes, False)

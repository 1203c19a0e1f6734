import numpy as np

from . import Bad, Case, given, seeded, uniform


def deformable_cases():
    random = seeded("DeformableConvolution")
    for index in range(8):
        kernel, stride, dilate, pad = (
            random.integers(*bounds, 2) for bounds in [(1, 4), (1, 3), (1, 3), (0, 2)]
        )
        groups, offset_groups = random.integers(1, 3, 2)
        plane = (np.array([6, 7]) + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1
        taps = offset_groups * kernel.prod()
        is_modulated, no_bias = index % 2 == 1, index % 3 == 0
        inputs = [
            (2, 4, 6, 7),
            uniform((2, 2 * taps, *plane), -2, 2),
            *[(2, taps, *plane)] * is_modulated,
            (6, 4 // groups, *kernel),
            *[(6,)] * (not no_bias),
        ]
        attributes = {
            "kernel": tuple(kernel.tolist()),
            "stride": tuple(stride.tolist()),
            "dilate": tuple(dilate.tolist()),
            "pad": tuple(pad.tolist()),
            "num_filter": 6,
            "num_group": groups,
            "num_deformable_group": offset_groups,
            "no_bias": no_bias,
        }
        yield Case(f"_contrib_{'Modulated' * is_modulated}DeformableConvolution", inputs, attributes)


def correlation_cases():
    names = ("kernel_size", "max_displacement", "stride1", "stride2", "pad_size", "is_multiply")
    for values in [
        (1, 1, 1, 1, 0, True),
        (1, 3, 2, 2, 3, False),
        (3, 2, 2, 1, 2, True),
        (3, 0, 1, 1, 1, False),
    ]:
        yield Case("Correlation", [(2, 3, 7, 8)] * 2, dict(zip(names, values, strict=True)))


AFFINE = {"transform_type": "affine", "target_shape": (3, 4)}
TRANSFORMER = {**AFFINE, "sampler_type": "bilinear"}
POINTWISE = {"kernel": (1, 1), "num_filter": 2, "no_bias": True}

CASES = [
    Case("BilinearSampler", [(2, 3, 4, 5), uniform((2, 2, 3, 6), -1.6, 1.6)]),
    Case(
        "BilinearSampler",
        [(1, 1, 2, 2), given([[[[np.nan, 1e30, -np.inf, 1]], [[0, 0, 0, 1]]]])],
        {},
        lambda data, _: data[..., 1:, 1:] * [0, 0, 0, 1],
        dtypes=(),
    ),
    Case("GridGenerator", [(2, 6)], AFFINE),
    Case("GridGenerator", [(2, 2, 3, 4)], {"transform_type": "warp"}),
    Case("SpatialTransformer", [(2, 3, 5, 4), (2, 6)], TRANSFORMER),
    Case(
        "SpatialTransformer", [(1, 2, 3, 4), given([[1, 0, 0, 0, 1, 0]])], TRANSFORMER, lambda data, _: data
    ),
    *deformable_cases(),
    *correlation_cases(),
]

BAD = [
    Bad("BilinearSampler", [(2, 3, 4, 5), (2, 3, 4, 5)], {}, r"needs \(2, 2, \?, \?\)"),
    Bad("GridGenerator", [(2, 5)], AFFINE, r"must have shape \(\?, 6\)"),
    Bad("GridGenerator", [(2, 6)], {"transform_type": "affine"}, "target_shape is"),
    Bad("GridGenerator", [(2, 3, 4, 4)], {"transform_type": "warp"}, "data has shape"),
    Bad("SpatialTransformer", [(2, 3, 4, 4), (1, 6)], TRANSFORMER, r"loc has shape \(1, 6\)"),
    Bad("Correlation", [(1, 1, 4, 4)] * 2, {"kernel_size": 2}, "must be odd"),
    Bad("Correlation", [(1, 1, 4, 4)] * 2, {"max_displacement": 2}, "too small"),
    Bad("Correlation", [(1, 1, 4, 4), (1, 1, 4, 5)], {}, "data2 has shape"),
    Bad(
        "_contrib_DeformableConvolution",
        [(1, 2, 3, 3), (1, 1, 3, 3), (2, 2, 1, 1)],
        POINTWISE,
        "offset has shape",
    ),
    Bad(
        "_contrib_DeformableConvolution",
        [(1, 2, 3, 3)] * 3,
        {**POINTWISE, "kernel": (4, 4)},
        "does not fit in an image",
    ),
    Bad(
        "_contrib_DeformableConvolution",
        [(1, 2, 3, 3)] * 3,
        {**POINTWISE, "kernel": (1,)},
        r"must be \(height, width\)",
    ),
    Bad(
        "_contrib_DeformableConvolution",
        [(1, 3, 3, 3)] * 3,
        {**POINTWISE, "num_group": 2},
        "multiple of num_group",
    ),
    Bad("_contrib_ModulatedDeformableConvolution", [(1, 2, 3, 3)] * 4, POINTWISE, "mask has shape"),
]

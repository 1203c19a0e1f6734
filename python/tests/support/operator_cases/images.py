import numpy as np

from . import ALL_DTYPES, Bad, Case, integers, uniform

GREY = np.array([0.299, 0.587, 0.114])
COLORS = uniform((4, 5, 3), 0, 255)
BYTES = integers((7, 9, 3), 0, 256, "uint8")
# These results are rounded to bytes, which OpenCV computes in fixed point.
ONE_LEVEL = 1.01 / 200


def fixed(op, inputs, attributes, *reference, **options):
    return Case(op, inputs, attributes, *reference, gradient=None, **options)


def by_factor(op, factor, *reference, data=COLORS, **options):
    attributes = {"min_factor": factor, "max_factor": factor}
    return fixed(f"_image_random_{op}", [data], attributes, *reference, **options)


def flipped_or_not(axis):
    def check(result, image):
        assert np.array_equal(result, image) or np.array_equal(result, np.flip(image, axis))

    return check


def is_shifted_alike(result, image):
    shift = result - image
    assert np.abs(shift).max() > 1e-3
    np.testing.assert_allclose(shift, np.broadcast_to(shift[0, 0], shift.shape), atol=1e-4)


def is_scaled_a_little(result, image):
    factors = result / image
    assert 0.5 <= factors.min() <= 1.5
    assert np.ptp(factors) < 1e-5 < abs(factors.mean() - 1)


def resizings():
    for interp in range(5):
        for width, height in ((4, 3), (20, 15), (5, 11), (3, 7)):
            attributes = {"w": width, "h": height, "interp": interp}
            yield fixed("_cvimresize", [(7, 9, 3)], attributes, dtypes=())
            yield fixed("_cvimresize", [BYTES], attributes, dtypes=(), tolerance=ONE_LEVEL)


BORDER = {"top": 1, "bot": 7, "left": 9, "right": 0}
JITTER = {"brightness": 0.5, "contrast": 0, "saturation": 0, "hue": 0}

CASES = [
    *resizings(),
    fixed("_image_resize", [(2, 4, 6, 1)], {"size": (5, 3)}),
    fixed("_image_resize", [(4, 6, 3)], {"size": 3, "keep_ratio": True}),
    fixed("_image_resize", [(6, 4, 5)], {"size": 7}),
    *(fixed("_cvcopyMakeBorder", [(3, 4, 3)], {**BORDER, "type": kind}) for kind in range(5)),
    fixed("_cvcopyMakeBorder", [BYTES], {**BORDER, "values": (1, 300, 2.6)}, dtypes=()),
    fixed("_cvcopyMakeBorder", [(2, 2, 3)], {**BORDER, "value": 0.5}),
    Case("_image_to_tensor", [BYTES], dtypes=()),
    fixed("_image_to_tensor", [(2, 3, 4, 1)], {}),
    Case("_image_normalize", [(3, 2, 4)], {"mean": (0.1, 0.2, 0.3), "std": (1, 2, 3)}),
    Case("_image_normalize", [(2, 3, 2, 4)], {"mean": 0.5, "std": 2}),
    Case("_image_normalize", [(3, 2, 2)], {"mean": (1, 2, 3)}, lambda x: x - [[[1]], [[2]], [[3]]]),
    Case("_image_crop", [(5, 6, 3)], {"x": 2, "y": 1, "width": 4, "height": 3}),
    Case("_image_crop", [(2, 5, 6, 1)], {"x": 0, "y": 4, "width": 2, "height": 1}),
    Case("_image_flip_left_right", [(3, 4, 3)], {}, lambda x: x[:, ::-1], dtypes=ALL_DTYPES),
    Case("_image_flip_top_bottom", [(3, 4, 3)], {}, lambda x: x[::-1], dtypes=ALL_DTYPES),
    fixed("_image_random_flip_left_right", [(3, 4, 3)], {}, flipped_or_not(1), is_random=True),
    fixed("_image_random_flip_top_bottom", [(3, 4, 3)], {}, flipped_or_not(0), is_random=True),
    by_factor("brightness", 1.3),
    by_factor("brightness", 1.3, data=BYTES, dtypes=()),
    by_factor("contrast", 0.6),
    by_factor("contrast", 1.6, data=BYTES, dtypes=()),
    # MXNet takes the blue channel alone for the grey.
    by_factor("saturation", 0.25, lambda x: 0.25 * x + 0.75 * (x @ GREY)[..., None]),
    by_factor("hue", 0.2),
    by_factor("hue", 0.55, data=BYTES, dtypes=(), tolerance=ONE_LEVEL),
    fixed("_image_adjust_lighting", [COLORS], {"alpha": (0.1, -0.5, 2)}),
    fixed("_image_random_lighting", [COLORS], {}, is_shifted_alike, is_random=True),
    fixed("_image_random_color_jitter", [COLORS], JITTER, is_scaled_a_little, is_random=True),
]

BAD = [
    Bad("_cvimdecode", [integers((40,), 0, 9, "uint8")], {}, "neither JPEG nor PNG"),
    Bad("_cvimdecode", [(40,)], {}, "uint8"),
    Bad("_cvimread", [], {"filename": "absent.png"}, "cannot read absent.png"),
    Bad("_cvimresize", [(4, 4)], {"w": 2, "h": 2}, "height, width, channel"),
    Bad("_cvimresize", [(4, 4, 3)], {"w": 2, "h": 2, "interp": 7}, "interp"),
    Bad("_cvimresize", [(4, 4, 3)], {"w": 1 << 20, "h": 1 << 20}, "2\\^28 pixels"),
    Bad("_cvcopyMakeBorder", [(2, 2, 3)], {**BORDER, "values": (1, 2)}, "3 channels"),
    Bad("_image_resize", [(4, 4, 3)], {}, "size must have 1 or 2 values"),
    Bad("_image_crop", [(4, 4, 3)], {"x": 2, "y": 0, "width": 3, "height": 1}, "does not fit"),
    Bad("_image_normalize", [(3, 2, 2)], {"mean": (1, 2)}, "one for each channel"),
    Bad("_image_random_hue", [(3, 2, 2)], {"min_factor": 0, "max_factor": 1}, "1 or 3 channels"),
    Bad("_image_adjust_lighting", [(2, 2, 3)], {"alpha": (1,)}, "3 values"),
]

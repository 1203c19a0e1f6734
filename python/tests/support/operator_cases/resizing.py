from . import Bad, Case, seeded


def random_sizes():
    random = seeded("resizing")
    for index in range(6):
        shape = (2, 2, *random.integers(1, 12, 2))
        height, width = random.integers(1, 14, 2)
        yield Case("_contrib_AdaptiveAvgPooling2D", [shape], {"output_size": (height, width)})
        attributes = {"height": height, "width": width, "align_corners": index % 2 == 0}
        yield Case("_contrib_BilinearResize2D", [shape], attributes)


NEAREST = {"scale": 2, "sample_type": "nearest"}

CASES = [
    *random_sizes(),
    Case(
        "UpSampling", [(2, 3, 2, 4), (3, 1, 4, 4)], {"scale": 2, "sample_type": "bilinear", "num_filter": 3}
    ),
    Case(
        "UpSampling", [(1, 2, 3, 2), (2, 1, 5, 5)], {"scale": 3, "sample_type": "bilinear", "num_filter": 2}
    ),
    Case("_contrib_AdaptiveAvgPooling2D", [(2, 3, 5, 4)], {}, lambda x: x.mean((2, 3), keepdims=True)),
    Case("_contrib_AdaptiveAvgPooling2D", [(1, 2, 7, 9)], {"output_size": 3}),
    Case("_contrib_BilinearResize2D", [(1, 2, 4, 5)], {"align_corners": False}),
    Case("_contrib_BilinearResize2D", [(1, 2, 4, 5)], {"scale_height": 1.5, "scale_width": 0.7}),
    # MXNet cannot mix a scale with a size.
    Case(
        "_contrib_BilinearResize2D",
        [(1, 2, 5, 5)],
        {"scale_height": 0.7, "width": 2},
        lambda x: x[..., ::2, ::4],
    ),
    Case(
        "_contrib_BilinearResize2D",
        [(1, 2, 4, 5)],
        {"mode": "odd_scale", "scale_height": 2, "scale_width": 3},
    ),
    Case(
        "_contrib_BilinearResize2D",
        [(1, 2, 7, 6)],
        {"mode": "odd_scale", "scale_height": 0.5, "scale_width": 0.5},
    ),
    Case("_contrib_BilinearResize2D", [(1, 2, 4, 5), (1, 1, 6, 3)], {"mode": "like"}),
    *(
        Case("_contrib_BilinearResize2D", [(1, 2, 4, 5)], {"mode": mode})
        for mode in ("to_even_down", "to_even_up", "to_odd_down", "to_odd_up")
    ),
    Case("UpSampling", [(2, 3, 2, 3)], {**NEAREST, "scale": 3}, lambda x: x.repeat(3, 2).repeat(3, 3)),
    Case("UpSampling", [(1, 2, 2, 4), (1, 3, 1, 2), (1, 1, 4, 8)], NEAREST),
    Case("UpSampling", [(1, 2, 2, 4), (1, 2, 1, 2)], {**NEAREST, "multi_input_mode": "sum"}),
]

BAD = [
    Bad("_contrib_AdaptiveAvgPooling2D", [(2, 3, 4)], {}, "must have 4 axes"),
    Bad("_contrib_AdaptiveAvgPooling2D", [(1, 1, 4, 4)], {"output_size": (1, 2, 3)}, "at most 2 sizes"),
    Bad("_contrib_AdaptiveAvgPooling2D", [(1, 1, 4, 4)], {"output_size": 0}, "at least 1"),
    Bad("_contrib_BilinearResize2D", [(1, 1, 4, 4)], {"scale_height": 0.1}, "at least one pixel"),
    Bad("_contrib_BilinearResize2D", [(1, 1, 4, 4)], {"mode": "odd_scale"}, "needs scale_height"),
    Bad("UpSampling", [(1, 1, 2, 2), (1, 1, 3, 3)], NEAREST, "must divide"),
    Bad("UpSampling", [(1, 1, 2, 2), (1, 2, 2, 2)], {**NEAREST, "multi_input_mode": "sum"}, "arg1 has shape"),
    Bad(
        "UpSampling", [(1, 2, 2, 2), (2, 1, 3, 3)], {"scale": 2, "sample_type": "bilinear"}, r"\(2, 1, 4, 4\)"
    ),
]

import numpy as np

from . import Bad, Case, Input, distinct, given, seeded, uniform


def rois(count, batch, extent):
    """Regions of which some reach beyond an image of that extent."""

    def draw(random):
        low = random.uniform(-0.2 * extent, 0.7 * extent, (count, 2))
        return np.c_[
            random.integers(0, batch, count), low, low + random.uniform(0.05, 0.9, (count, 2)) * extent
        ]

    return Input(draw, varies=False)


def rotated_rois(count, batch):
    def draw(random):
        sizes = random.uniform(0.5, 12, (count, 4))
        return np.c_[random.integers(0, batch, count), sizes, random.uniform(-180, 180, count)]

    return Input(draw, varies=False)


def align_cases():
    random = seeded("ROIAlign")
    for index in range(8):
        pooled = tuple(random.integers(1, 4, 2))
        scale = random.choice([1, 0.5, 0.3])
        is_sensitive = index % 4 == 3
        attributes = {
            "pooled_size": pooled,
            "spatial_scale": scale,
            "sample_ratio": random.choice([-1, -1, 2, 5]),
            "position_sensitive": is_sensitive,
            "aligned": index % 2 == 0 or index == 7,
        }
        channels = 2 * np.prod(pooled) if is_sensitive else random.choice([3, 37])
        yield Case("_contrib_ROIAlign", [(2, channels, 7, 9), rois(5, 2, 8 / scale)], attributes)


def pooling_cases():
    random = seeded("ROIPooling")
    for scale, size, groups in [(1, 2, 0), (0.5, 3, 2), (0.0625, 3, 3), (0.3, 1, 1)]:
        regions = rois(6, 2, 8 / scale)
        attributes = {"pooled_size": (size, random.integers(1, 5)), "spatial_scale": scale}
        yield Case("ROIPooling", [distinct((2, 3, 7, 9)), regions], attributes, dtypes=("float16",))

        attributes = {"spatial_scale": scale, "output_dim": 4, "pooled_size": size, "group_size": groups}
        features = (2, 4 * (groups or size) ** 2, 7, 9)
        yield Case("_contrib_PSROIPooling", [features, regions], attributes)

        parts = random.choice([0, 2])
        attributes = attributes | {
            "group_size": groups or size,
            "part_size": parts,
            "sample_per_part": random.integers(1, 4),
            "trans_std": 0.2,
        }
        shifts = (6, 2 + 2 * (size % 2), parts or size, parts or size)
        yield Case("_contrib_DeformablePSROIPooling", [features, regions, shifts], attributes)
    yield Case("_contrib_DeformablePSROIPooling", [features, regions], {**attributes, "no_trans": True})


def proposal_cases():
    for op, images, changes in [
        ("_contrib_Proposal", [[60, 80, 1]], {"output_score": True}),
        ("_contrib_Proposal", [[50, 70, 1.5]], {"threshold": 0.2, "rpn_min_size": 12}),
        ("_contrib_Proposal", [[64, 80, 1]], {"iou_loss": True, "rpn_pre_nms_top_n": -1}),
        ("_contrib_MultiProposal", [[64, 80, 1], [40, 66, 0.5]], {"output_score": True, "threshold": 0.4}),
    ]:
        attributes = {
            "rpn_pre_nms_top_n": 40,
            "rpn_post_nms_top_n": 15,
            "rpn_min_size": 4,
            "scales": (1, 2.5),
            "ratios": (0.5, 1, 2),
            **changes,
        }
        inputs = [
            uniform((len(images), 12, 4, 5), 0, 1),
            uniform((len(images), 24, 4, 5), -0.5, 0.5),
            given(images),
        ]
        yield Case(op, inputs, attributes, gradient=None, dtypes=())


SENSITIVE = {"spatial_scale": 1, "output_dim": 2, "pooled_size": 2, "group_size": 2}
ALIGN = {"pooled_size": (2, 2), "spatial_scale": 1}

CASES = [
    *align_cases(),
    *pooling_cases(),
    *proposal_cases(),
    Case(
        "ROIPooling",
        [(1, 1, 3, 3), given([[0, -1e30, -1e30, 1e30, 1e30], [-1, 0, 0, 2, 2]])],
        {"pooled_size": (1, 1), "spatial_scale": 1},
        lambda x, _: np.reshape([x.max(), 0], (2, 1, 1, 1)),
        dtypes=(),
    ),
    Case("_contrib_ROIAlign", [(1, 2, 4, 4), given([[0, 50, 50, 60, 60], [0, 1, 1, 1, 1]])], ALIGN),
    # MXNet leaves the result of a padding row unwritten.
    Case(
        "_contrib_ROIAlign",
        [(1, 2, 4, 4), given([[-1, 0, 0, 2, 2]])],
        ALIGN,
        lambda *_: np.zeros((1, 2, 2, 2)),
    ),
    Case(
        "_contrib_RROIAlign",
        [(2, 3, 7, 6), rotated_rois(5, 2)],
        {"pooled_size": (2, 3), "spatial_scale": 0.5},
    ),
    Case("_contrib_RROIAlign", [(1, 2, 9, 9), rotated_rois(4, 1)], {**ALIGN, "sampling_ratio": 2}),
]

BAD = [
    Bad("ROIPooling", [(1, 2, 4, 4), (3, 4)], ALIGN, r"rois has shape \(3, 4\)"),
    Bad("ROIPooling", [(1, 2, 4, 4), (3, 5)], {**ALIGN, "pooled_size": (0, 1)}, "at least 1"),
    Bad("_contrib_PSROIPooling", [(1, 7, 4, 4), (3, 5)], SENSITIVE, "needs 8 channels"),
    Bad("_contrib_PSROIPooling", [(1, 8, 4, 4), given([[0, np.nan, 0, 2, 2]])], SENSITIVE, "not finite"),
    Bad(
        "_contrib_DeformablePSROIPooling",
        [(1, 8, 4, 4), (3, 5), (3, 3, 2, 2)],
        SENSITIVE,
        "2 channels for each",
    ),
    Bad("_contrib_Proposal", [(1, 6, 2, 2), (1, 12, 2, 2), (1, 3)], {}, "need 24 channels"),
    Bad("_contrib_MultiProposal", [(2, 24, 2, 2), (2, 48, 2, 2), (1, 3)], {}, "im_info has shape"),
    Bad("_contrib_ROIAlign", [(1, 2, 4, 4), (3, 4)], ALIGN, r"rois has shape \(3, 4\)"),
    Bad("_contrib_ROIAlign", [(1, 2, 4, 4), given([[1, 0, 0, 2, 2]])], ALIGN, "only 1 images"),
    Bad("_contrib_ROIAlign", [(1, 2, 4, 4), given([[np.nan, 0, 0, 2, 2]])], ALIGN, "in image nan"),
    Bad("_contrib_ROIAlign", [(1, 2, 4, 4), given([[0, np.nan, 0, 2, 2]])], ALIGN, "must be finite"),
    Bad("_contrib_ROIAlign", [(1, 2, 4, 4), given([[0, 0, 0, 1e30, 2]])], ALIGN, "too many to sample"),
    Bad(
        "_contrib_ROIAlign", [(1, 2, 4, 4), given([[0, 3, 0, 1, 2]])], {**ALIGN, "aligned": True}, "reversed"
    ),
    Bad("_contrib_ROIAlign", [(1, 2, 4, 4), (1, 5)], {**ALIGN, "position_sensitive": True}, "multiple of 4"),
    Bad("_contrib_ROIAlign", [(1, 2, 4, 4), (1, 5)], {**ALIGN, "pooled_size": 2}, r"\(height, width\)"),
    Bad("_contrib_RROIAlign", [(1, 2, 4, 4), given([[0, 1, 1, 9000, 9000, 0]])], ALIGN, "needs more than"),
]

import numpy as np

from . import Bad, Case, Input, given, seeded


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


ALIGN = {"pooled_size": (2, 2), "spatial_scale": 1}

CASES = [
    *align_cases(),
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

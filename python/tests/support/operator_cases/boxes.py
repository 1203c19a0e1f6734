import numpy as np

from . import MXNET, Bad, Case, Input, given, integers, positive, seeded, uniform


def draw_corners(random, shape):
    low = random.uniform(0.05, 0.5, (*shape, 2))
    return np.concatenate([low, low + random.uniform(0.2, 0.45, (*shape, 2))], -1)


def corners(*shape, **options):
    return Input(lambda random: draw_corners(random, shape), **options)


def scored_boxes(*shape):
    """Rows of class, score and corners. Classes keep clear of whole numbers, to survive small steps."""

    def draw(random):
        classes = random.integers(0, 3, (*shape, 1)) + 0.5
        return np.concatenate(
            [classes, random.uniform(-0.2, 1, (*shape, 1)), draw_corners(random, shape)], -1
        )

    return Input(draw)


def labels(*counts):
    """Rows of class and corners for each image, padded with -1."""

    def draw(random):
        rows = np.full((len(counts), max(counts) + 1, 5), -1.0)
        for image, count in zip(rows, counts, strict=True):
            image[:count] = np.c_[random.integers(0, 3, count), draw_corners(random, (count,))]
        return rows

    return Input(draw, varies=False)


def nms_cases():
    random = seeded("box_nms")
    for shape in [(12,), (2, 30), (2, 2, 9), (3, 40), (1, 25), (2, 20)]:
        attributes = {
            "overlap_thresh": random.uniform(0.2, 0.6),
            "valid_thresh": random.choice([0, 0.3]),
            "topk": random.choice([-1, 7, 100]),
            "id_index": random.choice([-1, 0, 0]),
            "background_id": random.choice([-1, 1]),
            "force_suppress": random.random() < 0.3,
            "in_format": random.choice(["corner", "center"]),
            "out_format": random.choice(["corner", "center"]),
        }
        yield Case("_contrib_box_nms", [scored_boxes(*shape)], attributes, dtypes=())


def detection_cases():
    random = seeded("MultiBoxDetection")
    for nms_threshold, topk in [(0.5, -1), (0.3, 8), (0.4, 100), (0, -1), (0.2, 15)]:
        attributes = {
            "clip": random.random() < 0.5,
            "threshold": random.uniform(0, 0.7),
            "nms_threshold": nms_threshold,
            "force_suppress": random.random() < 0.5,
            "variances": tuple(random.uniform(0.1, 0.5, 4)),
            "nms_topk": topk,
        }
        inputs = [uniform((2, 4, 30), 0, 1), (2, 120), corners(1, 30)]
        yield Case("_contrib_MultiBoxDetection", inputs, attributes, gradient=MXNET, dtypes=())


def target_cases():
    random = seeded("MultiBoxTarget")
    for ratio, overlap in [(-1, 0.5), (3, 0.6), (1.5, 0.7), (2, 0)]:
        attributes = {
            "overlap_threshold": overlap,
            "ignore_label": random.choice([-1, -2]),
            "negative_mining_ratio": ratio,
            "negative_mining_thresh": random.uniform(0.45, 0.6),
            "variances": tuple(random.uniform(0.1, 0.5, 4)),
        }
        inputs = [corners(1, 60), labels(3, 0, 1), (3, 4, 60)]
        yield Case("_contrib_MultiBoxTarget", inputs, attributes, gradient=None, dtypes=())


UNIT = [0, 0, 1, 1]

CASES = [
    Case("_contrib_MultiBoxPrior", [(2, 3, 4, 5)]),
    Case(
        "_contrib_MultiBoxPrior", [(1, 1, 3, 2)], {"sizes": (0.7, 0.2), "ratios": (2, 1, 0.5), "clip": True}
    ),
    Case(
        "_contrib_MultiBoxPrior", [(1, 2, 2, 3)], {"sizes": (0.3,), "steps": (0.2, 0.1), "offsets": (0, 0.75)}
    ),
    *detection_cases(),
    # MXNet ignores background_id.
    Case(
        "_contrib_MultiBoxDetection",
        [given([[[0.3], [0.1], [0.6]]]), given([[0, 0, 0, 0]]), given([[UNIT]])],
        {"background_id": 2},
        lambda *_: np.array([[[0, 0.3, *UNIT]]]),
    ),
    *target_cases(),
    # MXNet ignores minimum_negative_samples on a CPU.
    Case(
        "_contrib_MultiBoxTarget",
        [given([[UNIT, *[[2, 2, 3, 3]] * 3]]), given([[[4, *UNIT]]]), given([[[0, 1, 3, 2], [0, 0, 0, 0]]])],
        {"negative_mining_ratio": 1, "minimum_negative_samples": 2},
        lambda *_: [np.zeros((1, 16)), np.array([[1] * 4 + [0] * 12]), np.array([[5, 0, -1, 0]])],
    ),
    *nms_cases(),
    Case("_contrib_box_nms", [scored_boxes(2, 5)], {"topk": 0}),
    Case(
        "_contrib_box_nms",
        [given([[*UNIT, 0.5], [0, 0, 1, 0.9, 0.7], [*UNIT, np.nan], [np.nan, 0, 1, 1, 0.6]])],
        {"coord_start": 0, "score_index": 4},
        lambda rows: np.array([rows[1], rows[3], [-1] * 5, [-1] * 5]),
    ),
    # MXNet leaves a box in the old format if its first coordinate is negative.
    Case(
        "_contrib_box_nms",
        [given([[0, 1, -1, 0, 3, 2]], varies=True)],
        {"out_format": "center"},
        lambda _: np.array([[0, 1, 1, 1, 4, 2]]),
    ),
    Case("_contrib_box_iou", [corners(2, 3), corners(4)]),
    Case("_contrib_box_iou", [corners(5), corners(2, 2)], {"format": "center"}),
    Case(
        "_contrib_box_iou",
        [given([[0, 0, 0, 0]]), given([[0, 0, 0, 0], UNIT])],
        {},
        lambda *_: np.zeros((1, 2)),
    ),
    Case(
        "_contrib_box_encode",
        [integers((2, 6), -1, 2), integers((2, 6), 0, 3), corners(2, 6), corners(2, 3), (4,), positive((4,))],
    ),
    Case("_contrib_box_decode", [(2, 5, 4), corners(1, 5)]),
    Case(
        "_contrib_box_decode",
        [(2, 5, 4), corners(1, 5)],
        {"std0": 0.1, "std1": 0.2, "std2": 0.7, "std3": 0.9, "clip": 0.3, "format": "corner"},
    ),
    Case("_contrib_bipartite_matching", [(2, 4, 6)], {"threshold": 0.3}, dtypes=()),
    Case("_contrib_bipartite_matching", [(5, 3)], {"threshold": -0.2, "is_ascend": True}, dtypes=()),
    # MXNet makes one match more than topk.
    Case(
        "_contrib_bipartite_matching",
        [given([[1, 2], [4, 3]])],
        {"threshold": 0, "topk": 1},
        lambda _: [np.array([-1, 0]), np.array([1, -1])],
    ),
]

BAD = [
    Bad("_contrib_MultiBoxPrior", [(3, 4)], {}, "must have 4 axes"),
    Bad("_contrib_MultiBoxPrior", [(1, 1, 2, 2)], {"sizes": ()}, "at least one value"),
    Bad("_contrib_MultiBoxPrior", [(1, 1, 2, 2)], {"steps": (1,)}, "two values each"),
    Bad("_contrib_MultiBoxDetection", [(1, 3, 5), (1, 16), (1, 5, 4)], {}, r"needs \(1, 20\)"),
    Bad("_contrib_MultiBoxDetection", [(1, 3, 5), (1, 20), (1, 5, 4)], {"variances": (1, 1)}, "4 values"),
    Bad(
        "_contrib_MultiBoxDetection", [(1, 3, 5), (1, 20), (1, 5, 4)], {"background_id": 3}, "only 3 classes"
    ),
    Bad("_contrib_MultiBoxTarget", [(1, 5, 4), (2, 3, 4), (2, 3, 5)], {}, "needs 5 columns"),
    Bad("_contrib_MultiBoxTarget", [(1, 5, 4), (2, 3, 5), (2, 3, 6)], {}, "cls_pred has shape"),
    Bad("_contrib_box_nms", [(3, 5)], {}, "at least 6 columns"),
    Bad("_contrib_box_nms", [(3, 6)], {"id_index": 6}, "at least 7 columns"),
    Bad("_contrib_box_nms", [(6,)], {}, "at least 2 axes"),
    Bad("_contrib_box_iou", [(3, 4), (3, 5)], {}, "the last of size 4"),
    Bad("_contrib_box_encode", [(2, 6), (2, 6), (2, 5, 4), (2, 3, 4), (4,), (4,)], {}, "anchors has shape"),
    Bad("_contrib_box_decode", [(2, 5, 4), (1, 6, 4)], {}, "anchors has shape"),
    Bad("_contrib_bipartite_matching", [(3,)], {"threshold": 0}, "at least 2 axes"),
]

import numpy as np

from . import ALL_DTYPES, Bad, Case

CASES = [
    *(
        Case("Reshape", [(2, 3, 4)], {"shape": codes, "reverse": reverse})
        for codes, reverse in [
            ((4, 0, 2), False),
            ((-1, 0), True),
            ((2, -2), False),
            ((-3, -2), False),
            ((0, 0, -4, 2, -1), False),
        ]
    ),
    Case("Reshape", [(2, 3, 4)], {"target_shape": (5, 0), "keep_highest": True}),
    Case("Flatten", [(2, 3, 4)], {}, lambda x: x.reshape(2, 12), dtypes=ALL_DTYPES),
    Case("transpose", [(2, 3, 4)], {}, np.transpose, dtypes=ALL_DTYPES),
    Case("transpose", [(3, 35, 6, 70)], {"axes": (0, 2, -1, 1)}, lambda x: x.transpose(0, 2, 3, 1)),
    Case(
        "slice_axis", [(4, 5)], {"axis": -1, "begin": 1, "end": -1}, lambda x: x[:, 1:-1], dtypes=ALL_DTYPES
    ),
    Case("slice_axis", [(4, 5)], {"axis": 0, "begin": -2, "end": None}, lambda x: x[-2:]),
    Case("Concat", [(2, 1, 3), (2, 4, 3)], {}, lambda *parts: np.concatenate(parts, 1), dtypes=ALL_DTYPES),
    Case("Concat", [(2, 1), (2, 4), (2, 2)], {"dim": -1}, lambda *parts: np.concatenate(parts, -1)),
]

BAD = [
    Bad("Reshape", [(2, 3)], {"shape": (4, -1)}, r"cannot reshape \(2, 3\)"),
    Bad("Reshape", [(2, 3)], {"shape": (-1, -1)}, "more than one -1"),
    Bad("Reshape", [(2, 3)], {"shape": (0, 0, 0)}, "uses more axes"),
    Bad("transpose", [(2, 3)], {"axes": (0, 0)}, "names an axis twice"),
    Bad("slice_axis", [(2, 3)], {"axis": 1, "begin": 1, "end": 9}, "does not fit axis 1"),
    Bad("Concat", [(2, 3), (3, 3)], {}, r"arg1 has shape \(3, 3\)"),
]

import numpy as np

from . import ALL_DTYPES, Bad, Case, given

OP = "_contrib_boolean_mask"


def along(axis):
    return lambda data, flags: np.compress(flags != 0, data, axis)


CASES = [
    Case(OP, [(5, 3), given([1, 0, 0, 1, 1])]),
    Case(OP, [(4,), given([0, 1, 1, 0], dtype="int32")], {}, along(0), dtypes=ALL_DTYPES),
    Case(OP, [(2, 5, 3), given([0.25, 0, -2, np.nan, 256], dtype="float32")], {"axis": 1}, along(1)),
    Case(OP, [(2, 3), given([True, True, True], dtype="bool")], {"axis": -1}, along(-1)),
    Case(OP, [(3, 2), given([0, 0, 0])], {}, along(0)),
]

BAD = [
    Bad(OP, [(3, 2), (2,)], {}, "index"),
    Bad(OP, [(3, 2), (3, 2)], {}, "index"),
    Bad(OP, [(3, 2), (3,)], {"axis": 2}, "axis 2"),
]

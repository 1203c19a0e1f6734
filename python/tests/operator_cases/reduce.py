import numpy as np

from . import ALL_DTYPES, Bad, Case

CASES = [
    row
    for name, function in {"sum": np.sum, "mean": np.mean}.items()
    for row in (
        Case(name, [(2, 3, 4)], {}, lambda x, f=function: f(x).reshape(1), dtypes=ALL_DTYPES),
        Case(
            name,
            [(2, 3, 4)],
            {"axis": (0, -1), "keepdims": True},
            lambda x, f=function: f(x, (0, 2), keepdims=True),
        ),
        Case(name, [(2, 3, 4)], {"axis": 1, "exclude": True}),
        Case(name, [(300, 1100)], {"axis": 0}, lambda x, f=function: f(x, 0)),
        Case(name, [(5, 9000)], {"axis": 1}, lambda x, f=function: f(x, 1)),
    )
]

BAD = [Bad("sum", [(2, 3)], {"axis": 2}, r"axis 2 is out of range for shape \(2, 3\)")]

from . import Bad, Case

CASES = [
    Case("batch_dot", [(2, 3, 4), (2, 4, 5)], {}, lambda a, b: a @ b),
    Case("batch_dot", [(2, 4, 3), (2, 4, 5)], {"transpose_a": True}),
    Case("batch_dot", [(2, 3, 3, 4), (2, 3, 5, 4)], {"transpose_b": True}),
    Case("batch_dot", [(1, 90, 70), (1, 110, 90)], {"transpose_a": True, "transpose_b": True}),
]

BAD = [
    Bad(
        "batch_dot",
        [(2, 3, 4), (2, 5, 5)],
        {},
        r"rhs has shape \(2, 5, 5\), but lhs \(2, 3, 4\) needs \(2, 4, \?\)",
    )
]

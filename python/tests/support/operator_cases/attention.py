from . import Bad, Case

PREFIX = "_contrib_interleaved_matmul_"

CASES = [
    row
    for heads, size, batch in [(1, 4, 1), (3, 2, 2)]
    for row in (
        Case(PREFIX + "selfatt_qk", [(5, batch, heads * 3 * size)], {"heads": heads}),
        Case(
            PREFIX + "selfatt_valatt", [(5, batch, heads * 3 * size), (batch * heads, 5, 5)], {"heads": heads}
        ),
        Case(
            PREFIX + "encdec_qk", [(4, batch, heads * size), (5, batch, heads * 2 * size)], {"heads": heads}
        ),
        Case(
            PREFIX + "encdec_valatt", [(5, batch, heads * 2 * size), (batch * heads, 4, 5)], {"heads": heads}
        ),
    )
]

BAD = [
    Bad(PREFIX + "selfatt_qk", [(5, 2, 8)], {"heads": 2}, "must be a multiple of 6"),
    Bad(PREFIX + "selfatt_qk", [(5, 2, 6)], {"heads": 0}, "at least 1"),
    Bad(PREFIX + "selfatt_valatt", [(5, 2, 6), (2, 5, 5)], {"heads": 2}, r"needs \(4, 5, 5\)"),
    Bad(PREFIX + "encdec_qk", [(4, 2, 6), (5, 2, 6)], {"heads": 2}, r"keys_values has shape \(5, 2, 6\)"),
    Bad(PREFIX + "encdec_valatt", [(5, 12), (4, 4, 5)], {"heads": 2}, "must have 3 axes"),
]

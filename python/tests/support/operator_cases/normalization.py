import numpy as np

from . import Bad, Case, seeded, uniform


def layer_norm(x, gamma, beta):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gamma + beta


CASES = [
    Case("LayerNorm", [(3, 37), (37,), (37,)], {}, layer_norm),
    Case("LayerNorm", [(2, 5000), (5000,), (5000,)], {}, layer_norm),
    # The variance must not come from a difference of large squares.
    Case("LayerNorm", [uniform((2, 40), 999, 1001), (40,), (40,)], {}, layer_norm, dtypes=(), tolerance=1e-3),
    Case("LayerNorm", [(2, 5, 150), (5,), (5,)], {"axis": 1, "output_mean_var": True}),
    Case("GroupNorm", [(2, 6, 5), (2,), (2,)], {"num_groups": 2, "output_mean_var": True}),
    Case("GroupNorm", [(2, 6, 3, 4), (3,), (3,)], {"num_groups": 3, "eps": 0.1}),
    Case("InstanceNorm", [(2, 3, 7), (3,), (3,)]),
    Case("InstanceNorm", [(2, 3, 4, 5), (3,), (3,)], {"eps": 0.1}),
    Case("L2Normalization", [(3, 4)]),
    *(
        Case("L2Normalization", [(2, 3, 4, 2)], {"mode": mode, "eps": 0.1})
        for mode in ("instance", "channel", "spatial")
    ),
]

random = seeded("normalization")
for _ in range(4):
    shape = tuple(random.integers(2, 7, random.integers(1, 5)).tolist())
    axis = int(random.integers(-len(shape), len(shape)))
    attributes = {"axis": axis, "eps": random.uniform(0.01, 0.1), "output_mean_var": bool(random.integers(2))}
    CASES.append(Case("LayerNorm", [shape, (shape[axis],), (shape[axis],)], attributes))
for nsize in (1, 3, 5, 15):
    attributes = {name: random.uniform(0.5, 2) for name in ("alpha", "beta", "knorm")}
    CASES.append(Case("LRN", [(2, 6, 3, 4)], {"nsize": nsize, **attributes}))

BAD = [
    Bad("LayerNorm", [(2, 3), (2,), (3,)], {}, r"gamma has shape \(2,\), but data \(2, 3\) needs \(3,\)"),
    Bad("LayerNorm", [(2, 3), (3,), (3,)], {"axis": 2}, "axis 2 is out of range"),
    Bad("GroupNorm", [(2, 3, 4), (2,), (2,)], {"num_groups": 2}, "do not split into 2 groups"),
    Bad("GroupNorm", [(2, 3, 4), (2,), (2,)], {"num_groups": 0}, "at least 1"),
    Bad("InstanceNorm", [(3,), (3,), (3,)], {}, "at least 2 axes"),
    Bad("L2Normalization", [(2, 3)], {"mode": "spatial"}, "at least 3 axes"),
    Bad("LRN", [(1, 4, 2, 2)], {"nsize": 2}, "nsize must be odd"),
    Bad("LRN", [(4,)], {"nsize": 3}, "at least 2 axes"),
]

import numpy as np

from . import ALL_DTYPES, Bad, Case, seeded


def random_shape(random, rank):
    return tuple(random.integers(2, 5, rank).tolist())


def random_slices():
    random = seeded("slice")
    for rank in (1, 2, 2, 3, 3, 4, 4, 4):
        shape = random_shape(random, rank)
        key = []
        for size in shape[: random.integers(1, rank + 1)]:
            bounds = [None, *range(-size - 2, size + 3)]
            choices = (
                slice(*random.choice(bounds, 2), random.choice([None, 1, 2, -1, -3])) for _ in range(99)
            )
            key.append(next(choice for choice in choices if range(size)[choice]))
        begin, end, step = zip(*((part.start, part.stop, part.step) for part in key), strict=True)
        yield Case(
            "slice", [shape], {"begin": begin, "end": end, "step": step}, lambda x, key=key: x[tuple(key)]
        )


def random_cases_for_mxnet():
    random = seeded("shape")
    for rank in (1, 2, 3, 4):
        shape = random_shape(random, rank)
        axis, other = random.integers(-rank, rank, 2).tolist()
        yield Case("tile", [shape], {"reps": random.integers(1, 4, random.integers(1, 5)).tolist()})
        yield Case("repeat", [shape], {"repeats": int(random.integers(1, 4)), "axis": axis})
        yield Case("expand_dims", [shape], {"axis": axis})
        yield Case("stack", [shape] * rank, {"axis": other})
        yield Case("SwapAxis", [shape], {"dim1": axis, "dim2": other})
        yield Case(
            "SliceChannel", [shape], {"num_outputs": shape[axis], "axis": axis, "squeeze_axis": rank > 2}
        )
        yield Case("reverse", [shape], {"axis": sorted({axis % rank, other % rank})})
    for mode in ("constant", "edge", "reflect"):
        for rank in (4, 5):
            widths = (0, 0, 0, 0, *random.integers(0, 2, 2 * rank - 4).tolist())
            yield Case("Pad", [random_shape(random, rank)], {"mode": mode, "pad_width": widths})


def assigned(array, key, value):
    result = array.copy()
    result[key] = value
    return result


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
    Case("_rnn_param_concat", [(3,), (2,)], {"dim": 0}),
    *random_slices(),
    *random_cases_for_mxnet(),
    Case("slice", [(4, 5)], {"begin": (1, 0), "end": (3, -1)}),
    Case("slice", [(4, 5)], {"begin": (None, 4), "end": (None, 0), "step": (2, -2)}),
    Case("slice", [(4, 5)], {"begin": (3,), "end": (1,)}, lambda x: x[3:1]),
    Case("slice", [(4,)], {"begin": (None,), "end": (None,), "step": (-(2**63),)}, lambda x: x[-1:]),
    Case(
        "_slice_assign",
        [(4, 5), (2, 2)],
        {"begin": (1, 4), "end": (3, 0), "step": (1, -2)},
        lambda x, y: assigned(x, np.s_[1:3, 4:0:-2], y),
        dtypes=ALL_DTYPES,
    ),
    Case("_slice_assign_scalar", [(4, 5)], {"scalar": 3, "begin": (1,), "end": (3,)}),
    Case("slice_like", [(4, 5), (2, 3)]),
    Case("slice_like", [(4, 5, 3), (2, 3, 2, 7)], {"axes": (0, -1)}),
    Case("Crop", [(2, 2, 5, 6)], {"h_w": (2, 3), "offset": (1, 2)}),
    Case("Crop", [(2, 2, 5, 6), (1, 1, 2, 3)], {"center_crop": True}),
    Case("reverse", [(2, 3, 4)], {"axis": (0, -1)}, lambda x: x[::-1, :, ::-1], dtypes=ALL_DTYPES),
    Case("expand_dims", [(2, 3)], {"axis": 2}, lambda x: x[..., None]),
    Case("squeeze", [(1, 3, 1)]),
    Case("squeeze", [(1, 1)]),
    Case("squeeze", [(1, 3, 1)], {"axis": -1}),
    Case("reshape_like", [(2, 6), (3, 4)]),
    Case("reshape_like", [(5, 6), (7, 2, 3, 2)], {"lhs_begin": -1, "rhs_begin": 1, "rhs_end": -1}),
    Case("stack", [(2, 3), (2, 3)], {"axis": -1}, lambda *parts: np.stack(parts, -1), dtypes=ALL_DTYPES),
    Case("SliceChannel", [(2, 6, 2)], {"num_outputs": 3}, lambda x: np.split(x, 3, 1), dtypes=ALL_DTYPES),
    Case("SliceChannel", [(2, 3)], {"num_outputs": 1}),
    Case("_split_v2", [(2, 6)], {"indices": (0, 1, 4)}),
    Case("_split_v2", [(2, 6)], {"indices": (0, 2, 2, 6)}, lambda x: np.split(x, (2, 2, 6), 1)),
    Case("_split_v2", [(7, 2)], {"indices": (), "sections": 3, "axis": 0}, lambda x: np.array_split(x, 3)),
    Case("_split_v2", [(3, 2)], {"indices": (), "sections": 2, "squeeze_axis": True}),
    Case("depth_to_space", [(2, 8, 2, 3)], {"block_size": 2}),
    Case("space_to_depth", [(2, 2, 3, 6)], {"block_size": 3}),
    Case("tile", [(2, 3)], {"reps": (2, 1, 2)}, lambda x: np.tile(x, (2, 1, 2)), dtypes=ALL_DTYPES),
    Case("repeat", [(2, 3)], {"repeats": 2}, lambda x: np.repeat(x, 2), dtypes=ALL_DTYPES),
    Case("repeat", [(2, 3)], {"repeats": 0, "axis": 1}, lambda x: np.repeat(x, 0, 1)),
    Case("broadcast_axis", [(1, 2, 1)], {"axis": (0, 2), "size": (2, 3)}),
    Case("broadcast_to", [(1, 2, 1)], {"shape": (3, 0, 2)}),
    Case("broadcast_to", [(2, 1)], {"shape": (3, 2, 2)}, lambda x: np.broadcast_to(x, (3, 2, 2))),
    Case("broadcast_like", [(1, 2), (3, 2)]),
    Case("broadcast_like", [(1, 2, 1), (4, 3)], {"lhs_axes": (0, -1), "rhs_axes": (1, 0)}),
    Case(
        "Pad",
        [(1, 2, 2, 3)],
        {"mode": "constant", "pad_width": (0, 0, 0, 0, 1, 2, 3, 0), "constant_value": 2.5},
    ),
    *(
        Case(
            "Pad",
            [(3, 4)],
            {"mode": mode, "pad_width": (2, 1, 3, 2)},
            lambda x, mode=mode: np.pad(x, ((2, 1), (3, 2)), mode),
            dtypes=ALL_DTYPES,
        )
        for mode in ("constant", "edge", "reflect")
    ),
    Case("shape_array", [(2, 3)]),
    Case("size_array", [(2, 3)]),
]

BAD = [
    Bad("slice", [(2, 3)], {"begin": (0,), "end": (1, 1)}, "must have one length"),
    Bad("slice", [(2,)], {"begin": (0, 0), "end": (1, 1)}, "more entries than shape"),
    Bad("slice", [(2,)], {"begin": (0,), "end": (1,), "step": (0,)}, "cannot be zero"),
    Bad("_slice_assign", [(4,), (3,)], {"begin": (0,), "end": (2,)}, r"rhs has shape \(3,\)"),
    Bad("slice_like", [(2, 3), (2, 4)], {}, "to the larger shape"),
    Bad("slice_like", [(2, 3), (2,)], {}, "same number of axes"),
    Bad("slice_like", [(2, 3), (2,)], {"axes": 1}, "axis 1 is out of range"),
    Bad("Crop", [(1, 1, 3, 3)], {}, "h_w must give"),
    Bad("Crop", [(1, 1, 3, 3)], {"h_w": (2, 2), "offset": (2, 0)}, "does not fit"),
    Bad("reverse", [(2, 3)], {"axis": (1, -1)}, "names an axis twice"),
    Bad("expand_dims", [(2, 3)], {"axis": 3}, "axis 3 is out of range"),
    Bad("squeeze", [(2, 3)], {"axis": 0}, "its size is not 1"),
    Bad("reshape_like", [(2, 3), (4,)], {}, "cannot reshape"),
    Bad("reshape_like", [(2, 3), (6,)], {"lhs_end": 3}, "do not fit shape"),
    Bad("stack", [(2, 3), (3, 2)], {}, r"arg1 has shape \(3, 2\)"),
    Bad("SliceChannel", [(2, 3)], {"num_outputs": 2}, "into 2 equal parts"),
    Bad("SliceChannel", [(2, 4)], {"num_outputs": 2, "squeeze_axis": True}, "parts of length 1"),
    Bad("_split_v2", [(2, 4)], {"indices": (0, 3, 1)}, "must not fall"),
    Bad("_split_v2", [(2, 4)], {"indices": (0, 5)}, "do not fit axis 1"),
    Bad("SwapAxis", [(2, 3)], {"dim1": 2}, "axis 2 is out of range"),
    Bad("depth_to_space", [(1, 3, 2, 2)], {"block_size": 2}, "multiple of block_size squared"),
    Bad("space_to_depth", [(1, 3, 2, 3)], {"block_size": 2}, "multiples of block_size"),
    Bad("space_to_depth", [(1, 3, 2, 2)], {"block_size": 0}, "at least 1"),
    Bad("tile", [(4,)], {"reps": 2**62}, "larger than 2"),
    Bad("repeat", [(4,)], {"repeats": -1}, "at least 0"),
    Bad("broadcast_axis", [(2, 1)], {"axis": 0, "size": 3}, "only an axis of size 1"),
    Bad("broadcast_axis", [(2, 1)], {"axis": 1}, "must have one length"),
    Bad("broadcast_to", [(2, 1)], {"shape": (2,)}, "fewer axes"),
    Bad("broadcast_like", [(2, 1), (3, 3)], {}, "only an axis of size 1"),
    Bad("broadcast_like", [(2, 1), (3, 3)], {"lhs_axes": 1}, "must have one length"),
    Bad("Pad", [(2, 3)], {"mode": "edge", "pad_width": (1, 1)}, "two entries for each axis"),
    Bad("Pad", [(2, 3)], {"mode": "reflect", "pad_width": (2, 0, 0, 0)}, "cannot reflect 2 entries"),
    Bad("Reshape", [(2, 3)], {"shape": (4, -1)}, r"cannot reshape \(2, 3\)"),
    Bad("Reshape", [(2, 3)], {"shape": (-1, -1)}, "more than one -1"),
    Bad("Reshape", [(2, 3)], {"shape": (0, 0, 0)}, "uses more axes"),
    Bad("transpose", [(2, 3)], {"axes": (0, 0)}, "names an axis twice"),
    Bad("slice_axis", [(2, 3)], {"axis": 1, "begin": 1, "end": 9}, "does not fit axis 1"),
    Bad("Concat", [(2, 3), (3, 3)], {}, r"arg1 has shape \(3, 3\)"),
]
